"""Trio actors: the host, the program runner and the agent."""
