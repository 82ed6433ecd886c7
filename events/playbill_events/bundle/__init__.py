"""A run in one signed zip file. docs/format.md is the specification."""
