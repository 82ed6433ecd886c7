"""The state of a run as a whole: what every actor may rely on."""

from attrs import Factory

from playbill_events.agent import (
    AgentPrompted,
    InputTaken,
    ModelCalled,
    ModelReplied,
    PromptExpanded,
)
from playbill_events.base import Event, Record
from playbill_events.behaviour import Change
from playbill_events.classes import define, frozen
from playbill_events.erasure import TextErased
from playbill_events.files import FileChange, FilesBased, FilesChanged, FilesNoted, Unsure
from playbill_events.forge import ForgeReplied
from playbill_events.landing import LandingHandedBack
from playbill_events.messages import Usage
from playbill_events.program import ProgramLoaded
from playbill_events.requests import RequestAnswered, RequestClosed, RequestOpened
from playbill_events.run import (
    Failure,
    InputReceived,
    ProgramFinished,
    RunConfigured,
    RunFinished,
    RunForked,
    RunNoted,
    RunQueued,
    RunResumed,
    RunStarted,
)
from playbill_events.settings import Settings
from playbill_events.tools import PermissionDecided
from playbill_events.trials import TrialPlanned, TrialScored
from playbill_projections.account import ACCOUNT_EVENTS, Account
from playbill_projections.checks import CHECK_EVENTS, Checks
from playbill_projections.folding import folds_of
from playbill_projections.forge import FORGE_FOLDED, ForgeState
from playbill_projections.landing import LANDING_FOLDED, Landing
from playbill_projections.policy import bound
from playbill_projections.setup import SETUP_EVENTS, Setup
from playbill_projections.times import seconds_between
from playbill_projections.titles import title_of
from playbill_projections.unmet import UnmetNeeds
from playbill_projections.unrecorded import STOPPED, Unrecorded, unsure_notes
from playbill_projections.waits import FOLDED, Waits

BRANCHES = "playbill/"
ENDED = ("success", "failed", "aborted")


@frozen
class Pending:
    """An open request, and the actor that waits for it."""

    actor: str
    request: RequestOpened


@frozen
class Spent:
    """What the events that a fork inherits have used."""

    calls: int = 0
    usage: Usage = Usage()
    usage_by_model: dict[str, Usage] = Factory(dict)
    seconds: float = 0.0


