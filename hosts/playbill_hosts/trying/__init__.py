"""Tries past runs again, in folders of their own: `bisect` and `eval`."""
