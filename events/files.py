"""Changes to the workspace."""

from typing import Literal

from attrs import frozen

from playbill.events.base import Blob, Event, stored_as


@frozen
class FileVersion:
    mode: Literal["file", "executable", "link"]
    digest: str
    content: Blob | None = None
    withheld: Literal["", "secret", "size"] = ""


@frozen
class FileChange:
    """`before` is None for a new file, and `after` for a deleted one."""

    path: str
    before: FileVersion | None
    after: FileVersion | None


@stored_as("files.based")
@frozen
class FilesBased(Event):
    """The workspace just before the first effect that might change it."""

    revision: str | None = None
    uncommitted: tuple[FileChange, ...] = ()
    """How the files differed from that git revision."""


@stored_as("files.changed")
@frozen
class FilesChanged(Event):
    changes: tuple[FileChange, ...]
    cause: Literal["effect", "outside", "undo"] = "effect"
    call_id: str = ""
    shared: bool = False
    """Other effects ran at the same time, so some of these changes may be theirs."""
