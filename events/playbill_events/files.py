"""Changes to the workspace."""

from typing import Literal, TypeAlias

from attrs import Factory

from playbill_events.base import Blob, Event, stored_as
from playbill_events.classes import frozen

FileMode: TypeAlias = Literal["file", "executable", "link"]
Withheld: TypeAlias = Literal["", "secret", "size", "lost", "unreadable"]
"""Why content is not in the log. `lost`: git no longer had it when the file first changed."""
Unsure: TypeAlias = Literal["", "crash", "job", "run"]
"""Why a change may not be the run's: it was found after a crash, or made beside a background job
or beside another run in the same folder."""


@frozen
class FileVersion:
    """A link's content is its target. With no content and none withheld, git has the content."""

    mode: FileMode
    digest: str
    """The id that git gives the content. For withheld content, a digest of size and time."""
    content: Blob | None = None
    withheld: Withheld = ""
    permissions: int | None = None
    """Such as 0o644. None for a link, and where they were not recorded."""
    spare: str = ""
    """A random token that finds the private copy of withheld content, in the recording home."""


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
    branch: str = ""
    submodules: dict[str, str] = Factory(dict)
    """The revision of each submodule that was checked out, by its path."""
    crlf: tuple[str, ...] = ()
    """The committed files that were on disk with CRLF, where git holds LF."""
    usual_permissions: int | None = None
    """Those of most committed files, less the executable bits."""
    permissions: dict[str, int] = Factory(dict)
    """Those of the other committed files, by path."""


@stored_as("files.changed")
@frozen
class FilesChanged(Event):
    """Files have new content. The cause `outside` means that the run did not do it."""

    changes: tuple[FileChange, ...]
    cause: Literal["effect", "outside", "undo"] = "effect"
    call_id: str = ""
    shared: bool = False
    """Other effects ran at the same time, so some of these changes may be theirs."""
    undone_to: int = 0
    """For an undo, the event whose files it brought back. If it left some for `--force`, its own
    predecessor."""
    unsure: Unsure = ""


@frozen
class Move:
    """An ignored file or folder got another name that is also ignored."""

    path: str
    to: str


@frozen
class FolderChange:
    """A folder's permissions. None stands for a folder that is absent or that its files imply."""

    path: str
    before: int | None
    after: int | None


@frozen
class HeadChange:
    """What git has checked out, in the workspace or in the submodule at `path`."""

    path: str
    before: tuple[str, str]
    """The branch and the commit. Either may be empty."""
    after: tuple[str, str]


GapKind: TypeAlias = Literal[
    "made", "changed", "removed", "unwatched", "interrupted", "elsewhere", "unnamed", "stopped"
]


@frozen
class Gap:
    """Something that the log has no content for. `projections/unrecorded.py` words each kind."""

    kind: GapKind
    paths: tuple[str, ...] = ()
    more: int = 0
    """How many further paths were left out."""
    reason: str = ""


@stored_as("files.noted")
@frozen
class FilesNoted(Event):
    """What an effect or an undo did to the workspace, besides changing recorded files."""

    gaps: tuple[Gap, ...] = ()
    moves: tuple[Move, ...] = ()
    folders: tuple[FolderChange, ...] = ()
    heads: tuple[HeadChange, ...] = ()
    unsure: Unsure = ""
    undone_to: int | None = None
    """Set by an undo, as in `FilesChanged`."""
    installed: tuple[str, ...] = ()
    """What the setup command made, changed or removed. Those that are new count as ignored."""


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
    spared = bool(one.spare) and one.spare == other.spare
    return one.mode == other.mode and (spared or one.digest == other.digest)


def same_permissions(one: FileVersion | None, other: FileVersion | None) -> bool:
    """True unless both are known and differ."""
    known = {each.permissions for each in (one, other) if each} - {None}
    return len(known) < 2


# JSON has no spelling for a byte that is not UTF-8, so each borrows a private-use character.
_TO_LOG = {0xDC00 + byte: 0x10FE00 + byte for byte in range(0x80, 0x100)}
_FROM_LOG = {logged: raw for raw, logged in _TO_LOG.items()}


def logged_name(name: str) -> str:
    return name if name.isascii() else name.translate(_TO_LOG)


def disk_name(path: str) -> str:
    return path if path.isascii() else path.translate(_FROM_LOG)
