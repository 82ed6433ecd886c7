"""What became of a run's changes, and the sentences that say so."""

from typing import Literal

from playbill_events.base import Event, Json, Record
from playbill_events.classes import define
from playbill_events.files import FilesChanged
from playbill_events.landing import (
    LandingChecked,
    LandingFinished,
    LandingHandedBack,
    LandingRefused,
    LandingStarted,
    RunDiscarded,
)
from playbill_events.program import CommandFinished
from playbill_events.run import RunForked, RunResumed
from playbill_projections.checks import ending_of, has_passed
from playbill_projections.folding import folds_of
from playbill_projections.text import one_line, some_names

SHORT = 10
"""How much of a commit's id is shown."""


@define
class Landing:
    """A run can be landed, go on, and be landed again."""

    state: Literal["", "landing", "landed", "refused", "discarded"] = ""
    """Empty also when the run has gone on since."""
    started: LandingStarted | None = None
    """A landing that has no result yet."""
    finished: LandingFinished | None = None
    finished_at: int = 0
    refusal: LandingRefused | None = None
    onto: str = ""
    """The commit that the run was last brought onto, if it has not landed since."""
    conflicts: bool = False
    """Whether that left conflict markers in its files."""

    def evolve(self, record: Record) -> None:
        _FOLDS[type(record.event)](self, record, record.event)

    def _on_start(self, record: Record, event: LandingStarted) -> None:
        self.state, self.started = "landing", event

    def _on_finish(self, record: Record, event: LandingFinished) -> None:
        self.state, self.started = "landed", None
        self.finished, self.finished_at = event, record.seq
        self.onto, self.conflicts = "", False

    def _on_refuse(self, record: Record, event: LandingRefused) -> None:
        self.state, self.started, self.refusal = "refused", None, event

    def _on_hand_back(self, record: Record, event: LandingHandedBack) -> None:
        self.state, self.onto = "", event.onto
        self.conflicts |= bool(event.conflicts)

    def _on_discard(self, record: Record, event: RunDiscarded) -> None:
        self.state = "discarded"

    def _on_resume(self, record: Record, event: RunResumed) -> None:
        if self.state != "landed":
            self.state = ""

    def _on_change(self, record: Record, event: FilesChanged) -> None:
        if event.cause != "outside":
            self.state = ""

    def _on_fork(self, record: Record, event: RunForked) -> None:
        self.state, self.started = "", None


_FOLDS = folds_of(Landing)
LANDING_FOLDED = frozenset(_FOLDS)
LANDING_TOLD = (
    LandingStarted,
    LandingChecked,
    LandingFinished,
    LandingRefused,
    LandingHandedBack,
    RunDiscarded,
)
"""The events that `describe_landing` puts into words."""


def landing_data(landing: Landing) -> dict[str, Json] | None:
    """As `show --json` and `runs --json` give it."""
    if not landing.state:
        return None
    data: dict[str, Json] = {"state": landing.state}
    if landing.state == "landed" and (finished := landing.finished):
        data |= {"commit": finished.commit, "onto": finished.branch}
    elif landing.state == "refused" and (refusal := landing.refusal):
        data |= {"obstacle": refusal.obstacle, "why": one_line(refusal.reason, 400)}
    return data


def landing_words(data: dict[str, Json]) -> str:
    match data["state"]:
        case "landed":
            return f"landed on {data['onto']} as {data['commit'][:SHORT]}"
        case "refused":
            return f"refused. {data['why']}"
        case "landing":
            return "begun, and not finished"
    return "discarded"


def check_passed(event: LandingChecked) -> bool:
    return has_passed(CommandFinished(event.status, event.exit_code))


def describe_check(event: LandingChecked) -> str:
    ended = CommandFinished(event.status, event.exit_code, one_line(event.output, 200))
    how = "passed" if has_passed(ended) else ending_of(ended)
    files = "merged files" if event.merged else "files to push"
    return f"On the {files}, the {event.purpose} `{one_line(event.command, 200)}` {how}."


def describe_landing(event: Event) -> str:
    match event:
        case LandingStarted(_, onto, branch):
            return f"Landing on {branch}, at {onto[:SHORT]}."
        case LandingChecked():
            return describe_check(event)
        case LandingFinished(commit, branch, found=True):
            return f"{branch} has these changes already, at {commit[:SHORT]}."
        case LandingFinished(commit, branch):
            return f"Landed on {branch} as {commit[:SHORT]}."
        case LandingRefused(_, reason):
            return f"Not landed. {reason}"
        case LandingHandedBack(onto, branch, conflicts):
            marked = f", with conflicts in {some_names(conflicts)}" if conflicts else ""
            return f"Merged with {branch} at {onto[:SHORT]} for the agent to mend{marked}."
    return "Discarded. The log is kept."


def is_setback(event: Event) -> bool:
    failed = isinstance(event, LandingChecked) and not check_passed(event)
    return failed or isinstance(event, LandingRefused)
