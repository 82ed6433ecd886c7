"""What a host and its frontends say to each other."""
