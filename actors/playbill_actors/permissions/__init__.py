"""Rules, and the verdict on a call. Pure."""
