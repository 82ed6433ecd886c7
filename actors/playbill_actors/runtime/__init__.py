"""What every actor stands on: the loop, the journal and the context of a run."""
