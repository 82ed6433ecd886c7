"""Many workers on one PostgreSQL store. The log says what is to be done; jobs only point at it."""
