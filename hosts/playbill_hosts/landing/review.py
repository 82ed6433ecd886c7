"""A batch as a person reviews it: a row for each task, and what to do next."""

import json
from collections.abc import Sequence
from contextlib import suppress

from attrs import evolve

from playbill_actors.runs.listing import is_a_workers, summary_of
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.codec import from_data, to_data
from playbill_events.errors import UNREADABLE, Damaged, PlaybillError, UsageError, quoted
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.landing.readiness import has_own_folder, is_handed_back
from playbill_projections.answering import BATCH_COST, how_to_answer, how_to_raise
from playbill_projections.changes import Changes
from playbill_projections.run_state import RunState
from playbill_projections.text import count, money, one_line
from playbill_projections.waits import waiting_for

_CACHED_AS = "review/1"
_OBSTACLES = {
    "conflict": "conflict",
    "check": "check failed",
    "setup": "setup failed",
    "uncommitted": "blocked",
    "error": "blocked",
}
FIXABLE = ("conflict", "check failed", "setup failed")
"""The verdicts that `land --fix` hands back to the agent."""
LANDABLE = ("ready", "blocked", *FIXABLE)
"""The verdicts for which landing is worth a try."""
_LOOKS_LIKE = {
    "landed": "success",
    "blocked": "warning",
    **dict.fromkeys(("unchanged", "discarded"), "skipped"),
    **dict.fromkeys(FIXABLE, "failed"),
}


@frozen
class Row:
    """One task. Its text is one line each, and safe for a terminal."""

    id: str
    title: str
    verdict: str
    """`ready`, `unchanged`, `landed`, `discarded`, `blocked`, one of `FIXABLE`, or its status."""
    files: int = 0
    added: int = 0
    removed: int = 0
    checks: str = ""
    """`passed`, `failed`, `stale` if files changed since, or empty if it has none."""
    cost: float | None = None
    """None if its model has no price."""
    needs: str = ""
    """What it waits for, or what went wrong."""
    command: str = ""
    """The arguments of `playbill` that deal with it."""

    @property
    def size(self) -> str:
        return (
            f"{count(self.files, 'file')} +{self.added:,} -{self.removed:,}" if self.files else ""
        )

    @property
    def looks_like(self) -> str:
        """The status whose mark its verdict is shown with."""
        return _LOOKS_LIKE.get(self.verdict, self.verdict)

    @property
    def price(self) -> str:
        return "" if self.cost is None else money(self.cost)


def batch_runs(store: Store, batch: str) -> list[RunInfo]:
    """In the order of their tasks. Raises UsageError if there are none."""
    found = store.batch(batch) if batch and batch.isprintable() else []
    if not found:
        raise UsageError(f"There is no batch {quoted(batch)}. `playbill fleet` lists them.")
    return sorted(found, key=lambda info: info.id)


def review(store: Store, runs: Sequence[RunInfo]) -> list[Row]:
    """It blocks. A log is read only if it has grown since its row was last made."""
    rows = []
    for info in runs:
        row = _row(store, info, summary := summary_of(store, info))
        rows.append(_crashed(row, info, summary) if summary["status"] == "crashed" else row)
    return rows


def _crashed(row: Row, info: RunInfo, summary: dict[str, Json]) -> Row:
    if is_a_workers(info, summary):
        return evolve(row, verdict="queued")
    return evolve(row, verdict="crashed", needs="Its process ended.", command=f"resume {row.id}")


def _row(store: Store, info: RunInfo, summary: dict[str, Json]) -> Row:
    with suppress(PlaybillError, *UNREADABLE):
        head, data = json.loads(store.snapshot(info.uid, _CACHED_AS) or b"")
        if head == info.head:
            return from_data(data, Row)
    try:
        row = _read(store, info)
    except Damaged as damage:
        needs = one_line(str(damage), 400)
        return Row(info.id, summary["title"], "failed", needs=needs, command=f"verify {info.id}")
    if row.verdict != "running":
        with suppress(PlaybillError):
            store.set_snapshot(info.uid, _CACHED_AS, json.dumps([info.head, to_data(row)]).encode())
    return row


def _read(store: Store, info: RunInfo) -> Row:
    run, changes = RunState(), Changes()
    for record in store.records(info, upto=info.head):
        run.evolve(record)
        changes.evolve(record)
    stats = changes.patch(store.blob).files
    verdict, needs, command = _standing(run, changed=bool(stats))
    return Row(
        info.id,
        run.title,
        verdict,
        len(stats),
        sum(stat.added for stat in stats),
        sum(stat.removed for stat in stats),
        _checks(run),
        run.usage.cost if run.calls else 0.0,
        one_line(needs, 400),
        one_line(command, 400),
    )


def _checks(run: RunState) -> str:
    checks, refusal = run.checks.all(), run.landing.refusal
    refused = run.landing.state == "refused" and refusal and refusal.obstacle == "check"
    if refused or not all(check.passed for check in checks):
        return "failed"
    fresh = run.landing.state == "landed" or all(check.current for check in checks)
    return "" if not checks else "passed" if fresh else "stale"


def _standing(run: RunState, *, changed: bool) -> tuple[str, str, str]:
    """The verdict, what the run needs, and the command for that."""
    landing, requests = run.landing, [pending.request for pending in run.pending.values()]
    again = f"submit --resume {run.id}" if run.queued else f"resume {run.id}"
    if requests and run.status in ("waiting", "running"):
        request = requests[0]
        asked = request.questions[0].prompt if request.questions else run.reason
        if request.kind == "budget":
            if request.option == BATCH_COST and run.queued:
                again = f"resume --batch {run.queued.batch}"
            return (
                "waiting",
                run.reason or asked,
                f"{again} {how_to_raise(request.option, request.policy)}",
            )
        answer = how_to_answer(run.id, request, requests)
        return "waiting", asked, answer or f"resume {run.id} --answers FILE"
    if run.status in ("queued", "running"):
        return run.status, waiting_for(run.waits), ""
    if landing.state == "discarded" or (landing.state == "landed" and run.status == "success"):
        return landing.state, "", ""
    if run.status != "success":
        return run.status, run.failure.message if run.failure else run.reason, again
    if is_handed_back(run):
        return "waiting", "Its agent has yet to mend it.", f"land {run.id} --fix"
    if run.inputs:
        return "waiting", "It has a message to act on.", again
    if run.trial:
        return "success", "It is a try of an eval, and is never landed.", f"diff {run.id}"
    refusal = landing.refusal if landing.state == "refused" else None
    if refusal and (verdict := _OBSTACLES.get(refusal.obstacle)):
        return verdict, refusal.reason, f"land {run.id}{' --fix' * (verdict in FIXABLE)}"
    if not changed:
        return "unchanged", "It changed nothing.", f"discard {run.id}" if run.branch else ""
    if has_own_folder(run):
        return "ready", "", f"land {run.id}"
    return "success", "", f"diff {run.id}"
