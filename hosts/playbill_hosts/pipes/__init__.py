"""Lines and frames over file descriptors."""
