"""The tools that the model sees."""
