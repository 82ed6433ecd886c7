"""The home folder, settings files, and reading what people write."""
