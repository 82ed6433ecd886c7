"""The boundary to the vendors' agent CLIs. It knows nothing of programs, hosts or the log."""
