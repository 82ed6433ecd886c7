"""Looks at a workspace for a recorder, and words what it finds as events."""

from collections.abc import Collection
from pathlib import Path

import trio
from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.runtime.journal import Journal
from playbill_actors.secrets.known import Secrets
from playbill_actors.workspace.admission import Admission
from playbill_actors.workspace.commits import CommitRecorder
from playbill_actors.workspace.ledger import FileLedger
from playbill_actors.workspace.margins import Findings, Margins, gap, within
from playbill_actors.workspace.spares import Spares
from playbill_actors.workspace.stamps import Stamp, stamp_of
from playbill_actors.workspace.survey import Difference, Survey
from playbill_events.base import HOST, Event
from playbill_events.files import FilesBased, FilesChanged, FilesNoted, Gap


class Inspection:
    """One process's view of the files. Each difference is found once, so each must be logged."""

    def __init__(
        self, root: Path, journal: Journal, ledger: FileLedger, secrets: Secrets, home: Home
    ) -> None:
        """It blocks."""
        self._journal, self._ledger = journal, ledger
        base = ledger.base
        if base and ledger.merged_onto:
            base = FilesBased(ledger.merged_onto, prefix=base.prefix)
        self.survey = Survey(root, home, base, recording=True, installed=ledger.installed)
        repository = self.survey.committed.repository
        self._commits = repository and CommitRecorder(repository, journal, ledger, secrets)
        self.spares = Spares(home, journal.info.uid)
        self._margins = Margins(self.survey)
        self._admission = Admission(self.survey.root, journal, secrets, self.spares)
        self._admission.take_over(ledger.files)

    async def ensure_baseline(self) -> None:
        """Log one if the run has none, or if this folder's repository lacks its revision."""
        base, survey = self._ledger.base, self.survey
        # What the run changed is then uncommitted, and a further merge needs both of its sides.
        merged = bool(self._ledger.merged_onto)
        if base is None or merged or base.revision != survey.committed.revision:

            def look() -> list[Difference]:
                self._admission.spare_large(found := survey.compare({}, with_old=merged))
                return self._margins.look(found, whole=True, own=False).changed

            changes, _ = self._admission.admit(await trio.to_thread.run_sync(look))
            self._journal.append(HOST, survey.baseline(changes))
            if merged and self._commits:
                self._journal.append(HOST, *await trio.to_thread.run_sync(self._commits.look))

    def include(self, paths: Collection[str]) -> list[str]:
        """Record these files from now on. Returns those that were ignored."""
        scanner = self.survey.scanner
        scanner.keep(paths)
        return [path for path in paths if within(path, scanner.ignored)]

    def changed_unseen(self, ignored: Collection[str]) -> tuple[Gap, ...]:
        """Names those that a running command has changed before the log could hold them."""
        root, stamps = self.survey.root, self.survey.scanner.ignored
        watched = (path for path in ignored if path in stamps and path not in self._ledger.files)
        return gap("changed", (p for p in watched if stamps[p] != stamp_of(str(root / p))))

    def in_log(self, paths: Collection[str]) -> dict[str, Stamp]:
        known = ((path, self.survey.known(path, self._ledger.files)) for path in paths)
        held = (path for path, version in known if version and not version.withheld)
        return {path: stamp for path in held if (stamp := self.survey.last_seen.get(path))}

    def look(self, only: Collection[str] | None, skip: Collection[str], *, own: bool) -> Findings:
        """It blocks. `own` says that the differences are the run's work."""
        found = self.survey.compare(self._ledger.files, only, skip)
        findings = self._margins.look(found, whole=only is None, own=own)
        self._admission.spare_large([*findings.uncovered, *findings.changed])
        if any(not head.path for head in findings.noted.heads):
            self.look_at_head(findings)
        return findings

    def look_at_head(self, findings: Findings) -> None:
        """Add the commits that the log lacks. It blocks."""
        findings.commits = self._commits.look() if self._commits else []

    def log_outside(self, found: list[Difference]) -> None:
        if changes := self._admission.admit(found)[0]:
            self._journal.append(HOST, FilesChanged(changes, "outside"))

    def events(self, findings: Findings, like: FilesChanged, gaps: tuple[Gap, ...]) -> list[Event]:
        """The run's own changes, for the caller to append. What was there before is logged here."""
        self.log_outside(findings.uncovered)
        uncovered = {each.path for each in findings.uncovered}
        for each in findings.changed:
            if each.path in uncovered:
                each.before = self._ledger.files.get(each.path)
        real = [each for each in findings.changed if each.before or each.after]
        changes, unnamed = self._admission.admit(sorted(real, key=lambda each: each.path))
        noted = evolve(findings.noted, gaps=(*findings.noted.gaps, *gap("unnamed", unnamed), *gaps))
        events: list[Event] = [evolve(like, changes=changes)] if changes else []
        events += [] if noted == FilesNoted() else [evolve(noted, unsure=like.unsure)]
        return [*events, *findings.commits]
