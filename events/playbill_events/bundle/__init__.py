"""A run in one signed zip file. docs/reference/format.md is the specification."""
