"""The queue of the local store. It has no table: a worker reads the catalogue."""
