"""The story that `playbill demo` tells, with real commands in a folder of its own."""