@define
class RunState:
    """Folds in place: a copy for each event would make long runs quadratic."""

    id: str = ""
    uid: str = ""
    program: str = ""
    tags: tuple[str, ...] = ()
    user: str = ""
    """Who started it, or made the fork."""
    started_in: str = ""
    """The person's folder or the URL that its files first came from."""
    parent: str | None = None
    parent_folders: tuple[str, ...] = ()
    """The folders of the runs that this one was forked from, less its own."""
    seq: int = 0
    hash: str = ""
    created: str = ""
    updated: str = ""
    status: str = "running"
    """An outcome, `queued` or `running`. Only the lease can tell running from crashed."""
    reason: str = ""
    failure: Failure | None = None
    result: ProgramFinished | None = None
    queued: RunQueued | None = None

    settings: Settings = Settings("")
    configured_at: int = 0
    endpoints: set[str | None] = Factory(set)
    """Each base URL that the run as a whole has had."""
    models: set[str] = Factory(set)
    """Each that has been called, or that a person turned to while the run went on."""
    imported: bool = False
    """Whether some of the history came from a bundle."""
    behaviour: int = 0
    epoch: int = 0

    usage: Usage = Usage()
    """What this run spent itself; a fork starts from nothing."""
    usage_by_model: dict[str, Usage] = Factory(dict)
    calls: int = 0
    before_fork: Spent = Factory(Spent)
    """A policy's ceilings count this too, so that forking lifts none."""
    call_ids: set[str] = Factory(set)

    pending: dict[str, Pending] = Factory(dict)
    requests: int = 0
    unmet: UnmetNeeds = Factory(UnmetNeeds)
    inputs: dict[str, InputReceived] = Factory(dict)
    """The input queue, oldest first."""
    notes: list[InputReceived] = Factory(list)
    waits: Waits = Factory(Waits)

    checks: Checks = Factory(Checks)
    account: Account = Factory(Account)
    landing: Landing = Factory(Landing)
    setup: Setup = Factory(Setup)
    forge: ForgeState = Factory(ForgeState)
    trial: TrialPlanned | None = None
    score: TrialScored | None = None
    """A try's, unless it has gone on since."""

    base: FilesBased | None = None
    changes: dict[str, FileChange] = Factory(dict)
    """By path: from before the run's first change to the file to after its last."""
    file_notes: tuple[str, ...] = ()
    """What `changes` leaves out or may have wrong. Whoever shows the one shows these too."""
    unrecorded: Unrecorded = Factory(Unrecorded)
    _unsure: dict[str, Unsure] = Factory(dict)

    _asked: str = ""
    """The title that a person's first words give."""
    _described: str = ""
    _converses: bool = False
    _folders: tuple[str, ...] = ()
    """Each workspace in the history; `_inherited` has those from before the latest fork."""
    _inherited: tuple[str, ...] = ()
    _seconds_before: float = 0.0
    _live_since: str = ""

    def evolve(self, record: Record) -> None:
        kind = type(record.event)
        if (fold := _FOLDS.get(kind)) is not None:
            fold(self, record, record.event)
        if kind in CHECK_EVENTS:
            self.checks.evolve(record)
        if kind in ACCOUNT_EVENTS:
            self.account.evolve(record)
        if kind in LANDING_FOLDED:
            self.landing.evolve(record)
        if kind in SETUP_EVENTS:
            self.setup.evolve(record)
        if kind in FORGE_FOLDED:
            self.forge.evolve(record)
        self.seq, self.hash = record.seq, record.hash
        # An erasure is none of the run's time, and must not put off a timer that is due.
        if kind is not TextErased:
            self.updated = record.time

    def has(self, change: Change) -> bool:
        """Whether the run follows the new rule here, or the one from before the change."""
        return change.is_in(self.behaviour)

    @property
    def title(self) -> str:
        """One line, safe for a terminal."""
        return self._asked or self._described or self.program or self.id

    @property
    def has_ended(self) -> bool:
        """Whether it has stopped, and waits for nothing. It can still be resumed."""
        return self.status in ENDED

    @property
    def has_messages(self) -> bool:
        """Whether the input queue holds more than orders such as `/clear`."""
        return any(entry.is_message for entry in self.inputs.values())

    @property
    def next_request_id(self) -> str:
        return f"req-{self.requests + 1}"

    @property
    def branch(self) -> str | None:
        """The run's own branch, if it has one or will get one when it starts."""
        own = self.settings.origin or (self.queued and self.queued.branch_from)
        return f"{BRANCHES}{self.id}" if own else None

    @property
    def owes_setup(self) -> bool:
        return self.setup.is_owed(self.settings.setup, self.settings.workspace)

    @property
    def wakes_at(self) -> str | None:
        """When a wait for a model ends or a timer is due, whichever is first."""
        return None if self.has_ended else self.waits.first_end

    @property
    def due_at(self) -> str | None:
        """When a worker should take it, if it has no writer: empty for now, and None for never."""
        if self.queued is None:
            return None
        if self.status in ("queued", "running"):
            return self.queued.not_before if self.status == "queued" else ""
        # One agent may wait for a person while another waits for the clock.
        kinds = {held.request.kind for held in self.pending.values()}
        wakes = self.wakes_at if kinds and "budget" not in kinds else None
        return wakes if wakes and wakes[:19] > self.updated[:19] else None

    @property
    def seconds(self) -> float:
        """Time for which the run had a writer, up to its last event."""
        if not self._live_since:
            return self._seconds_before
        return self._seconds_before + seconds_between(self._live_since, self.updated)

    def _on_configure(self, record: Record, event: RunConfigured) -> None:
        if (model := event.settings.binding.model) and model != self.settings.binding.model:
            self.models.add(model)
        self._adopt(event.settings, record.seq)

    def _adopt(self, settings: Settings, seq: int) -> None:
        self.settings, self.configured_at = bound(settings), seq
        self.endpoints.add(settings.binding.base_url)

    def _open(self, record: Record, event: RunStarted | RunResumed) -> None:
        self._adopt(event.settings, record.seq)
        self._seconds_before, self._live_since = self.seconds, record.time
        self.behaviour, self.epoch = event.behaviour, event.epoch
        self.status, self.reason, self.failure, self.score = "running", "", None, None
        own = event.settings.workspace
        self._folders = tuple(dict.fromkeys((*self._folders, own)))
        if self.has(Change.FORK_ASKS_FOR_PARENT_FOLDER):
            self.parent_folders = tuple(folder for folder in self._inherited if folder != own)

    def _on_start(self, record: Record, event: RunStarted) -> None:
        self.id, self.uid, self.created = event.id, event.uid, record.time
        self.program, self.tags = event.program, event.tags
        self.user, self.started_in = event.user, event.settings.origin or event.settings.workspace
        self._open(record, event)

    def _on_resume(self, record: Record, event: RunResumed) -> None:
        self.tags = tuple(dict.fromkeys(self.tags + event.tags))
        self.imported |= event.imported
        self.user = self.user or event.user
        self._open(record, event)

    def _on_fork(self, record: Record, event: RunForked) -> None:
        self.id, self.uid, self.created = event.id, event.uid, record.time
        self.parent, self.user = event.parent, ""
        if event.counts_on:
            before = self.before_fork
            by_model = dict(before.usage_by_model)
            for model, used in self.usage_by_model.items():
                by_model[model] = by_model.get(model, Usage()) + used
            calls, seconds = before.calls + self.calls, before.seconds + self.seconds
            self.before_fork = Spent(calls, before.usage + self.usage, by_model, seconds)
        self.usage, self.usage_by_model, self.calls = Usage(), {}, 0
        self._seconds_before, self._live_since, self.queued = 0.0, "", None
        self._inherited, self.parent_folders = self._folders, ()

    def _on_trial(self, record: Record, event: TrialPlanned) -> None:
        self.trial, self.started_in = event, event.folders[-1]
        self._folders = self._inherited = event.folders

    def _on_score(self, record: Record, event: TrialScored) -> None:
        self.score = event

    def _on_load(self, record: Record, event: ProgramLoaded) -> None:
        self._asked = self._asked or title_of(event.message)
        self._described = title_of(event.description)
        self._converses = event.converses

    def _on_prompt(self, record: Record, event: AgentPrompted) -> None:
        if not (self.program or self._asked):
            self._asked = title_of(event.text)

    def _on_expand(self, record: Record, event: PromptExpanded) -> None:
        if event.binding and event.binding.model:
            self.models.add(event.binding.model)

    def _on_read_issue(self, record: Record, event: ForgeReplied) -> None:
        if event.action == "read_issue" and event.value:
            self._asked = title_of(event.value["title"])

    def _pause(self, record: Record) -> None:
        self.updated = record.time
        self._seconds_before, self._live_since = self.seconds, ""

    def _on_queue(self, record: Record, event: RunQueued) -> None:
        self._pause(record)
        self.status, self.queued = "queued", event

    def _on_finish(self, record: Record, event: RunFinished) -> None:
        self._pause(record)
        self.status, self.reason, self.failure = event.outcome.value, event.reason, event.failure

    def _on_conclude(self, record: Record, event: ProgramFinished) -> None:
        self.result = event

    def _on_call(self, record: Record, event: ModelCalled) -> None:
        self.calls += event.attempt == 1
        self.models.add(event.model)
        self.waits.evolve(record)

    def _wait(self, record: Record, event: Event) -> None:
        self.waits.evolve(record)

    def _on_spend(self, record: Record, event: ModelReplied) -> None:
        model = event.message.origin
        self.usage += event.usage
        self.usage_by_model[model] = self.usage_by_model.get(model, Usage()) + event.usage
        self.call_ids.update(call.id for call in event.message.calls)

    def _on_ask(self, record: Record, event: RequestOpened) -> None:
        self.pending[event.id] = Pending(record.actor, event)
        self.requests += 1
        self.unmet.evolve(event)

    def _on_settle(self, record: Record, event: RequestAnswered | RequestClosed) -> None:
        self.pending.pop(event.id, None)
        self.unmet.evolve(event)

    def _on_permit(self, record: Record, event: PermissionDecided) -> None:
        self.unmet.evolve(event)

    def _on_receive(self, record: Record, event: InputReceived) -> None:
        if event.mode == "note":
            self.notes.append(event)
        else:
            self.inputs[event.id] = event
        if self._converses and not self._asked and event.is_message:
            self._asked = title_of(event.as_typed)

    def _on_take(self, record: Record, event: InputTaken) -> None:
        self.inputs.pop(event.id, None)

    def _on_base(self, record: Record, event: FilesBased) -> None:
        self.base = self.base or event

    def _on_hand_back(self, record: Record, event: LandingHandedBack) -> None:
        self.base, self.changes, self._unsure = None, {}, {}

    def _on_change(self, record: Record, event: FilesChanged) -> None:
        if event.cause == "outside":
            return
        for change in event.changes:
            before = self.changes.pop(change.path, change).before
            spared = before and change.after and before.spare and before.spare == change.after.spare
            if before == change.after or spared:
                self._unsure.pop(change.path, None)
                continue
            self.changes[change.path] = FileChange(change.path, before, change.after)
            if event.unsure:
                self._unsure[change.path] = event.unsure
        if self._unsure or self.file_notes:
            self._word_file_notes()

    def _on_note_files(self, record: Record, event: FilesNoted | RunNoted) -> None:
        if isinstance(event, FilesNoted) and event.heads and record.actor in self.forge.pushing:
            # Playbill's own commit for a pull request is no news about the files.
            return
        if not isinstance(event, RunNoted) or event.text.startswith(STOPPED):
            self.unrecorded.evolve(record)
            self._word_file_notes()

    def _word_file_notes(self) -> None:
        caveats = (caveat.text for caveat in self.unrecorded.caveats())
        self.file_notes = (*caveats, *unsure_notes(self._unsure.items()))


_FOLDS = dict.fromkeys(FOLDED, RunState._wait) | folds_of(RunState)
