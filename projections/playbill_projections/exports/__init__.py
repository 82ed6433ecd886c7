"""A run as other tools and people read it. Each format is one pass over the records."""
