"""Running Playbill from Python. Every other host is built on this."""
