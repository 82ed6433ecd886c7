"""`submit --tasks`: a run for each task, each on a branch of its own."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.programs.language import inputs
from playbill_actors.programs.language.parse import parse
from playbill_actors.runner.kinds.table import KINDS
from playbill_actors.runs.local_secrets import local_secrets
from playbill_actors.runs.own_folder import task_rules
from playbill_actors.workspace.git import GitError, Repository, git_names
from playbill_actors.workspace.worktrees import check_unused, without_filters
from playbill_events.base import Json
from playbill_events.errors import UsageError
from playbill_events.files import logged_name
from playbill_events.run import RunNoted
from playbill_hosts.fleet.plans import Plan
from playbill_hosts.fleet.sources import Remote
from playbill_projections.text import printable, some_names


def task_plans(plan: Plan, tasks: Sequence[str], home: Home) -> list[Plan]:
    """`plan` is that of the first task. Raises UsageError. No worktree is made until a run starts.

    If uncommitted changes will be missing from the worktrees, each plan's last note says so.
    """
    folder = Path(plan.settings.workspace)
    secrets = local_secrets(home, plan.settings.workspace, *[folder] * folder.is_absolute())
    if folder.is_absolute():
        start, notes = _start_in(folder)
    else:
        start, notes = Remote.parse(plan.queued.source).revision or "HEAD", []
    queued = evolve(plan.queued, branch_from=start)
    rules = plan.settings.rules + task_rules(plan.settings.until)
    plan = evolve(
        plan,
        settings=evolve(plan.settings, rules=rules),
        queued=queued,
        notes=(*plan.notes, *secrets.redact_data(notes)),
    )
    program = plan.program
    wanted = parse(program.sources[0], program.overlay, KINDS).inputs["message"]

    def values(number: int, task: str) -> dict[str, Json]:
        try:
            return program.inputs | {"message": secrets.redact_data(inputs.convert(wanted, task))}
        except inputs.InputError as error:
            raise UsageError(f"Task {number} does not suit {program.name}: {error}.") from None

    return [
        evolve(plan, program=evolve(program, inputs=values(number, task)))
        for number, task in enumerate(tasks, 1)
    ]


def check_branches(plan: Plan, ids: Sequence[str], home: Home) -> None:
    """Refuse now the names that would fail each run when it starts."""
    folder = Path(plan.settings.workspace)
    if folder.is_absolute() and (repository := Repository.around(folder)):
        check_unused(repository, ids, home, "--batch")


def _start_in(folder: Path) -> tuple[str, list[RunNoted]]:
    repository = Repository.around(folder)
    if repository is None or (head := repository.head()) is None:
        what = "has no commit yet" if repository else "is not in one"
        raise UsageError(
            f"Each task gets a branch, so --tasks needs a git repository, and {folder} {what}. "
            f"{'Commit' if repository else 'Run `git init` and commit'} the files, or name "
            "another folder with -C."
        )
    if not (paths := _uncommitted(repository.top)):
        return head, []
    text = (
        f"The tasks start from the commit {head[:12]}, so their worktrees will not have the "
        f"uncommitted changes to {some_names(paths, 5)}."
    )
    return head, [RunNoted(text, "warning")]


def _uncommitted(top: Path) -> list[str]:
    listing: list[str] = []
    with suppress(GitError):
        options = ("--porcelain", "-z", "--no-renames", "--ignore-submodules=dirty")
        listing = git_names(top, "status", *options, "-unormal", config=without_filters(top))
    return [printable(logged_name(entry[3:])) for entry in listing]
