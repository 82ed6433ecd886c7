"""Keys and tokens: where they come from, where they are kept, and where they may be sent."""
