"""`land --pr`: offers stopped runs as pull requests. The checkout and the worktrees stay."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import trio
from attrs import evolve

from playbill_actors.attesting.making import attest
from playbill_actors.config.home import Home
from playbill_actors.forge.actions import perform_logged
from playbill_actors.forge.errand import Sender
from playbill_actors.forge.proposing import commit_work
from playbill_actors.processes.commands import end_orphans
from playbill_actors.workspace.commits import put_commits
from playbill_actors.workspace.git import (
    Repository,
    ask_git,
    git,
    is_ancestor,
    output_line,
    stand_in_committer,
)
from playbill_events.classes import frozen
from playbill_events.errors import PlaybillError, RunHeld
from playbill_events.evidence import StoredHistory
from playbill_events.forge import ForgeCalled
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.api.abort import AbortSignal
from playbill_hosts.landing import work as works
from playbill_hosts.landing.checking import CheckingClone, announced_commands
from playbill_hosts.landing.places import alone_in, repository_for
from playbill_hosts.landing.readiness import is_handed_back, unfinished
from playbill_hosts.landing.results import Outcome, Result
from playbill_hosts.landing.stopped import (
    StoppedRun,
    as_of_now,
    hold_stopped,
    not_yet_mended,
    result_for,
)
from playbill_hosts.landing.trees import differing, merge
from playbill_projections.commit_message import commit_message
from playbill_projections.run_state import BRANCHES
from playbill_projections.text import some_names

_SAID = {"opened": "Opened {}", "updated": "Updated {}", "unchanged": "Nothing is new for {}"}


def propose(
    store: Store,
    home: Home,
    runs: Sequence[RunInfo],
    folder: Path | None = None,
    *,
    named: bool = True,
    say: Callable[[str], object] = lambda text: None,
    signal: AbortSignal | None = None,
) -> Iterator[Result]:
    """As `land`, but a run that has failed is taken too, as a draft. It blocks."""
    for info in runs:
        if signal and signal.aborted:
            return
        info = as_of_now(store, info)
        otherwise: Outcome = "refused" if named else "skipped"
        if (status := info.summary["status"]) not in ("success", "failed"):
            yield result_for(info, home, otherwise, unfinished(info.id, status))
            continue
        repository = repository_for(info, folder, home)
        try:
            yield trio.run(_propose, store, info, repository, home, otherwise, say)
        except RunHeld as error:
            yield result_for(info, home, "held" if named else "skipped", str(error))
        except (PlaybillError, OSError) as error:
            yield result_for(info, home, "refused", str(error))


async def _propose(
    store: Store,
    info: RunInfo,
    repository: Repository,
    home: Home,
    otherwise: Outcome,
    say: Callable[[str], object],
) -> Result:
    async with hold_stopped(store, info, home) as held:
        run = held.run
        if run.status not in ("success", "failed"):
            return result_for(info, home, otherwise, unfinished(run.id, run.status))
        if run.landing.state in ("landed", "discarded"):
            return result_for(info, home, otherwise, f"It was {run.landing.state} already.")
        if is_handed_back(run):
            return not_yet_mended(run, info, home)
        return await _Proposal(held, repository, home, say).make(info)


@frozen
class _Proposal:
    held: StoppedRun
    repository: Repository
    home: Home
    say: Callable[[str], object]

    async def make(self, info: RunInfo) -> Result:
        held, run, notes = self.held, self.held.run, list[str]()
        if run.forge.unsettled:
            await end_orphans(run.uid)
        sender = Sender(held.journal, held.secrets, self.home, {**os.environ}, self.repository.top)
        if worktree := held.worktree:
            sender = evolve(sender, folder=worktree.repository.top)
        if worktree and worktree.exists:
            commit = await commit_work(evolve(sender, folder=Path(info.workspace)), notes.append)
        else:
            commit = (worktree and worktree.branch_tip()) or self._from_log() or ""
        start = works.start_of(run, held.history)
        if not commit or not (run.forge.pull or self._differs(sender.folder, start, commit)):
            said = "It changed nothing, so there is no pull request to open."
            return result_for(info, self.home, "unchanged", said, *notes)
        called = ForgeCalled("pull_request", {"commit": commit, "draft": run.status != "success"})
        check = partial(self._check, sender.folder, commit)
        replied = await perform_logged(sender, called, self.say, first=check)
        if replied.status != "returned":
            return result_for(info, self.home, "refused", replied.error, *notes, obstacle="error")
        value = replied.value
        said = _SAID[value["outcome"]].format(value["url"]) + ", as a draft" * value["draft"]
        outcome: Outcome = "already" if value["outcome"] == "unchanged" else "proposed"
        result = result_for(
            info, self.home, outcome, said, *notes, *value["warnings"], commit=commit
        )
        return evolve(result, pull_request=value["url"])

    def _differs(self, top: Path, start: str, commit: str) -> bool:
        return not self.repository.has(start) or bool(differing(top, start, commit))

    def _from_log(self) -> str | None:
        """For a run with no worktree here: its own commits, or one made of its changes."""
        held, top, journal = self.held, self.repository.top, self.held.journal
        ref = f"refs/heads/{BRANCHES}{held.run.id}"
        local = ask_git(top, "rev-parse", "--verify", "--quiet", ref)
        if held.has_logged_commits and (tip := put_commits(journal.store, journal.info, top)):
            if local is None:
                git(top, "update-ref", ref, tip, "")
            return (local or tip) if is_ancestor(top, tip, ref) else tip
        if (work := works.in_log(self.repository, held.history, 0, journal.store.blob)) is None:
            return None
        base = held.history.changes.base
        assert base and base.revision
        if not (merged := merge(top, work.base, base.revision, work.tip)).clean:
            raise PlaybillError(
                f"Its changes build on uncommitted ones, in {some_names(merged.conflicts)}. "
                "Commit both, and open the pull request yourself."
            )
        if local and ask_git(top, "rev-parse", f"{local}^{{tree}}") == merged.tree:
            return local
        if local and local != held.run.forge.offered:
            # Someone has gone on with the branch, as by merging a base that had moved.
            if held.run.forge.offered and not held.run.forge.changed_since:
                return local
            raise PlaybillError(f"The branch {BRANCHES}{held.run.id} holds other work. Rename it.")
        config = stand_in_committer(top)
        asked = ("commit-tree", "--no-gpg-sign", "-p", local or base.revision, merged.tree)
        made = output_line(git(top, *asked, stdin=commit_message(held.run).encode(), config=config))
        git(top, "update-ref", ref, made, local or "")
        return made

    async def _check(self, folder: Path, commit: str) -> None:
        """Run the checks on the commit, unless the log shows how they went on exactly its files."""
        held, journal = self.held, self.held.journal
        history = StoredHistory(journal.store, journal.store.run(journal.info.uid) or journal.info)
        if not attest(history, self.home, folder, commit).predicate.uncounted:
            return
        commands = announced_commands(held, folder, self.home, self.say)
        repository = held.worktree.repository if held.worktree else self.repository
        with (
            alone_in(repository, self.home, self.say) as place,
            closing(CheckingClone(repository, place, self.home)) as clone,
        ):
            await clone.check(journal, held.secrets, commit, held.prefix, commands)
