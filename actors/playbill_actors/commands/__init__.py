"""Typed `/NAME`: the built-in names, and the commands that Markdown files and skills define."""
