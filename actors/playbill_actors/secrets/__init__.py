"""Knowing secrets, so that they can be kept out of the log."""
