"""The host: one input queue, one broker and one frontend slot for each run."""
