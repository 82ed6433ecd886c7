"""Starting, resuming, forking, replaying, listing and pruning runs."""
