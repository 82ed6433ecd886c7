"""Hooks: which are in force, which is owed, and how one is run and understood."""
