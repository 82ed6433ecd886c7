"""The terminal dashboard. It shows projections and sends commands, and keeps nothing else."""
