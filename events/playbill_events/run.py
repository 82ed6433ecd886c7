"""Events about a run as a whole: its life, its settings and its input."""

from enum import StrEnum
from typing import Literal

from attrs import Factory

from playbill_events.base import Event, Json, stored_as
from playbill_events.classes import frozen
from playbill_events.messages import Image
from playbill_events.settings import Settings


class RunOutcome(StrEnum):
    """How a run stopped. Each member equals its string."""

    SUCCESS = "success"
    FAILED = "failed"
    ABORTED = "aborted"
    WAITING = "waiting"


@frozen
class Failure:
    """Why a run failed, and where to look in its log."""

    step: str | None
    seq: int
    message: str


@stored_as("run.started")
@frozen
class RunStarted(Event):
    """The first event of every log."""

    id: str
    uid: str
    program: str
    """Empty for a lone agent."""
    settings: Settings
    behaviour: int
    epoch: int
    version: str
    user: str = ""
    tags: tuple[str, ...] = ()
    fresh: bool = False
    """The workspace is a worktree, clone or fork folder in which the run has not been before."""


@stored_as("run.queued")
@frozen
class RunQueued(Event):
    """The run awaits a worker, which will resume it."""

    source: str = ""
    """Where a worker that lacks the workspace can clone it: `URL[#REVISION[:FOLDER]]`."""
    batch: str = ""
    priority: int = 0
    branch_from: str = ""
    """The commit at which a task's own branch starts. Empty for a run that works in its folder."""
    detached: bool = False
    """It starts at once, with no regard for slots or for other runs in its folder."""
    not_before: str = ""
    """It has nothing to do until then, unless someone sends it something."""
    batch_cost: float | None = None
    """It calls no model once its batch has spent so much."""


HANDED_BACK = "handed back by its worker"
"""A fleet's run that is aborted for this reason is queued again in the same commit."""


@stored_as("run.forked")
@frozen
class RunForked(Event):
    """The events before this one are the parent's; from here on the run is its own."""

    id: str
    uid: str
    parent: str
    parent_uid: str
    parent_seq: int
    parent_hash: str
    counts_on: bool = False
    """Whether what those events spent counts toward a policy's ceilings."""


@stored_as("run.resumed")
@frozen
class RunResumed(Event):
    """A writer took up a run that had stopped, with these settings."""

    settings: Settings
    behaviour: int
    epoch: int
    version: str
    user: str = ""
    imported: bool = False
    """The events so far came from a bundle, so no permission in them counts here."""
    tags: tuple[str, ...] = ()
    """Added to the run's."""
    fresh: bool = False
    """As in `RunStarted`."""
    merged_onto: str = ""
    """The run's files were merged with this commit, so its checks and gates are taken again."""
    by_worker: bool = False
    """It was taken from the queue, which nobody asked for at that moment."""


@stored_as("run.configured")
@frozen
class RunConfigured(Event):
    """The settings changed while the run was live."""

    settings: Settings
    by: str


@stored_as("run.finished")
@frozen
class RunFinished(Event):
    """The writer stopped. A resume may follow, whatever the outcome."""

    outcome: RunOutcome
    failure: Failure | None = None
    reason: str = ""


@stored_as("run.noted")
@frozen
class RunNoted(Event):
    """Something that the person should know."""

    text: str
    level: Literal["info", "warning"] = "info"
    restates: bool = False
    """Its first line only puts the undo before it into words, for views that show no such event."""


@stored_as("actor.crashed")
@frozen
class ActorCrashed(Event):
    """An actor raised an exception. The run can still be resumed."""

    error: str
    traceback: str


@stored_as("program.finished")
@frozen
class ProgramFinished(Event):
    """The run's top program has nothing left to do."""

    outcome: RunOutcome
    failure: Failure | None = None
    reason: str = ""
    outputs: dict[str, Json] = Factory(dict)
    outro: str = ""
    report_file: str | None = None


@stored_as("input.received")
@frozen
class InputReceived(Event):
    """Text joined the run's one input queue.

    A `submit` starts a turn, after the running one. An `inject` joins the running turn, or
    starts one. A `note` reaches every agent before its next model call, and starts nothing.
    A `compact` asks for the conversation to be summarised, and a `clear` to be forgotten.
    """

    id: str
    text: str
    mode: Literal["submit", "inject", "note", "compact", "clear"] = "submit"
    images: tuple[Image, ...] = ()
    source: str = ""
    to: str = ""
    """An agent's path; if empty, the first top-level agent that is ready takes it."""
    typed: str | None = None
    """For a person's message, the text without the files that were attached to it."""
    attached: tuple[str, ...] = ()
    """The names of those files."""

    @property
    def is_message(self) -> bool:
        return self.mode in ("submit", "inject")

    @property
    def as_typed(self) -> str:
        return self.text if self.typed is None else self.typed
