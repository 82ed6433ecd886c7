"""`land --fix`: hands what cannot land back to its agent, waits, and lands it then."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import trio
from attrs import Factory

from playbill_actors.config.home import Home
from playbill_actors.runs.listing import LIVE, is_a_workers, summary_of
from playbill_actors.runs.options import ProgramInput
from playbill_actors.runs.own_folder import OWN_FILES
from playbill_events.classes import define
from playbill_events.errors import PlaybillError
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.api.abort import AbortSignal
from playbill_hosts.api.running import run_program_sync
from playbill_hosts.background.handover import wake_worker
from playbill_hosts.fleet.access import open_queue
from playbill_hosts.fleet.progress import summaries
from playbill_hosts.fleet.status import survey
from playbill_hosts.fleet.submitting import resubmit
from playbill_hosts.landing.checkout import Checkout
from playbill_hosts.landing.handing_back import hand_back
from playbill_hosts.landing.lander import land
from playbill_hosts.landing.places import repository_for
from playbill_hosts.landing.readiness import is_handed_back, why_not
from playbill_hosts.landing.results import Result
from playbill_hosts.landing.stopped import hold_stopped, result_for
from playbill_projections.text import some_names

ROUNDS = 3
"""How often a run is handed back, if each time another has landed in its way."""


def land_and_fix(
    store: Store,
    home: Home,
    runs: Sequence[RunInfo],
    folder: Path | None = None,
    *,
    named: bool = True,
    say: Callable[[str], object] = lambda text: None,
    signal: AbortSignal | None = None,
) -> Iterator[Result]:
    """As `land`, with one result for each run: the last. It blocks while agents work."""
    fixer = _Fixer(store, home, folder, say, signal or AbortSignal(), {r.id: r for r in runs})
    for result in land(store, home, runs, folder, named=named, say=say, signal=signal):
        if result.is_fixable:
            fixer.stuck.append(result)
        else:
            yield result
    while fixer.stuck and not fixer.signal.aborted:
        yield from fixer.round()
    yield from fixer.stuck


@define
class _Fixer:
    store: Store
    home: Home
    folder: Path | None
    say: Callable[[str], object]
    signal: AbortSignal
    runs: dict[str, RunInfo]
    stuck: list[Result] = Factory(list)
    _tries: Counter[str] = Factory(Counter)

    def round(self) -> Iterator[Result]:
        going: list[RunInfo] = []
        told: set[str] = set()
        for refused in self._take_round():
            info = self.runs[refused.run]
            self._tries[info.id] += 1
            try:
                if trio.run(self._hand_back, info):
                    self.say(f"{info.id}: {refused.message} Handed back to its agent.")
                    self._go_on(info)
                    told.add(info.id)
                going.append(info)
            except (PlaybillError, OSError) as error:
                yield result_for(info, self.home, "refused", refused.message, str(error))
        self._wait_for(going)
        moved = False
        for result in land(
            self.store, self.home, going, self.folder, say=self.say, signal=self.signal
        ):
            overtaken = moved or result.run not in told
            if result.is_fixable and overtaken and self._tries[result.run] < ROUNDS:
                self.stuck.append(result)
            else:
                yield result
            moved |= result.outcome == "landed"

    def _take_round(self) -> list[Result]:
        """Queued runs go together, but no two that conflict in one file: they would do so again."""
        taken: list[Result] = []
        paths: set[str] = set()
        for result in self.stuck:
            together = all(self._is_queued(self.runs[each.run]) for each in (*taken[:1], result))
            if not taken or (together and paths.isdisjoint(result.paths)):
                taken.append(result)
                paths.update(result.paths)
        self.stuck = [result for result in self.stuck if result not in taken]
        return taken

    def _is_queued(self, info: RunInfo) -> bool:
        return is_a_workers(info, summary_of(self.store, info))

    async def _hand_back(self, info: RunInfo) -> bool:
        checkout = Checkout.of(repository_for(info, self.folder, self.home))
        async with hold_stopped(self.store, info, self.home) as held:
            may = is_handed_back(held.run) or not why_not(held.run)
            return may and await hand_back(held, checkout, self.home)

    def _go_on(self, info: RunInfo) -> None:
        if self._is_queued(info):
            options = ProgramInput(allow=[OWN_FILES])
            with open_queue(self.home) as queue:
                resubmit(queue, self.home, info, options)
        else:
            options = ProgramInput(resume=info.id, allow=[OWN_FILES], home=self.home)
            run_program_sync(None, options, signal=self.signal)

    def _wait_for(self, going: list[RunInfo]) -> None:
        said, uids = "", [info.uid for info in going if self._is_queued(info)]
        while not self.signal.aborted:
            # A run whose worker has died is taken over.
            runs, unfinished = summaries(self.store, uids), (*LIVE, "crashed")
            if not (busy := [run["id"] for run in runs if run["status"] in unfinished]):
                return
            words = f"Waiting for {some_names(busy)}."
            idle = all(run["status"] != "running" for run in runs)
            if idle and not survey(self.store).workers:
                if self.home.is_local:
                    wake_worker(self.home, uids)
                else:
                    words += " No worker is up: `playbill worker` starts one."
            if said != words:
                self.say(self.home.worded(said := words))
            time.sleep(0.2)
