"""A run's own folder: the worktree or clone of a task, and what the run may do there unasked."""

import os
from pathlib import Path

from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.config.preferences import read_project
from playbill_actors.workspace.git import is_ancestor
from playbill_events.classes import frozen
from playbill_events.errors import UsageError
from playbill_events.settings import Rules, Settings
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_projections.run_state import RunState

OWN_FILES = "edit_file(./**)"


def task_rules(until: str) -> Rules:
    """A task may edit its files and run its check, exactly as that is written."""
    check = until.strip().replace("*", r"\*")
    return Rules(allow=(OWN_FILES, f"shell({check})") if check else (OWN_FILES,))


@frozen
class Arrival:
    """The folder in which a run goes on."""

    folder: Path
    fresh: bool = False
    """Whether it is new to the run and has only what travels, so that it needs the setup."""
    origin: str = ""
    """The person's folder for which a worktree or a task's clone stands."""
    notes: tuple[str, ...] = ()

    def settle(self, settings: Settings, run: RunState, home: Home) -> Settings:
        """The origin's grants hold in its worktree. A task's hold in no folder of a person's."""
        settings = evolve(settings, origin=self.origin or settings.origin)
        if self.origin and self.folder.is_relative_to(home.worktrees):
            project = read_project(home, Path(self.origin))
            rules, trusted = settings.rules + Rules(project.allow), project.trusted
            trusted = trusted and not settings.foreign
            return evolve(settings, rules=rules, trusted=settings.trusted or trusted)
        if run.queued and run.queued.branch_from and home.data.resolve() not in self.folder.parents:
            allowed = tuple(rule for rule in settings.rules.allow if rule != OWN_FILES)
            return evolve(settings, rules=evolve(settings.rules, allow=allowed))
        return settings


def awaits_worktree(run: RunState, folder: Path, home: Home) -> bool:
    """Whether a resume in `folder` makes a worktree: a task's first, or for a lost one."""
    if run.imported or not run.branch:
        return False
    if run.queued and run.queued.branch_from and not run.setup.has_moved_in:
        return os.path.isdir(folder) and home.clones not in folder.parents
    if str(folder) != run.settings.workspace or not os.path.isdir(run.settings.origin):
        return False
    from playbill_actors.workspace.worktrees import is_made

    return not (is_made(run.id, home) if home.worktrees in folder.parents else folder.exists())


def arrive(store: Store, info: RunInfo, run: RunState, folder: Path, home: Home) -> Arrival:
    """For a resume in a resolved folder, of a run whose settings are not a stranger's."""
    if awaits_worktree(run, folder, home):
        return _in_worktree(store, info, run, Path(run.settings.origin or folder), home)
    if home.clones not in folder.parents or str(folder) == run.settings.workspace:
        return Arrival(folder)
    first = "" if run.setup.has_moved_in else run.settings.workspace
    origin = run.settings.origin or (first if os.path.isabs(first) else "")
    return Arrival(folder, True, origin if run.branch else "")


def _in_worktree(store: Store, info: RunInfo, run: RunState, origin: Path, home: Home) -> Arrival:
    from playbill_actors.workspace.git import Repository, ask_git
    from playbill_actors.workspace.restore import restore_files
    from playbill_actors.workspace.worktrees import make_worktree

    def commit(name: str | None) -> str | None:
        asked = ("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        return ask_git(origin, *asked) if name else None

    again = bool(run.settings.origin)
    start = (run.base and run.base.revision) or (run.queued and run.queued.branch_from) or "HEAD"
    kept = commit(f"refs/heads/{run.branch}") if again else None
    landed = run.landing.finished if run.landing.state == "landed" else None
    if landed and not kept and (own := commit(landed.commit)):
        # Its changes are on the person's branch, so it goes on from there.
        has_it = is_ancestor(origin, own, "HEAD")
        start = "HEAD" if has_it else own
    else:
        landed = None
    repository = Repository.around(origin)
    if not (repository and (found := kept or commit(start))):
        raise UsageError(
            f"Run {run.id} starts from the commit {start}, and {origin} has no repository with it. "
            "If the repository has moved, resume the run with -C."
        )
    folder, notes = make_worktree(repository, run.id, found, home)
    if again:
        notes.append(f"{run.settings.workspace} is not there, so the run has a new worktree.")
    if again and run.base and not landed:
        try:
            notes += restore_files(store, info, info.head, folder, fork=False, home=home)
        except UsageError:
            if not kept:
                raise
            notes.append(
                f"It has the files of {run.branch}, which has moved since the run stopped."
            )
    return Arrival(folder, True, str(origin), tuple(notes))
