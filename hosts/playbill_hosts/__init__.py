"""Ways in: the command line, frontends, workers and the Python entry points."""
