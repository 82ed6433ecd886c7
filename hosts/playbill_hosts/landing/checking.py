"""Runs a run's checks again on a commit, in a scratch clone that one landing after another uses."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import trio
from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.runs.options import ProgramInput
from playbill_actors.runs.scratch import run_in_scratch
from playbill_actors.runs.settings import SettingsResolver
from playbill_actors.runtime.journal import Journal
from playbill_actors.secrets.known import Secrets
from playbill_actors.workspace.git import GitError, Repository, git, git_names
from playbill_actors.workspace.margins import within
from playbill_actors.workspace.scanner import CACHE
from playbill_actors.workspace.stamps import folders_of
from playbill_actors.workspace.worktrees import without_filters
from playbill_events.base import HOST
from playbill_events.classes import frozen
from playbill_events.files import logged_name
from playbill_events.landing import LandingChecked
from playbill_events.program import CommandStarted
from playbill_hosts.landing.stopped import StoppedRun
from playbill_projections.checks import FEEDBACK
from playbill_projections.landing import check_passed
from playbill_projections.run_state import RunState
from playbill_projections.text import count, head_and_tail, one_line, some_names

NAMED = 10
"""How many altered files a check's result names."""


@frozen
class Commands:
    """What is to run on the merged files."""

    setup: str
    checks: tuple[CommandStarted, ...]
    notes: tuple[str, ...]
    """On the checks that are left out."""


def announced_commands(
    held: StoppedRun, top: Path, home: Home, say: Callable[[str], object]
) -> Commands:
    """Those for landing the run in the repository at `top`. `say` is told if there are checks."""
    commands = _commands_of(held.run, held.journal.info.imported, top / held.prefix, home)
    if commands.checks:
        say(f"{held.run.id}: running {count(len(commands.checks), 'check')}")
    return commands


def _commands_of(run: RunState, imported: int, folder: Path, home: Home) -> Commands:
    """Up to event `imported` the log is a stranger's, and the person's settings stand in for it."""
    settings = run.settings
    if run.configured_at <= imported:
        settings = SettingsResolver(ProgramInput(), home, os.environ).fresh(folder)
    checks = run.checks.all()
    wanted = [each.as_command() for each in checks if each.passed and each.seq > imported]
    if settings.until and all(each.command != settings.until for each in wanted):
        wanted.append(CommandStarted(settings.until, "check"))
    wanted = [evolve(each, sandbox=each.sandbox or settings.sandbox) for each in wanted]
    left = [each for each in checks if all(each.command != other.command for other in wanted)]

    def notes() -> Iterator[str]:
        for why, foreign in (("they came in a bundle", True), ("they failed in the run", False)):
            unrun = [f"`{one_line(c.command, 80)}`" for c in left if (c.seq <= imported) == foreign]
            if unrun:
                yield f"These checks were not run, because {why}: {some_names(unrun, 5)}."

    unique = [each for at, each in enumerate(wanted) if each not in wanted[:at]]
    return Commands(settings.setup, tuple(unique), tuple(notes()))


class CheckingClone:
    """Each commit gets its files and what the setup command made, and nothing of earlier checks."""

    def __init__(self, repository: Repository, folder: Path, home: Home) -> None:
        """`folder` is ours alone, and whatever is in it goes."""
        self._repository, self._folder, self._home = repository, folder, home
        self._top: Path | None = None
        self._made_for: object = None
        self._installed: set[str] = set()

    def close(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
        self._top, self._installed = None, set()

    async def check(
        self, journal: Journal, secrets: Secrets, commit: str, prefix: str, commands: Commands
    ) -> LandingChecked | None:
        """Log each command's result, and return the first failure."""
        if not commands.checks:
            return None
        top, reused = await trio.to_thread.run_sync(self._fill, commit, prefix, commands.setup)
        if commands.setup:
            first = CommandStarted(commands.setup, "check", sandbox=commands.checks[0].sandbox)
            done = evolve(await self._run(journal, secrets, top / prefix, first), purpose="setup")
            journal.append(HOST, done)
            if not check_passed(done):
                self.close()
                # It may be a command that works only once in a folder.
                again = self.check(journal, secrets, commit, prefix, commands) if reused else None
                return await again if again else done
            self._installed = set(self._untracked(top))
        for check in commands.checks:
            before = self._altered(top, commit, new=True)
            done = await self._run(journal, secrets, top / prefix, check)
            altered = sorted({*before, *self._altered(top, commit, new=False)})[:NAMED]
            journal.append(HOST, evolve(done, dir=check.dir, altered=tuple(altered)))
            await journal.flush()
            if not check_passed(done):
                return done
        return None

    def _fill(self, commit: str, prefix: str, setup: str) -> tuple[Path, bool]:
        """The top of a clone at the commit, and whether it has been used before."""
        submodules = self._repository.submodules(commit)
        if (top := self._top) and self._made_for == (setup, prefix, submodules):
            with suppress(GitError, OSError):
                git(top, "reset", "--quiet", "--hard", commit)
                for path in set(self._untracked(top)) - self._installed:
                    (shutil.rmtree if path.endswith("/") else os.unlink)(top / path)
                (top / prefix).mkdir(parents=True, exist_ok=True)
                return top, True
        self.close()
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        # A new name, because a check that outlived a killed landing may still write to the old.
        top = Path(tempfile.mkdtemp(dir=self._folder), self._repository.top.name or "files")
        self._repository.clone(commit, top, borrow=True)
        self._repository.fill_submodules(commit, top, {}, borrow=True)
        (top / prefix).mkdir(parents=True, exist_ok=True)
        self._top, self._made_for = top, (setup, prefix, submodules)
        return top, False

    def _untracked(self, top: Path) -> list[str]:
        return git_names(top, "ls-files", "-zo", "--directory")

    def _altered(self, top: Path, commit: str, *, new: bool) -> list[str]:
        """The files that are not as in the commit; with `new`, also those that checks have left."""
        changed = ("diff", "-z", "--name-only", "--no-renames", "--no-ext-diff", commit, "--")
        paths = git_names(top, *changed, config=without_filters(top))
        if new:
            made = git_names(top, "ls-files", "-zo", "--exclude-standard")
            made = [path for path in made if not within(path, self._installed)]
            paths += [path for path in made if not any(map(CACHE.fullmatch, folders_of(path)))]
        return [logged_name(path) for path in paths]

    async def _run(
        self, journal: Journal, secrets: Secrets, root: Path, check: CommandStarted
    ) -> LandingChecked:
        own = journal.run.settings.workspace

        def moved(text: str) -> str:
            """A command that names the run's own folder must not check the files there."""
            return text.replace(own, str(root)) if os.path.isabs(own) else text

        env = {name: moved(value) for name, value in check.env.items()}
        started = evolve(check, command=moved(check.command), dir=moved(check.dir), env=env)
        ended = await run_in_scratch(journal, secrets, self._home, root, started)
        output = head_and_tail(ended.output, FEEDBACK)
        done = LandingChecked(check.command, "check", ended.status, ended.exit_code, output)
        return evolve(
            done, merged=journal.run.forge.unsettled is None or bool(journal.run.landing.started)
        )
