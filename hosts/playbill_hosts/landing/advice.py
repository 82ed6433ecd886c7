"""What a person can do next with a run, or with a batch."""

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from playbill_actors.runs.listing import LIVE, is_a_workers, summary_of
from playbill_events.base import Json
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.landing.review import FIXABLE, Row, review
from playbill_hosts.landing.table import next_steps
from playbill_hosts.terminal.hints import Hint, hint
from playbill_projections.landing import SHORT

LONG = 20_000
"""Events past which a hint is not worth the time that it takes to read the log."""


def run_hints(store: Store, info: RunInfo) -> Iterator[Hint]:
    """At least one. They work from the current folder."""
    info = store.run(info.uid) or info
    run, name = summary_of(store, info), info.id
    more = ["-m", "TEXT"] * (run["status"] == "success")
    if run["status"] in LIVE and not run["pending"]:
        yield hint("watch", name, does="follows it")
    elif not info.workspace:
        yield hint("resume", name, "-C", "DIR", "--restore", *more, does="goes on, in a clone")
    elif info.head > LONG:
        yield hint("resume", name, *more, does="goes on with it")
    else:
        yield from _by_verdict(review(store, [info])[0], run, is_a_workers(info, run))


def _by_verdict(row: Row, run: dict[str, Json], by_worker: bool) -> Iterator[Hint]:
    name, verdict = row.id, row.verdict
    if verdict in ("ready", "success", "discarded") and row.files:
        yield hint("diff", name, does="shows what it changed")
    if verdict in LIVE:
        yield hint("watch", name, does="follows it")
    elif verdict == "landed" and (commit := run["landing"].get("commit")):
        where = _elsewhere([run])
        yield hint(*where, "show", commit[:SHORT], does="shows its commit", program="git")
    elif verdict == "ready" and run.get("pull_request"):
        yield hint("show", name, does="gives the address of its pull request")
    elif verdict == "ready":
        yield hint("land", name, *_elsewhere([run]), does="puts it on your branch")
    elif verdict == "unchanged" and row.command:
        yield Hint(row.command, "removes its worktree and branch")
    elif run["calls"] and (verdict == "unchanged" or (verdict == "success" and not row.needs)):
        yield hint("resume", name, "-m", "TEXT", does="gives it more to do")
    elif verdict in ("success", "unchanged", "landed", "discarded"):
        yield hint("runs", does="lists the runs")
    elif verdict == "blocked" and run["landing"].get("obstacle") == "error":
        # The refusal has said why, and landing again may never help.
        yield hint("diff", name, does="shows what it changed")
    elif row.command.startswith("land "):
        does = "hands it back to its agent" if verdict in FIXABLE else "tries again"
        yield Hint(_with(row.command, _elsewhere([run])), does)
    else:
        yield Hint(row.command)
        if row.command.startswith("answer ") and not (by_worker or run["status"] in LIVE):
            yield hint("resume", name, does="then goes on")


def batch_hints(rows: Sequence[Row], runs: Sequence[dict[str, Json]], batch: str) -> list[Hint]:
    """Empty if nothing is left to do. `runs` are the summaries."""
    where = _elsewhere(runs)
    return [
        Hint(_with(command, where) if command.startswith("land ") else command, does)
        for command, does in next_steps(rows, batch)
    ]


def _with(command: str, more: list[str]) -> str:
    return f"{command} {shlex.join(more)}".rstrip()


def _elsewhere(runs: Sequence[dict[str, Json]]) -> list[str]:
    """The option that names the checkout which the runs came from, unless we are in it."""
    origins = {run.get("origin") for run in runs}
    origin = origins.pop() if len(origins) == 1 else None
    is_far = origin and Path(origin).is_dir() and not Path.cwd().is_relative_to(origin)
    return ["-C", str(origin)] if is_far else []
