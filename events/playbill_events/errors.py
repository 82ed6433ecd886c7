"""Errors that a person is meant to read. Each message names the cause and the way out.

The exit codes are here too.
"""

import errno
import os
import sys

_WAYS_OUT = {
    (errno.ENOENT, errno.ENOTDIR, errno.ELOOP): "Check the path.",
    (errno.EISDIR,): "Name a file, not a folder.",
    (errno.EEXIST, errno.ENOTEMPTY): "Move away what is there.",
    (errno.EACCES, errno.EPERM): "Check its owner and permissions, and those of its folders.",
    (errno.EROFS,): "Use a disk that can be written to.",
    (errno.ENOSPC, errno.EDQUOT): "Free some space, and try again.",
    (errno.ENAMETOOLONG,): "Use a shorter name.",
    (errno.EMFILE, errno.ENFILE): "Raise the limit with `ulimit -n`, and try again.",
}


class PlaybillError(Exception):
    """Shown as one line, never as a traceback."""

    exit_code = 1


class UsageError(PlaybillError):
    """Bad usage or input; nothing was done."""

    exit_code = 2


class RunHeld(PlaybillError):
    """Another live process is the run's writer."""

    exit_code = 4


class StoreError(PlaybillError):
    """The store failed to read or commit."""


class Damaged(StoreError):
    """The history is not what was written. `seq` is the first event that cannot be trusted."""

    def __init__(self, seq: int | None, problem: str, run: str = "") -> None:
        what = f"Run {run} is damaged" if run else "Damaged"
        text = f"{what} at event {seq}: {problem}." if seq else f"{what}: {problem}."
        if run and seq and seq > 1:
            text += f" `playbill events {run}` prints what can still be read."
        super().__init__(text)
        self.seq, self.problem = seq, problem


UNREADABLE = (ValueError, LookupError, TypeError, AttributeError, RecursionError)
"""What reading JSON of the wrong shape may raise."""


class Fenced(RunHeld):
    """Someone else appended to the run, so this writer may commit nothing more."""


def too_new(what: str, format: int, newest: int) -> UsageError:
    return UsageError(
        f"{what} is in format {format}, and this Playbill reads up to format {newest}. "
        "Upgrade Playbill."
    )


def cannot(what: str, error: Exception) -> str:
    """The message for what the system refused: the cause, and the way out that suits it."""
    cause = str(getattr(error, "strerror", None) or error).rstrip(".")
    ways = (way for codes, way in _WAYS_OUT.items() if getattr(error, "errno", None) in codes)
    return f"Cannot {what}: {cause}. {next(ways, 'Put that right, and try again.')}"


def pip_install(requirement: str) -> str:
    """The command that installs it beside Playbill. A plain pip misses the environment of pipx."""
    if os.path.exists(os.path.join(sys.prefix, "pipx_metadata.json")):
        return f"pipx runpip {os.path.basename(sys.prefix)} install {requirement}"
    return f"pip install {requirement}"


def way_to_extra(name: str) -> str:
    requirement = f"'.[{name}]'"
    return f"In Playbill's clone, run `{pip_install(requirement)}`."


def quoted(value: object) -> str:
    """A name or a value as a message shows it: in double quotes, and on one line."""
    text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(value))
    return f'"{text}"'


def exit_code_of(status: str) -> int:
    """For a command that ends because its run has come to this status."""
    return {"success": 0, "waiting": 3}.get(status, 1)


def addressed_to(command: str, message: str) -> str:
    """Advice to type `playbill …` would send a wizard's user to another home."""
    return message.replace("`playbill ", f"`{command} ")
