"""The landing of one run.

Merge, make the commit, log the intent, check the commit, fast-forward, log the result, tidy up.
Only the fast-forward touches the person's checkout. After a kill, the intent names the commit, so
the branch itself says whether that step was taken.
"""

from collections.abc import Callable
from pathlib import Path

from attrs import Factory

from playbill_actors.attesting.notes import attach_note, is_about, note_on
from playbill_actors.config.home import Home
from playbill_actors.processes.commands import end_orphans
from playbill_actors.runs.names import user_name
from playbill_actors.workspace.git import GitError, is_ancestor
from playbill_events.base import HOST
from playbill_events.classes import define
from playbill_events.errors import PlaybillError
from playbill_events.files import disk_name, logged_name
from playbill_events.landing import LandingFinished, LandingRefused, LandingStarted, Obstacle
from playbill_hosts.landing.checking import CheckingClone, announced_commands
from playbill_hosts.landing.checkout import Checkout
from playbill_hosts.landing.discarding import only_there
from playbill_hosts.landing.results import Outcome, Result
from playbill_hosts.landing.stopped import StoppedRun, result_for
from playbill_hosts.landing.trees import differing, merge, with_markers
from playbill_hosts.landing.work import find_work, last_landing
from playbill_hosts.landing.worktree import Contents
from playbill_projections.commit_message import commit_message
from playbill_projections.landing import SHORT, describe_check, describe_landing
from playbill_projections.text import one_line, some_names

TRIES = 5
"""How often a landing starts again because the branch moved while its checks ran."""


