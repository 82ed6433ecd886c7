"""Pure folds of the log, and their renderings as text."""
