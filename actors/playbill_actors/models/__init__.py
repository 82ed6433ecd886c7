"""Back ends, which supply the model."""
