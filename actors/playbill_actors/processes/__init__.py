"""Running commands: their environment, their output and the sandbox."""
