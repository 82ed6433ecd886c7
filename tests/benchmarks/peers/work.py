"""The two tools and the arguments that every contender shares: URL STORE start|resume."""

import subprocess
import sys

URL, STORE, MODE = sys.argv[1:4]
PROMPT = "Do the work."
LIMIT = 100_000


def read_file(path: str) -> str:
    """Read a file."""
    with open(path) as file:
        return file.read()


def shell(command: str) -> str:
    """Run a command."""
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout or "done"
