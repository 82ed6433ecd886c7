"""The actor that runs a program's steps."""