@define
class Attempt:
    """Its steps raise PlaybillError for what is wrong with the run, and log what is in its way."""

    held: StoppedRun
    checkout: Checkout
    clone: CheckingClone
    home: Home
    say: Callable[[str], object]
    _contents: Contents | None = None
    _notes: list[str] = Factory(list)
    _interrupted: bool = False

    async def land(self) -> Result:
        await self._settle()
        await self._attest()
        for _ in range(TRIES):
            if result := await self._try(self.checkout.head()):
                return result
        reason = f"{self.checkout.branch} moved each of {TRIES} times while the checks ran."
        return self._refuse("error", reason)

    async def _settle(self) -> None:
        """Give a result to a landing that was killed."""
        journal, landing = self.held.journal, self.held.run.landing
        refusal, started = landing.refusal, landing.started
        self._interrupted = bool(
            started or (refusal and refusal.obstacle in ("error", "interrupted"))
        )
        if started is None:
            return
        await end_orphans(journal.run.uid)
        places = [
            self.checkout.top,
            *[Path(disk_name(started.folder))] * (not journal.info.imported),
        ]
        if any(is_ancestor(top, started.commit, f"refs/heads/{started.branch}") for top in places):
            journal.append(HOST, LandingFinished(started.commit, started.branch, started.tip))
        else:
            reason = "The landing was stopped before it reached the branch."
            journal.append(HOST, LandingRefused("interrupted", reason))

    async def _try(self, head: str) -> Result | None:
        """None if the branch has moved on from `head`."""
        journal, checkout, top = self.held.journal, self.checkout, self.checkout.top
        self._notes = []
        work = find_work(self.held, checkout, head, self.home)
        self._contents = work.contents if work else None
        if work is None or not differing(top, work.base, work.tip):
            return await self._nothing_new(head)
        self._notes += work.notes
        merged, tip = merge(top, work.base, head, work.tip), work.tip if self._contents else ""
        if not merged.clean:
            where = f" in {some_names(merged.conflicts)}" if merged.conflicts else ""
            reason = f"It conflicts with {checkout.branch}{where}."
            return self._refuse("conflict", reason, *merged.conflicts)
        marked = journal.run.landing.conflicts and with_markers(
            checkout.repository, head, merged.tree
        )
        if marked:
            reason = f"Conflict markers are left in {some_names(marked)}."
            return self._refuse("conflict", reason, *marked)
        if not (touched := differing(top, head, merged.tree)):
            return await self._finish(LandingFinished(head, checkout.branch, tip, found=True))
        if refusal := self._blocked(merged.tree, touched)[0]:
            return refusal
        commit = checkout.commit(merged.tree, head, commit_message(journal.run))
        folder = logged_name(str(top))
        journal.append(
            HOST, LandingStarted(commit, head, checkout.branch, folder, tip, user_name())
        )
        await journal.flush()
        if refusal := await self._check(commit):
            return refusal
        if checkout.head() == head:
            refusal, adopted = self._blocked(merged.tree, touched)
            if refusal:
                return refusal
            try:
                checkout.advance(commit, adopted)
            except GitError as error:
                if checkout.head() == head:
                    return self._refuse("error", str(error))
        if is_ancestor(top, commit, "HEAD"):
            return await self._finish(LandingFinished(commit, checkout.branch, tip))
        moved = f"{checkout.branch} moved while the checks ran."
        journal.append(HOST, LandingRefused("interrupted", moved))
        return None

    async def _nothing_new(self, head: str) -> Result:
        journal = self.held.journal
        if (landed := last_landing(self.held, self.checkout.repository, head)) is None:
            if self._contents and (apart := self._contents.apart):
                self._notes.append(self._only_in_worktree(apart))
                changed = {trail.path for trail in self.held.history.changes.trails()}
                prefix = journal.run.base.prefix if journal.run.base else ""
                if any(logged_name(path).removeprefix(prefix) in changed for path in apart):
                    reason = "Each file that it changed holds a secret or is too large to commit."
                    return self._refuse("error", reason)
            return self._result("unchanged", "It changed nothing, so there is nothing to land.")
        if journal.run.landing.state != "landed":
            journal.append(HOST, landed)
        await journal.flush()
        if not is_ancestor(self.checkout.top, landed.commit, head):
            self._notes.append(f"{self.checkout.branch} does not have that commit now.")
        self._tidy(head)
        said = f"It was landed already, on {landed.branch} as {landed.commit[:SHORT]}."
        return self._result("already", said, commit=landed.commit)

    def _blocked(self, tree: str, touched: dict[str, str]) -> tuple[Result | None, list[str]]:
        """A refusal if files are in the way; else those that an earlier try has written."""
        paths = self.checkout.in_the_way(touched)
        adopted = self.checkout.written_already(tree, paths) if paths and self._interrupted else []
        if paths := [path for path in paths if path not in adopted]:
            reason = (
                f"Your uncommitted changes to {some_names(paths)} are in the way. "
                "Commit, stash or move them, and land again."
            )
            return self._refuse("uncommitted", reason, *paths), []
        return None, adopted

    async def _check(self, commit: str) -> Result | None:
        held = self.held
        commands = announced_commands(held, self.checkout.top, self.home, self.say)
        self._notes += commands.notes
        failed = await self.clone.check(held.journal, held.secrets, commit, held.prefix, commands)
        if failed is None:
            return None
        lines = [line for line in failed.output.splitlines() if line.strip()][-4:]
        self._notes += [f"| {one_line(line, 200)}" for line in lines]
        return self._refuse(failed.purpose, describe_check(failed))

    async def _finish(self, finished: LandingFinished) -> Result:
        self.held.journal.append(HOST, finished)
        await self.held.journal.flush()
        await self._attest()
        if self._contents and (edited := self._contents.uncommitted):
            self._notes.append(f"With the uncommitted edits in its worktree: {some_names(edited)}.")
        self._tidy(finished.commit)
        outcome: Outcome = "already" if finished.found else "landed"
        return self._result(outcome, describe_landing(finished), commit=finished.commit)

    async def _attest(self) -> None:
        """Give the commit that landed its note, unless it has it. A kill may have come between."""
        journal, repository = self.held.journal, self.checkout.repository
        landed, uid = journal.run.landing.finished, journal.run.uid
        if not landed or landed.found or journal.run.landing.state != "landed":
            return
        if journal.run.landing.finished_at <= journal.info.imported:
            return
        if not repository.has(landed.commit):
            return
        if any(is_about(line, uid) for line in note_on(repository, landed.commit)):
            return
        await journal.flush()
        try:
            attach_note(journal.store, journal.info, self.home, repository.top, landed.commit)
        except (PlaybillError, OSError) as error:
            self.say(f"{journal.run.id}: its commit has no attestation; land it again. {error}")

    def _tidy(self, head: str) -> None:
        """Remove the worktree and the branch, unless something would be lost with them."""
        worktree, history, contents = self.held.worktree, self.held.history, self._contents
        if worktree is None:
            return
        try:
            now = worktree.contents(history, self.held.secrets)
            if now and contents is None:
                lost = only_there(worktree, now, history)
            elif now and contents:
                edited = differing(worktree.repository.top, contents.commit, now.commit)
                lost = some_names([*edited, *now.apart, *worktree.ignored_by_hand(history)])
            else:
                lost = ""
            if lost:
                self._notes.append(self._only_in_worktree((lost,)))
                return
            for ref in worktree.keep_commits_by_hand(history, head):
                self._notes.append(f"The commits that were made by hand are kept as {ref}.")
            self._notes += filter(None, [worktree.remove(self.home, contents)])
        except (PlaybillError, OSError) as error:
            self._notes.append(f"Its worktree and branch are kept. {error}")

    def _only_in_worktree(self, paths: tuple[str, ...]) -> str:
        assert self.held.worktree
        return (
            f"Not landed, and so kept in its worktree {self.held.worktree.folder}: "
            f"{some_names(paths)}."
        )

    def _refuse(self, obstacle: Obstacle, reason: str, *paths: str) -> Result:
        refusal = LandingRefused(obstacle, logged_name(reason), tuple(map(logged_name, paths)))
        self.held.journal.append(HOST, refusal)
        info, notes = self.held.journal.info, self._notes
        return result_for(
            info, self.home, "refused", reason, *notes, obstacle=obstacle, paths=refusal.paths
        )

    def _result(self, outcome: Outcome, message: str, commit: str | None = None) -> Result:
        info = self.held.journal.info
        return result_for(info, self.home, outcome, message, *self._notes, commit=commit)
