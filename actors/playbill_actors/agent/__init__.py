"""The agent: a pure `decide`, and the actor that performs it with tools and a back end."""
