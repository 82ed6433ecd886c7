"""Scores a try: the original's checks, on the try's files, with the original's protected files."""

from contextlib import suppress
from pathlib import Path

import trio

from playbill_actors.config.home import Home
from playbill_actors.runner.protecting import covers
from playbill_actors.runs.listing import fold_run
from playbill_actors.runs.stopped import amend_stopped
from playbill_actors.workspace.disk import read_inside
from playbill_actors.workspace.replacing import NewFile, obstacles, replace_files
from playbill_actors.workspace.survey import Survey
from playbill_events.base import HOST
from playbill_events.errors import RunHeld, UsageError
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_events.trials import TrialPlanned, TrialScored
from playbill_hosts.fleet import clones, workspaces
from playbill_hosts.trying.scratch import scratch
from playbill_projections.answering import BATCH_COST
from playbill_projections.checks import ending_of, has_passed, last_words
from playbill_projections.run_state import RunState
from playbill_projections.scores import Result
from playbill_projections.text import one_line, some_names

LEASE_SECONDS = 10
"""How long to wait for the worker to let go of a try that has stopped."""


def result_of(store: Store, info: RunInfo, home: Home) -> Result:
    """Scores a try that has stopped, logs that, and removes its folder. It blocks."""
    run = fold_run(store, info)
    if (trial := run.trial) is None:
        raise UsageError(f"Run {info.id} is no try of an eval.")
    score, reason = run.score, run.reason
    if score is None and not _is_cut_short(run):
        try:
            score = _score(store, info, run, trial, home)
            _log(store, info, score, home)
        except UsageError as error:
            reason = f"It cannot be scored here. {error}"
        if score and run.status != "waiting":
            clones.remove(Path(run.settings.workspace), home, store, info)
    return Result(
        run.id,
        trial.original,
        trial.original_passed,
        (trial.model, trial.program),
        run.settings.binding.model,
        trial.program or run.program,
        run.status,
        score.passed if score else None,
        score.reason if score else reason,
        run.usage.cost if run.calls else 0.0,
        round(run.seconds, 3),
        len(run.changes),
    )


def _is_cut_short(run: RunState) -> bool:
    """Whether it was stopped, or never began, for a reason that says nothing of the contender."""
    if run.status == "waiting":
        return not run.pending or any(p.request.option == BATCH_COST for p in run.pending.values())
    return not run.has_ended or run.result is None


def _score(
    store: Store, info: RunInfo, run: RunState, trial: TrialPlanned, home: Home
) -> TrialScored:
    if run.status != "success":
        return TrialScored(False, run.failure.message if run.failure else run.reason)
    original = workspaces.original_of(store, trial)
    files = (workspaces.near_original(info, trial), info.head) if run.base else (original, 0)
    with scratch(store, *files, home) as here:
        for each in trial.protected:
            with scratch(store, original, each.seq, home) as theirs:
                if blocked := _put_back(each.patterns, theirs.folder, here.folder):
                    return TrialScored(False, f"It is in the way of {some_names(blocked)}.")
        if failed := here.set_up(run.settings):
            return TrialScored(False, f"The setup command {ending_of(failed)}.{last_words(failed)}")
        for check in trial.checks:
            if not has_passed(finished := here.run(check, run.settings)):
                how = f"`{one_line(check.command, 200)}` {ending_of(finished)}"
                reason = f"The check {how}.{last_words(finished)}"
                return TrialScored(False, " ".join([reason, *here.lacks]))
    return TrialScored(True)


def _put_back(patterns: tuple[str, ...], theirs: Path, ours: Path) -> list[str]:
    """Make the protected files the original's, or else return the paths where that cannot be."""
    wanted, present = (
        [path for path in Survey(folder, None).scanner.scan() if covers(patterns, path)]
        for folder in (theirs, ours)
    )
    files: dict[str, NewFile | None] = dict.fromkeys(present)
    files |= {path: NewFile(*file) for path in wanted if (file := read_inside(theirs, path))}
    if not (blocked := obstacles(ours, files)):
        replace_files(ours, files, rescue=None)
    return blocked


def _log(store: Store, info: RunInfo, score: TrialScored, home: Home) -> None:
    """If the try has gone on meanwhile, the score is of its earlier files, and is not kept."""

    async def append() -> None:
        async with amend_stopped(store, info, home, LEASE_SECONDS) as journal:
            if journal.run.seq == info.head:
                journal.append(HOST, score)

    with suppress(RunHeld):
        trio.run(append)
