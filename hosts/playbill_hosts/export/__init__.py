"""Writes exports, for the command line, the dashboard and the web client alike."""
