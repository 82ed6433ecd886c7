"""Who the command says it is. A wizard is the same command line under another name."""

from typing import Any, NamedTuple


class Identity(NamedTuple):
    """The command's name, and what a wizard fixes for all its runs."""

    name: str = "playbill"
    program: str | None = None
    """What `run` runs when no program is named."""
    credentials: Any = None
    binding: Any = None
    """The model to use when none is named."""
