"""Plain and headless output, and prompts on a terminal."""
