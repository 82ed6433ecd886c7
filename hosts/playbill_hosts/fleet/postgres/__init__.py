"""The queue of a PostgreSQL store, which is procrastinate's. Its jobs only point at runs."""
