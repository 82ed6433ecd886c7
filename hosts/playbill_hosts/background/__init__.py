"""Reaches the workers of the local store, and starts one in the background if there is none."""
