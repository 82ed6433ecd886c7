"""A command's last lines, which say what to do next."""

import os
import shlex
import shutil
import stat
import sys
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from playbill_events.errors import PlaybillError, addressed_to
from playbill_hosts.api.ending import write_lines
from playbill_projections.text import printable


class Hint(NamedTuple):
    """One thing to do. A word in capitals stands for what only the person can supply."""

    arguments: str
    """Quoted for a shell. If there are none, `does` is a sentence that stands alone."""
    does: str = ""
    program: str = ""
    """What takes the arguments, if it is not Playbill."""


def hint(*arguments: object, does: str, program: str = "") -> Hint:
    return Hint(shlex.join(map(str, arguments)), does, program)


def hint_lines(hints: Iterable[Hint], name: str) -> list[str]:
    """Safe for a terminal. A command is never cut, so that it can be copied."""
    pairs = [
        (each.arguments and f"{each.program or name} {each.arguments}", each.does) for each in hints
    ]
    width = max((len(command) for command, does in pairs if does), default=0)
    lines = (
        f"{command:<{width}}  # {does}" if command and does else command or addressed_to(name, does)
        for command, does in pairs
    )
    return ["Next:    " + printable(line).replace("\n", "\\n") for line in lines]


def write_hints(hints: Iterable[Hint], name: str, *, needed: bool = False) -> None:
    """To stderr, if a person is reading; a log gets only those that unfinished work needs.

    The hints are not asked for unless they are shown, so a generator may work to make them.
    """
    if (is_read := _is_read()) or needed:
        # The command has done its job, and a hint that cannot be made must not undo that.
        with suppress(PlaybillError):
            lines = hint_lines(hints, as_typed(name) if is_read else name)
            sys.stdout.flush()
            write_lines(sys.stderr, lines)


def _is_read() -> bool:
    """Where the output is piped, a hint would land among that of `less` or `jq`."""
    with suppress(OSError, ValueError):
        return sys.stderr.isatty() and not stat.S_ISFIFO(os.fstat(sys.stdout.fileno()).st_mode)
    return False


def as_typed(name: str) -> str:
    """How the person starts the command `name`, which need not be on their PATH."""
    if shutil.which(name):
        return name
    started = os.path.abspath(sys.argv[0])
    if os.path.isfile(started) and os.access(started, os.X_OK):
        return shlex.quote(started)
    # Python has put one word in place of the likes of `python -m playbill`.
    return shlex.join([sys.executable, *sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]])
