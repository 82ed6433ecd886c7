"""An administrator's policy: finding and reading its files, and saying what it refuses."""
