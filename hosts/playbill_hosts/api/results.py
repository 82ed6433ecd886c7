"""What the Python entry points give back: frozen data, never a live store."""

from collections.abc import Mapping
from pathlib import Path

from attrs import field

from playbill_actors.agent.state import AgentState
from playbill_actors.runs.folds import RunFolds
from playbill_events.base import Json, Record
from playbill_events.classes import frozen
from playbill_events.codec import record_data
from playbill_events.messages import Usage
from playbill_events.requests import RequestOpened
from playbill_events.run import Failure, RunOutcome
from playbill_projections.checks import Check
from playbill_projections.unmet import Unmet


@frozen
class EventRecord:
    """An event as `playbill events` prints it. Fields can also be read as keys."""

    run: str
    seq: int
    time: str
    actor: str
    type: str
    data: Mapping[str, Json]
    hash: str

    def __getitem__(self, name: str) -> Json:
        if name not in self.__match_args__:
            raise KeyError(name)
        return getattr(self, name)


def event_record(record: Record) -> EventRecord:
    return EventRecord(**record_data(record))


@frozen
class ProgramProgress:
    """One event of a run, as `on_progress` is given it."""

    run_id: str
    step_id: str | None
    """The path of the step that the event belongs to; None for the run as a whole."""
    event: EventRecord


@frozen
class RunSnapshot:
    """The run's totals at the moment it stopped."""

    events: int
    calls: int
    usage: Usage
    changed_files: tuple[str, ...]
    pending: tuple[RequestOpened, ...]
    workspace: Path
    file_notes: tuple[str, ...] = ()
    """What `changed_files` leaves out or may have wrong."""
    unmet: tuple[Unmet, ...] = field(default=(), kw_only=True)
    """The questions that nobody answered and the calls that were denied: each `kind` and `text`."""
    checks: tuple[Check, ...] = field(default=(), kw_only=True)
    """Each has `command`, `passed` and `current`, as in `show --json`."""


@frozen
class RunResult:
    """What one agent came to."""

    run_id: str
    outcome: RunOutcome
    text: str
    data: Json
    failure: Failure | None
    snapshot: RunSnapshot
    step_id: str | None = None


@frozen
class Artifacts:
    """The files that a program wrote about its run."""

    report_file: Path | None = None


@frozen
class ProgramOutcome:
    """How a program's run stopped, and what it produced."""

    run_id: str
    program_id: str
    outcome: RunOutcome
    run_results: tuple[RunResult, ...]
    """One for each agent that a step ran, in the order of their start. Of tries, the kept one."""
    artifacts: Artifacts
    failure: Failure | None
    reason: str
    outputs: Mapping[str, Json]
    snapshot: RunSnapshot


def program_outcome(folds: RunFolds) -> ProgramOutcome:
    run = folds.run
    outcome = RunOutcome.ABORTED if run.status == "queued" else RunOutcome(run.status)
    pending = tuple(held.request for held in run.pending.values())
    workspace = Path(run.settings.workspace)
    snapshot = RunSnapshot(
        run.seq,
        run.calls,
        run.usage,
        tuple(sorted(run.changes)),
        pending,
        workspace,
        run.file_notes,
        unmet=run.unmet.all,
        checks=run.checks.all(),
    )

    def result_of(agent: AgentState) -> RunResult:
        step, ended = agent.path.rpartition("/")[0] or None, agent.finished
        if ended is None:
            return RunResult(run.id, outcome, agent.text, None, run.failure, snapshot, step)
        failure = None if ended.status == "success" else Failure(step, run.seq, ended.error)
        return RunResult(
            run.id, RunOutcome(ended.status), ended.text, ended.data, failure, snapshot, step
        )

    results = tuple(
        result_of(agent)
        for path, agent in folds.agent_states.agents.items()
        if not agent.parent and (not agent.spec.contest or path in folds.program.kept)
    )
    ended = run.result if run.result and run.result.outcome == outcome else None
    report = workspace / ended.report_file if ended and ended.report_file else None
    outputs = ended.outputs if ended else {}
    return ProgramOutcome(
        run.id,
        run.program,
        outcome,
        results,
        Artifacts(report),
        run.failure,
        run.reason,
        outputs,
        snapshot,
    )
