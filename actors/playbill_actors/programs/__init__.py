"""Finding, parsing and checking programs, and the built-in ones."""
