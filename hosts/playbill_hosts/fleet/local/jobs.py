"""Reads from the catalogue which runs are a worker's to take, and chooses among them."""

from collections.abc import Collection, Iterable
from datetime import UTC, datetime

from playbill_actors.runs.listing import LIVE, summary_of
from playbill_events.classes import frozen
from playbill_events.effects import WENT_WELL
from playbill_events.errors import Damaged
from playbill_events.program import CommandFinished, StepFinished
from playbill_events.run import RunQueued, RunResumed
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_events.tools import ToolFinished
from playbill_projections.run_state import ENDED, RunState

LONG_AGO = datetime.min.replace(tzinfo=UTC)

_UNENDED = "SELECT uid FROM runs WHERE imported = 0" + "".join(
    f" AND NOT instr(summary, '{text}')"
    for text in ('"batch":null', *(f'"status":"{s}"' for s in ENDED))
)


@frozen
class Job:
    """A run that has been queued and has not ended."""

    uid: str
    created: str = ""
    folder: str = ""
    """Where it works, if other runs may work there too."""
    queued: RunQueued = RunQueued()
    due: datetime | None = LONG_AGO
    """None while it waits only for a person."""
    live: bool = True
    """Whether it is queued or running, and so keeps its folder once it has begun."""
    begun: bool = False
    lost: int = 0
    """How many workers have taken it since it last got on."""


class Backlog:
    """Folds a run again only when its log has grown."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, tuple[int, Job | None]] = {}
        self._infos: list[RunInfo] = []
        self._version = None

    def jobs(self) -> list[Job]:
        [(version,)] = self._store.query("PRAGMA data_version")
        if version != self._version:
            self._infos = self._store.runs_among([uid for (uid,) in self._store.query(_UNENDED)])
            self._version = version
        self._known = {info.uid: self._as_of_now(info) for info in self._infos}
        return [job for _, job in self._known.values() if job]

    def _as_of_now(self, info: RunInfo) -> tuple[int, Job | None]:
        head, job = self._known.get(info.uid, (0, None))
        # A run at work grows all the time, and matters again only when its writer is gone.
        if head == info.head or (job and job.live and self._store.is_held(info.uid)):
            return head, job
        return info.head, self._fold(info)

    def _fold(self, info: RunInfo) -> Job | None:
        run, lost = RunState(), 0
        try:
            for record in self._store.records(info, upto=info.head):
                run.evolve(record)
                match event := record.event:
                    case RunQueued() | RunResumed():
                        lost = lost + 1 if isinstance(event, RunResumed) else 0
                    case StepFinished():
                        lost = 1
                    case ToolFinished() | CommandFinished() if event.status in WENT_WELL:
                        lost = 1
        except Damaged:
            # The worker that takes it says what is wrong, and takes it out of the queue.
            is_ours = summary_of(self._store, info)["status"] in (*LIVE, "crashed")
            return Job(info.uid) if is_ours else None
        if run.queued is None or run.status not in (*LIVE, "waiting"):
            return None
        due = run.due_at
        return Job(
            info.uid,
            info.created,
            "" if run.queued.branch_from or not info.workspace.startswith("/") else info.workspace,
            run.queued,
            None if due is None else datetime.fromisoformat(due) if due else LONG_AGO,
            run.status in LIVE,
            run.status == "running" or run.wakes_at is not None,
            lost if run.status == "running" else 0,
        )


def in_turn(jobs: Iterable[Job], held: Collection[str], now: datetime) -> list[Job]:
    """Those that may start, in order, if there are slots. `held` are the runs that have a writer.

    Two runs in one folder would take each other's changes for their own, so they go one at a time.
    """

    def place(job: Job) -> tuple[object, ...]:
        keeps_folder = job.uid in held or (job.begun and job.live)
        return job.uid not in held, not keeps_folder, -job.queued.priority, job.created

    ready, taken = [], set[str]()
    for job in sorted(jobs, key=place):
        is_due = job.uid not in held and job.due is not None and job.due <= now
        if is_due and (job.queued.detached or job.folder not in taken):
            ready.append(job)
        if job.folder and (is_due or job.live):
            taken.add(job.folder)
    return ready
