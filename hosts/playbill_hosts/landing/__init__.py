"""What becomes of a finished run: its review, and landing or discarding its changes."""
