"""The git commits that a run makes, kept so that any clone of its repository can have them."""

from typing import Literal, TypeAlias

from playbill_events.base import Blob, Event, stored_as
from playbill_events.classes import frozen

ObjectKind: TypeAlias = Literal["blob", "tree", "commit"]


@frozen
class GitObject:
    """`content` is what `git cat-file` gives, and `digest` the id that git gives it."""

    kind: ObjectKind
    digest: str
    content: Blob


@stored_as("commits.recorded")
@frozen
class CommitsRecorded(Event):
    """The workspace's HEAD has moved to `tip`."""

    branch: str
    """Empty if HEAD is detached."""
    tip: str
    objects: tuple[GitObject, ...] = ()
    """What leads to `tip` and is neither earlier in the log, nor in the repository already."""
    withheld: str = ""
    """Why none of them is here, as the end of a sentence that starts with "because"."""
    draft: bool = False
    """Playbill made `tip` when the run stopped unfinished, and will replace it."""
