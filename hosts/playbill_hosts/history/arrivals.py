"""Decides whether lines that are new in a commit came from a run, or were only typed alike.

The less there is to show that a run's version reached the commit, the more of it must be there.
"""

from collections.abc import Collection
from typing import Literal, TypeAlias

from playbill_events.classes import frozen
from playbill_hosts.history.committed import Commit, Commits
from playbill_hosts.history.recorded import State, Stroke
from playbill_projections.lineage import has_words

Verdict: TypeAlias = Literal["came", "alike", "no"]


@frozen
class Way:
    """What lies between a run's version of a file and a commit."""

    state: State
    commit: Commit
    here: bool
    """The run wrote this very file, and not one in another folder."""
    straight: bool
    """It did, and no commit before this one has had another version since."""
    commits: Commits | None
    path: str

    def names(self, run: str) -> bool:
        """Whether the commit is the run's own, or says that it holds the run's work."""
        commit, passages = self.commit, self.state.facts.passages
        return not commit.runs.isdisjoint((run, self.state.writing.run)) or any(
            each.what == "committed" and int(each.began) <= commit.authored <= each.time
            for each in passages
            if each.run == run and commit.id
        )

    def verdict(
        self, run: str, written: Collection[Stroke], in_place: Collection[Stroke]
    ) -> Verdict:
        """`written` are the run's lines that no earlier commit had. `in_place` are those, of any
        run, that stand in the commit where they stood in the version.
        """
        if self.names(run):
            return "came"
        worded = [stroke for stroke in written if has_words(stroke.text)] or written
        found = sum(stroke in in_place for stroke in worded)
        if self.straight and (found == len(worded) or not self._went_to_another_branch()):
            return "came"
        landed = self._before("landed", self.commit.committed + 2)
        if self.here or landed:
            if 2 * found + landed <= len(worded):
                return "no"
            several = sum(has_words(stroke.text) for stroke in in_place) > 1
            return "came" if several or landed or self._was_kept() else "alike"
        typed = self.commit.authored + 1
        if found < len(worded) or typed < self.state.time or self._before("discarded", typed):
            return "no"
        return "came" if found > 1 else "alike"

    def _went_to_another_branch(self) -> bool:
        elsewhere = self.commits.on_other_branches(self.path) if self.commits else ()
        return self.state.writing.digest in elsewhere

    def _was_kept(self) -> bool:
        """Whether the version was ever committed or stashed, and so not just thrown away."""
        digest = self.state.writing.digest
        return bool(self.commits and digest.isalnum() and self.commits.objects([digest])[0])

    def _before(self, what: str, time: float) -> bool:
        passages = self.state.facts.passages
        return any(each.what == what and self.state.time <= each.time < time for each in passages)
