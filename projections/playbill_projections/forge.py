"""What a run has done on its forge."""

from attrs import Factory

from playbill_events.base import HOST, Record
from playbill_events.classes import define
from playbill_events.files import FilesChanged
from playbill_events.forge import ForgeCalled, ForgeReplied
from playbill_events.program import ProgramLoaded
from playbill_events.requests import RequestAnswered
from playbill_events.run import RunForked
from playbill_projections.folding import folds_of


@define
class ForgeState:
    in_use: bool = False
    """Whether the run's program deals with the forge, so that its commands get no token."""
    rereads: bool = False
    """Whether a resume does some steps again."""
    issue: int = 0
    """The last one that was read."""
    thread: int = 0
    """The issue or pull request in which the run's requests are posted."""
    repository: str = ""
    """`OWNER/NAME`, once the forge has been reached."""
    pull: int = 0
    """The run's own pull request."""
    pull_url: str = ""
    offered: str = ""
    """The commit that `land --pr` last set out to push."""
    changed_since: bool = False
    """Whether the run has changed a file since then."""
    pushed: str = ""
    pushed_at: int = 0
    read: dict[int, str] = Factory(dict)
    """The commit of each pull request whose files the run has read."""
    pushing: set[str] = Factory(set)
    """The steps that are at the action `pull_request`."""
    seen: set[str] = Factory(set)
    """The ids of the feedback that has been read, and the links of the answers that were given."""
    asked: dict[str, int] = Factory(dict)
    """For each request that is posted, the number of its thread."""
    links: dict[str, str] = Factory(dict)
    """For each request that is posted, the link of that comment."""
    begun: dict[tuple[str, str], str] = Factory(dict)
    """By actor and request, if any: the time of the first try of an action that is not done."""
    unsettled: ForgeCalled | None = None
    """An intent of the host's that has no result."""

    def evolve(self, record: Record) -> None:
        _FOLDS[type(record.event)](self, record, record.event)

    def _on_load(self, record: Record, event: ProgramLoaded) -> None:
        self.in_use, self.rereads = self.in_use or bool(event.forge), event.repeats
        if event.forge and type(issue := event.inputs.get("issue")) is int:
            self.thread = self.thread or issue

    def _on_call(self, record: Record, event: ForgeCalled) -> None:
        self.begun.setdefault((record.actor, event.arguments.get("request", "")), record.time)
        if record.actor == HOST:
            self.unsettled = event
            if event.action == "pull_request":
                self.offered, self.changed_since = event.arguments.get("commit", ""), False
        else:
            self.in_use = True
            self.pushing.update([record.actor] if event.action == "pull_request" else [])

    def _on_reply(self, record: Record, event: ForgeReplied) -> None:
        if record.actor == HOST:
            self.unsettled = None
        self.pushing.discard(record.actor)
        if event.status != "returned" or not isinstance(value := event.value, dict):
            return
        self.begun.pop((record.actor, value.get("request", "")), None)
        self.repository = value["repository"]
        if event.action == "pull_request":
            self.pull, self.pull_url = int(value["number"]), value["url"]
            self.pushed, self.pushed_at = value["commit"], record.seq
        elif event.action == "read_issue":
            self.issue = int(value["number"])
        elif event.action == "read_pull":
            self.read[int(value["number"])] = value["commit"]
        elif event.action == "read_feedback":
            self.seen.update(entry["id"] for entry in value["entries"])
        elif event.action == "ask":
            self.asked[value["request"]] = int(value["number"])
            self.links[value["request"]] = value["url"]
        if record.actor != HOST and event.action in ("read_issue", "read_pull", "pull_request"):
            self.thread = int(value["number"])

    def _on_change(self, record: Record, event: FilesChanged) -> None:
        self.changed_since |= event.cause != "outside"

    def _on_answer(self, record: Record, event: RequestAnswered) -> None:
        if event.id in self.asked:
            self.seen.add(event.evidence)

    def _on_fork(self, record: Record, event: RunForked) -> None:
        self.pull, self.pull_url, self.pushed, self.asked = 0, "", "", {}


_FOLDS = folds_of(ForgeState)
FORGE_FOLDED = frozenset(_FOLDS)
