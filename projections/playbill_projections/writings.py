"""The facts that `blame` keeps of a run, so that it need not read the log again.

Times are seconds since 1970, as git has them. `writers.py` folds a log into these.
"""

import json
from typing import Literal, NamedTuple, TypeAlias

Doubt: TypeAlias = Literal["", "crash", "job", "run", "person", "git", "alike"]

DOUBTS: dict[Doubt, str] = {
    "crash": "the change was found after a crash",
    "job": "the change was made while a background job ran",
    "run": "another run worked in the same folder",
    "person": "a person's command ran at the same time",
    "git": "its command had git bring in changes, which may be anyone's",
    "alike": "it wrote the same elsewhere, but nothing shows that it came from there",
}
"""Why a line that may be a run's is not credited to it."""

UNKNOWN = "?"
"""In place of a blob's id, for content that the log does not have."""


class Writing(NamedTuple):
    """A file changed, or was found changed. A fork has its parent's again, in its own folder."""

    run: str
    seq: int
    """Of the intent of the effect; or else of the change itself."""
    began: float
    time: float
    by: Literal["run", "undo", "other"]
    doubt: Doubt
    path: str
    """From the top of the repository, or else from the workspace."""
    before: str
    after: str
    """The ids of blobs. Empty for a file that is not there."""
    digest: str
    """The id that git gives `after`."""
    folder: str
    """What the path starts from. Empty for an imported run, whose folders are not ours."""
    temporary: bool
    """Whether that is a worktree, clone or fork folder that was made for the run."""
    branch: str
    revision: str


class Act(NamedTuple):
    """An effect that wrote, and all that led to it."""

    run: str
    seq: int
    time: str
    actor: str
    call: str
    request: str
    model: str
    said: str
    allowed_by: str
    rule: str


class Passage(NamedTuple):
    """The run's work went into commits, or was thrown away, between two times."""

    run: str
    what: Literal["committed", "landed", "discarded"]
    began: float
    time: float


Fact: TypeAlias = Writing | Act | Passage
_KINDS = (Writing, Act, Passage)


def fact_text(fact: Fact) -> str:
    return json.dumps([_KINDS.index(type(fact)), *fact], separators=(",", ":"))


def fact_in(text: str) -> Fact:
    kind, *fields = json.loads(text)
    fact: Fact = _KINDS[kind](*fields)
    return fact
