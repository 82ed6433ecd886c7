"""Puts runs on a person's branch, one commit each."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path

import trio

from playbill_actors.config.home import Home
from playbill_actors.workspace.git import Repository
from playbill_events.base import HOST
from playbill_events.classes import frozen
from playbill_events.errors import PlaybillError, RunHeld, StoreError
from playbill_events.landing import LandingRefused
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.api.abort import AbortSignal, until_aborted
from playbill_hosts.landing.attempt import Attempt
from playbill_hosts.landing.checking import CheckingClone
from playbill_hosts.landing.checkout import Checkout
from playbill_hosts.landing.places import alone_in, repository_for
from playbill_hosts.landing.readiness import has_own_folder, is_handed_back, unfinished, why_not
from playbill_hosts.landing.results import Outcome, Result
from playbill_hosts.landing.stopped import as_of_now, hold_stopped, not_yet_mended, result_for


def land(
    store: Store,
    home: Home,
    runs: Sequence[RunInfo],
    folder: Path | None = None,
    *,
    named: bool = True,
    say: Callable[[str], object] = lambda text: None,
    signal: AbortSignal | None = None,
) -> Iterator[Result]:
    """Land runs in order, with a result for each as it is dealt with. It blocks: use a thread.

    They land on the branch that `folder` is on; with none, on that of the checkout which each was
    made from. A run that has not succeeded is refused if it was `named`, and else skipped.
    `say` is told what takes time. Raises UsageError for a checkout that can take no commit.
    """
    lander = _Lander(store, home, named, say, signal or AbortSignal())
    ready: dict[Repository, list[RunInfo]] = {}
    places: dict[object, Repository] = {}
    for info in runs:
        info = as_of_now(store, info)
        if info.summary["status"] != "success":
            yield lander.not_ready(info, unfinished(info.id, info.summary["status"]))
            continue
        if (key := info.workspace and info.summary["origin"]) not in places:
            places[key] = repository_for(info, folder, home)
        ready.setdefault(places[key], []).append(info)
    for repository, infos in ready.items():
        yield from lander.land_in(repository, infos)


@frozen
class _Lander:
    store: Store
    home: Home
    named: bool
    say: Callable[[str], object]
    signal: AbortSignal

    def not_ready(self, info: RunInfo, why: str) -> Result:
        return result_for(info, self.home, "refused" if self.named else "skipped", why)

    def land_in(self, repository: Repository, infos: list[RunInfo]) -> Iterator[Result]:
        with alone_in(repository, self.home, self.say) as folder:
            checkout = Checkout.of(repository)
            with closing(CheckingClone(checkout.repository, folder, self.home)) as clone:
                for info in infos:
                    if self.signal.aborted:
                        return
                    checkout.head()
                    try:
                        yield trio.run(self._land, info, checkout, clone)
                    except RunHeld as error:
                        outcome: Outcome = "held" if self.named else "skipped"
                        yield result_for(info, self.home, outcome, str(error))
                    except StoreError as error:
                        yield result_for(info, self.home, "refused", str(error))

    async def _land(self, info: RunInfo, checkout: Checkout, clone: CheckingClone) -> Result:
        with until_aborted(self.signal):
            async with hold_stopped(self.store, info, self.home) as held:
                if is_handed_back(held.run):
                    return not_yet_mended(held.run, info, self.home)
                if why := why_not(held.run):
                    return self.not_ready(info, why)
                try:
                    return await Attempt(held, checkout, clone, self.home, self.say).land()
                except (PlaybillError, OSError) as error:
                    result = result_for(info, self.home, "refused", str(error), obstacle="error")
                    run = held.run
                    if run.landing.started or (
                        has_own_folder(run) and run.landing.state != "landed"
                    ):
                        held.journal.append(HOST, LandingRefused("error", result.message))
                    return result
        return result_for(info, self.home, "refused", "The landing was stopped.")
