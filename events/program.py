"""The life of a program and its steps."""
