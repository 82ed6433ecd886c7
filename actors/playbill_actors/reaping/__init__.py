"""Ends every process that a command or a vendor CLI started."""
