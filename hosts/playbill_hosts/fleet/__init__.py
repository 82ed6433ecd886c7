"""Runs that are queued, and the workers that take them. The log says what is to be done."""
