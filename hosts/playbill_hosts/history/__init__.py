"""Answers questions across all stored runs, for the command line, the dashboard and the web."""
