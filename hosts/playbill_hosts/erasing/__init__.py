"""Takes a text out of stored runs, and leaves their chains and signatures whole."""
