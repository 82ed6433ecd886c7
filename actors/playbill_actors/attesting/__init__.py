"""Attestations: signed statements of which checks passed on exactly one git tree."""
