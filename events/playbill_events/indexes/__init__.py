"""Tables beside the logs that answer questions across runs. Only whoever asks writes to them."""
