"""Finds the change after which a command's verdict on a run's files is another."""

import os
from bisect import bisect_left
from collections.abc import Callable
from pathlib import Path

from attrs import Factory, evolve

from playbill_actors.config.home import Home
from playbill_actors.runs.options import ProgramInput
from playbill_actors.runs.settings import SettingsResolver
from playbill_events.classes import define, frozen
from playbill_events.program import CommandFinished, CommandStarted
from playbill_events.settings import Settings
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.trying.scratch import scratch
from playbill_projections.checks import ending_of, has_passed
from playbill_projections.run_state import RunState
from playbill_projections.suspects import Suspect


@frozen
class Probe:
    """The command on the files as of one event. If the setup fails there, so does the command."""

    seq: int
    """0 for the files with which the run began."""
    finished: CommandFinished
    set_up: bool = True

    @property
    def passed(self) -> bool:
        return has_passed(self.finished)

    @property
    def verdict(self) -> str:
        who = "it" if self.set_up else "the setup command"
        return "passes" if self.passed else f"fails ({who} {ending_of(self.finished)})"


@frozen
class Bisection:
    """With no culprit, the probes are those of the first and the last files."""

    culprit: Suspect | None
    before: Probe
    after: Probe


def settings_for(run: RunState, info: RunInfo, setup: str | None, home: Home) -> Settings:
    """The run's own, unless they came in a bundle: then the person's, as for a resume."""
    settings = run.settings
    if run.configured_at <= info.imported:
        local = SettingsResolver(ProgramInput(), home, os.environ).fresh(Path.cwd())
        settings = evolve(local, sandbox=local.sandbox or settings.sandbox)
    return settings if setup is None else evolve(settings, setup=setup.strip())


@define
class Bisector:
    store: Store
    info: RunInfo
    home: Home
    settings: Settings
    command: CommandStarted
    tell: Callable[[Probe], object]
    probes: dict[int, Probe] = Factory(dict)
    lacks: dict[str, None] = Factory(dict)

    def search(self, suspects: list[Suspect]) -> Bisection:
        """It blocks. For n suspects, the command runs at most 2 + ceil(log2(n)) times."""
        seqs = [0, *(each.seq for each in suspects)]
        first, last = self._probe(0), self._probe(seqs[-1])
        if first.passed == last.passed:
            return Bisection(None, first, last)
        at = bisect_left(
            seqs, True, 1, len(suspects), key=lambda seq: self._probe(seq).passed == last.passed
        )
        return Bisection(suspects[at - 1], self.probes[seqs[at - 1]], self.probes[seqs[at]])

    def _probe(self, seq: int) -> Probe:
        settings = self.settings
        with scratch(self.store, self.info, seq, self.home) as here:
            self.lacks |= dict.fromkeys(here.lacks)
            failed = here.set_up(settings)
            probe = Probe(seq, failed or here.run(self.command, settings), set_up=not failed)
        self.probes[seq] = probe
        self.tell(probe)
        return probe
