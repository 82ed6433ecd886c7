"""Tab after `/na` in plain lines. The terminal edits the line, so nothing is redrawn."""

import os
import re
import termios
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress

from playbill_actors.commands.names import CommandHelp

MOST = 20
OWN = {
    "/cancel": CommandHelp("", "End the running turn"),
    "/inject": CommandHelp("TEXT", "Join the running turn"),
    "/quit": CommandHelp("", "Leave"),
}
BEGUN = re.compile(r"/[\w.:-]*")


def complete(begun: str, commands: Mapping[str, CommandHelp]) -> tuple[str, list[str]]:
    """As much of the command as is certain, and the lines that tell of the choices."""
    names = [name for name in commands if name.startswith(begun)]
    if not names:
        return "", [f"No command begins with {begun}."]
    lines = [commands[name].line(name) for name in names[:MOST]]
    lines += [f"And {len(names) - MOST} more."] * (len(names) > MOST)
    return os.path.commonprefix(names) + " " * (len(names) == 1), lines


@contextmanager
def tab_sends(fd: int) -> Iterator[None]:
    """Have a terminal hand over what was typed at each Tab, as it does at Enter."""
    before = _set_end_of_line(fd, b"\t")
    try:
        yield
    finally:
        if before is not None:
            _set_end_of_line(fd, before)


def _set_end_of_line(fd: int, mark: bytes) -> bytes | None:
    with suppress(termios.error):
        modes = termios.tcgetattr(fd)
        before: bytes = modes[6][termios.VEOL]
        modes[6][termios.VEOL] = mark
        termios.tcsetattr(fd, termios.TCSANOW, modes)
        return before
    return None
