"""The log: its events, their encoding, the hash chain and the stores."""
