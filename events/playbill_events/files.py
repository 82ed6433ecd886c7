"""Changes to the workspace."""

from typing import Literal, TypeAlias

from attrs import frozen

from playbill_events.base import Blob, Event, stored_as

FileMode: TypeAlias = Literal["file", "executable", "link"]
Withheld: TypeAlias = Literal["", "secret", "size", "lost"]
"""Why content is not in the log. `lost`: git no longer had it when the file first changed."""


@frozen
class FileVersion:
    """A link's content is its target. With no content and none withheld, git has the content."""

    mode: FileMode
    digest: str
    """The id that git gives the content. For withheld content, a digest of size and time."""
    content: Blob | None = None
    withheld: Withheld = ""


@frozen
class FileChange:
    """`before` is None for a new file, and `after` for a deleted one."""

    path: str
    """Relative to the workspace, as `logged_name` spells it."""
    before: FileVersion | None
    after: FileVersion | None


@stored_as("files.based")
@frozen
class FilesBased(Event):
    """The workspace just before the first effect that might change it.

    Another follows if the run moves to a folder that does not have the revision.
    """

    revision: str | None = None
    uncommitted: tuple[FileChange, ...] = ()
    """How the files differed from that git revision."""
    prefix: str = ""
    """Where the workspace is in its repository, such as `packages/web/`."""


@stored_as("files.changed")
@frozen
class FilesChanged(Event):
    changes: tuple[FileChange, ...]
    cause: Literal["effect", "outside", "undo"] = "effect"
    call_id: str = ""
    shared: bool = False
    """Other effects ran at the same time, so some of these changes may be theirs."""
    undone_to: int = 0
    """For an undo, the event whose files it brought back."""


@stored_as("copy.opened")
@frozen
class CopyOpened(Event):
    """An item of a fan-out got a copy of the workspace. What it does there is not recorded."""

    item: str


@stored_as("merge.started")
@frozen
class MergeStarted(Event):
    """The item's changes to these files are about to be written to the workspace."""

    item: str
    paths: tuple[str, ...]


@stored_as("merge.finished")
@frozen
class MergeFinished(Event):
    """With any conflict, nothing was merged."""

    item: str
    changed: tuple[str, ...] = ()
    conflicts: tuple[str, ...] = ()
    message: str = ""


def same_version(one: FileVersion | None, other: FileVersion | None) -> bool:
    """Whether both are one file, wherever its content is kept."""
    if one is None or other is None:
        return one is other
    return (one.mode, one.digest) == (other.mode, other.digest)


# JSON has no spelling for a byte that is not UTF-8, so each borrows a private-use character.
_TO_LOG = {0xDC00 + byte: 0x10FE00 + byte for byte in range(0x80, 0x100)}
_FROM_LOG = {logged: raw for raw, logged in _TO_LOG.items()}


def logged_name(name: str) -> str:
    return name if name.isascii() else name.translate(_TO_LOG)


def disk_name(path: str) -> str:
    return path if path.isascii() else path.translate(_FROM_LOG)
