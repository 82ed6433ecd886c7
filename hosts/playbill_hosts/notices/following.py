"""Sends the notices of a run that this process holds, beside the run and never in its way."""

import logging
import time
from collections.abc import Sequence

import trio

from playbill_actors.runs.holding import HeldRun, surroundings
from playbill_actors.runs.options import ProgramInput
from playbill_actors.secrets.known import Secrets
from playbill_events.base import HOST
from playbill_events.run import RunNoted
from playbill_events.store.opening import open_store
from playbill_hosts.notices import ledger
from playbill_hosts.notices.urls import check_urls, urls_of, with_urls

TICK = 0.5
RETRY = 60.0
"""Seconds between tries at a notice that a running run could not send."""

FAREWELL = 15.0
"""Seconds for which a run that has stopped waits for others who are sending the same notice."""


async def vet_urls(options: ProgramInput, secrets: Secrets, *, check: bool) -> None:
    """Before a run opens: keep its URLs out of the log, and refuse one that cannot work."""
    if urls := urls_of(options):
        secrets.learn(with_urls({}, urls))
        secrets.withheld.update(urls)
        if check:
            await trio.to_thread.run_sync(check_urls, urls, *surroundings(options))


class Notifier:
    """Does nothing for a run that has no URL. Call `begin`, then `follow`, then `finish`."""

    def __init__(self, held_run: HeldRun) -> None:
        self._held, self._journal = held_run, held_run.journal
        self._urls = [*urls_of(held_run.options, held_run.folds.run.settings)]
        self._environ = with_urls(held_run.environ, self._urls)
        held_run.secrets.learn(with_urls({}, self._urls))
        self.following = trio.CancelScope()

    async def begin(self) -> None:
        journal = self._journal
        is_resumed = 1 < self._held.first_seq <= journal.run.seq
        store, uid = journal.store, journal.info.uid
        if self._urls:
            await trio.to_thread.run_sync(ledger.expect, store, [uid], self._urls)
        elif is_resumed and await trio.to_thread.run_sync(ledger.forget, store, uid):
            journal.append(HOST, RunNoted(ledger.NO_URL, "warning"))

    async def follow(self) -> None:
        """Tell of requests and outages while the run is live, until `following` is cancelled."""
        if self._urls:
            with self.following:
                await self._keep_telling()

    async def _keep_telling(self) -> None:
        from playbill_hosts.notices.due import grace

        journal, run = self._journal, self._journal.run
        ripens: dict[str, float] = {}
        said: set[str] = set()
        while True:
            await trio.sleep(TICK)
            now, topics = trio.current_time(), [*run.pending]
            topics += [wait.until for wait in run.waits.models.values()]
            ripens = {topic: ripens.get(topic, now + grace(run)) for topic in topics}
            if not (ripe := [topic for topic in topics if ripens[topic] <= now]):
                continue
            problems, again = await self._send(leftovers=False)
            wait = RETRY if problems else 0.0 if again else float("inf")
            ripens |= dict.fromkeys(ripe, trio.current_time() + wait)
            # Nothing may follow the run's last event.
            if run.status == "running" and not journal.closed:
                journal.append(HOST, *(RunNoted(p, "warning") for p in problems if p not in said))
                said.update(problems)

    async def finish(self) -> None:
        """Once the run has stopped and its lease is free. A worker does this for itself."""
        deadline, again = time.monotonic() + FAREWELL, bool(self._urls)
        while again and time.monotonic() < deadline:
            problems, again = await self._send(leftovers=True)
            for problem in problems:
                logging.getLogger("playbill").warning("%s", problem)
            if again := again and not problems:
                await trio.sleep(TICK)

    async def _send(self, *, leftovers: bool) -> tuple[Sequence[str], bool]:
        """What went wrong, and whether anything of this run is still to be sent."""
        home, uid = self._held.home, self._journal.info.uid

        def send() -> tuple[Sequence[str], bool]:
            from playbill_hosts.notices.sending import left_unsent, problem_of, send_due

            try:
                # Its own hold on the store, for the thread may outlive the run.
                with open_store(home.store) as store:
                    others = left_unsent(store, self._urls, queued=False) if leftovers else []
                    uids = [*dict.fromkeys([*(info.uid for info in others), uid])]
                    report = send_due(store, home, uids, self._environ)
            except Exception as error:
                return [problem_of(error)], True
            return report.problems, uid in report.unfinished

        # A queue of its own, so that a slow service takes no thread from the runs' commits.
        alone = trio.CapacityLimiter(1)
        return await trio.to_thread.run_sync(send, abandon_on_cancel=True, limiter=alone)
