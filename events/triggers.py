"""Timers and background work, which end by feeding the input queue."""
