"""The language of program files: their keys, their templates and their checks."""
