"""Each kind of step, described once by a `StepKind`, and listed in `table.py`."""
