"""A run as JSON: its row in the catalogue, and what `show --json` prints."""

from playbill_events.base import Json
from playbill_events.codec import to_data
from playbill_events.messages import Usage
from playbill_projections.checks import check_data
from playbill_projections.landing import landing_data
from playbill_projections.run_state import Pending, RunState


def summarise(run: RunState) -> dict[str, Json]:
    """A run as `runs --json` lists it. It is stored with each commit, so it stays small."""
    return {
        "id": run.id,
        "title": run.title,
        "program": run.program,
        "status": run.status,
        "reason": run.reason,
        "workspace": run.settings.workspace,
        "started_in": run.started_in,
        "user": run.user,
        "origin": run.settings.origin or None,
        "branch": None if run.landing.state in ("landed", "discarded") else run.branch,
        "model": run.settings.binding.model,
        "created": run.created,
        "updated": run.updated,
        "events": run.seq,
        "parent": run.parent,
        "batch": run.queued.batch if run.queued else None,
        "batch_cost": run.queued.batch_cost if run.queued else None,
        "tags": list(run.tags),
        "calls": run.calls,
        "usage": _usage_data(run.usage),
        "usage_by_model": {name: _usage_data(used) for name, used in run.usage_by_model.items()},
        "files_changed": len(run.changes),
        "file_notes": list(run.file_notes),
        "pending": [_pending_data(pending) for pending in run.pending.values()],
        "wakes_at": run.wakes_at,
        "failure": to_data(run.failure),
        "landing": landing_data(run.landing),
        "pull_request": run.forge.pull_url or None,
    }


def describe(run: RunState) -> dict[str, Json]:
    """A run as `show --json` prints it: the summary, and what is too large for one."""
    result = run.result if run.status != "running" else None
    return summarise(run) | {
        "seconds": round(run.seconds, 3),
        "pending": [_pending_data(p) | {"detail": p.request.detail} for p in run.pending.values()],
        "unmet": [to_data(need) for need in run.unmet.all],
        "files": sorted(run.changes),
        "checks": [check_data(check) for check in run.checks.all()],
        "queued_input": [entry.text for entry in run.inputs.values()],
        "outputs": result.outputs if result else {},
        "settings": to_data(run.settings),
    }


def _usage_data(usage: Usage) -> dict[str, Json]:
    data: dict[str, Json] = to_data(usage)
    return data | {"cost": round(usage.cost or 0.0, 8), "priced": usage.cost is not None}


def _pending_data(pending: Pending) -> dict[str, Json]:
    request = pending.request
    return {
        "id": request.id,
        "kind": request.kind,
        "actor": pending.actor,
        "step": request.step or None,
        "questions": [to_data(question) for question in request.questions],
        **({"option": request.option} if request.option else {}),
        **({"policy": request.policy} if request.policy else {}),
    }
