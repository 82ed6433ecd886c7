"""Where logs are kept: one set of queries, on SQLite or PostgreSQL."""
