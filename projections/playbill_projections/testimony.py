"""What a log can say of a tree: the checks and the files that they saw, the models, who agreed.

A check in the run speaks only of the files as the log has them at its end, and only if nothing
changed them once it had started. A check of a landing speaks of the commit that was to land.
"""

import posixpath
from collections import Counter
from collections.abc import Callable, Iterator

from attrs import Factory, evolve

from playbill_events.agent import ModelReplied
from playbill_events.base import Record
from playbill_events.classes import define, frozen
from playbill_events.commits import CommitsRecorded
from playbill_events.files import FilesBased, FilesChanged, FilesNoted
from playbill_events.forge import ForgeCalled
from playbill_events.landing import LandingChecked, LandingFinished, LandingStarted
from playbill_events.program import CommandFinished, CommandStarted, StepIsolated
from playbill_events.run import RunResumed
from playbill_events.tools import PermissionDecided
from playbill_projections.checks import Check
from playbill_projections.exports.decisions import Decision, Decisions
from playbill_projections.file_tree import FileTree
from playbill_projections.landing import check_passed
from playbill_projections.run_state import RunState
from playbill_projections.text import some_names

FOREIGN = "it came in a bundle that another key signed"


@frozen
class Trial:
    """One run of a check."""

    command: str
    dir: str
    seq: int
    time: str
    passed: bool
    landing: int = 0
    """The `landing.started` that it belongs to, if it ran in a landing's clone."""
    commit: str = ""
    """That landing's; or else what the files outside a workspace in a subfolder were at."""
    doubt: str = ""
    """Why it does not count, as the end of a sentence that starts with "because"."""


@define
class Testimony:
    """The fold that an attestation is made from."""

    run: RunState = Factory(RunState)
    files: FileTree = Factory(FileTree)
    models: dict[str, None] = Factory(dict)
    approvals: list[Decision] = Factory(list)
    """What people approved or answered."""
    allowed: Counter[str] = Factory(Counter)
    """How many calls were allowed with nobody asked, by what allowed them."""
    tip: str = ""
    """The last commit that the run made, unless files have changed since."""
    landed: str = ""
    """The commit that landed the run, unless the run has changed files since."""
    folder: str = ""
    """The checkout of its last landing."""
    imported: int = 0
    """The last event that some writer of the run took from a bundle."""
    _decisions: Decisions = Factory(Decisions)
    _copies: set[str] = Factory(set)
    _running: dict[str, tuple[int, str]] = Factory(dict)
    _ended: dict[int, tuple[int, Trial]] = Factory(dict)
    """By the event that ended a check in the run: the one that began it."""
    _landing: tuple[int, str] = (0, "")
    _of_landings: list[Trial] = Factory(list)
    _worked: int = 0
    _touched: int = 0
    _blind: bool = False

    def evolve(self, record: Record) -> None:
        self.run.evolve(record)
        self.files.evolve(record)
        self._decide(record)
        match event := record.event:
            case ModelReplied() if event.message.origin:
                self.models[event.message.origin] = None
            case FilesChanged(cause="outside") | FilesBased():
                self._touched, self.tip = record.seq, ""
            case FilesChanged():
                self._worked, self.tip, self.landed = record.seq, "", ""
            case FilesNoted(gaps):
                self._blind |= any(gap.kind in ("stopped", "unnamed") for gap in gaps)
            case CommitsRecorded():
                self.tip = event.tip
            case RunResumed(imported=True):
                self.imported = record.seq - 1
            case StepIsolated(folder) if folder:
                self._copies.add(f"{folder}/")
            case CommandStarted(purpose="check"):
                self._running[record.actor] = record.seq, self._misplaced(event)
            case CommandFinished() if began := self._running.pop(record.actor, None):
                trial = Trial("", "", record.seq, record.time, False, 0, event.around, began[1])
                self._ended[record.seq] = began[0], trial
            case LandingStarted():
                self._landing, self.folder = (record.seq, event.commit), event.folder
            case ForgeCalled("pull_request", {"commit": str(commit)}):
                self._landing = record.seq, commit
            case LandingChecked(purpose="check"):
                doubt = self._misplaced(CommandStarted(event.command, dir=event.dir))
                if event.altered:
                    doubt = f"a command changed {some_names(event.altered)} in the clone"
                ran = event.command, event.dir, record.seq, record.time, check_passed(event)
                self._of_landings.append(Trial(*ran, *self._landing, doubt))
            case LandingFinished(found=False):
                self.landed = event.commit

    def _decide(self, record: Record) -> None:
        decision = self._decisions.evolve(record)
        if decision and decision.outcome in ("approved", "answered"):
            if isinstance(record.event, PermissionDecided):
                self.allowed[decision.by] += 1
            else:
                self.approvals.append(decision)

    def _misplaced(self, started: CommandStarted) -> str:
        workspace = self.run.settings.workspace
        folder = posixpath.normpath(posixpath.join(workspace, started.dir))
        if f"{folder}/".startswith(tuple(self._copies)):
            return "it ran in a copy of the workspace"
        if not f"{folder}/".startswith(f"{workspace.rstrip('/')}/"):
            return "it ran outside the workspace"
        words = " ".join([started.command, *started.env.values()]).replace(workspace, "")
        elsewhere = any(folder in words for folder in self.run.parent_folders)
        return "it names the folder of the run that this one was forked from" if elsewhere else ""

    def trials(
        self, foreign: int, has_tree: Callable[[str], bool], unlike: Callable[[str], str]
    ) -> list[Trial]:
        """The latest word of each check on one tree. Events up to `foreign` are a stranger's.

        `has_tree` says whether a commit has that tree. `unlike` takes a trial's `commit`, and says
        why the log's files are not that tree, if they are not.
        """
        found = [trial for trial in self._of_landings if has_tree(trial.commit)]
        found += self._in_run(unlike)
        found = [evolve(t, doubt=FOREIGN) if t.seq <= foreign else t for t in found]

        def gives_way(one: Trial, other: Trial) -> bool:
            alike = (one.command, one.dir) == (other.command, other.dir)
            newer = (not other.doubt, other.seq) > (not one.doubt, one.seq)
            return alike and newer and one.landing != other.landing

        kept = (one for one in found if not any(gives_way(one, other) for other in found))
        return sorted(kept, key=lambda trial: trial.seq)

    def _in_run(self, unlike: Callable[[str], str]) -> Iterator[Trial]:
        for check in self.run.checks.all():
            began, trial = self._ended[check.seq]
            doubt = trial.doubt or self._stale(check, began) or unlike(trial.commit)
            yield evolve(
                trial, command=check.command, dir=check.dir, passed=check.passed, doubt=doubt
            )

    def _stale(self, check: Check, began: int) -> str:
        if self._blind:
            return "the log lacks some changes to files"
        # What others did before a check is found, and logged, just after its intent.
        if max(self._worked, self._touched) > check.seq or not check.current:
            return "files changed after it"
        return "files changed while it ran" if self._worked > began else ""
