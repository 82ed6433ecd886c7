"""A worker's notices. They are sent from one thread, so that none holds a slot or a lease."""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeAlias

from playbill_actors.config.home import Home
from playbill_actors.runs.options import ProgramInput
from playbill_events.errors import PlaybillError
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.notices import ledger
from playbill_hosts.notices.sending import left_unsent, problem_of, send_due
from playbill_hosts.notices.urls import urls_of
from playbill_projections.run_state import RunState

Environ: TypeAlias = Mapping[str, str]

SWEEP = 10.0
"""Seconds between looks for what another process has left unsent."""

FIRST_PAUSE, LONGEST_PAUSE = 1.0, 600.0
"""The pause before another try doubles from the first to the second."""

LINGER = 30.0
"""Seconds for which a worker that has nothing else to do goes on trying."""


class Outbox:
    """`environ_of` gives the environment of the run with a uid, and so its URLs."""

    def __init__(
        self,
        store: Store,
        home: Home,
        environ_of: Callable[[str], Environ],
        say: Callable[[str], None],
    ) -> None:
        self._store, self._home, self._environ_of, self._say = store, home, environ_of, say
        self._changed = threading.Condition()
        self._new: dict[str, Environ] = {}
        self._again: dict[str, Environ] = {}
        self._swept: dict[str, int] = {}
        """Each owed run's last event when it was last looked at."""
        self._said: set[str] = set()
        self._pause, self._retry_at, self._sweep_at = FIRST_PAUSE, 0.0, 0.0
        self._linger = LINGER
        self._leave_at: float | None = None

    def expect(self, info: RunInfo, run: RunState, environ: Environ) -> None:
        """Call it with the run's lease, before logging anything."""
        try:
            urls = urls_of(ProgramInput(home=self._home, environ=environ), run.settings)
        except PlaybillError:
            return  # The run is about to fail of the same settings file.
        ledger.expect(self._store, [info.uid], urls)
        if not urls and ledger.meant_for(self._store, info.uid):
            self._say(f"{info.id}: {ledger.NO_URL}")

    def add(self, uid: str, environ: Environ) -> None:
        """A run has stopped, and its lease is free."""
        with self._changed:
            self._new[uid] = environ
            self._changed.notify()

    @property
    def is_empty(self) -> bool:
        return not (self._new or self._again)

    def hurry(self) -> None:
        """The worker was told to stop, so it will not stay to try again."""
        self._linger = 0.0

    @contextmanager
    def working(self) -> Iterator[None]:
        """When the block ends, what is due is still sent."""
        thread = threading.Thread(target=self._work, name="notices", daemon=True)
        thread.start()
        try:
            yield
        finally:
            with self._changed:
                self._leave_at = time.monotonic() + self._linger
                self._changed.notify()
            thread.join()

    def _work(self) -> None:
        swept_last = False
        while True:
            # A worker may leave just because another process has ended a run.
            leaving = self._leave_at is not None
            if time.monotonic() >= self._sweep_at or (leaving and not swept_last):
                self._sweep()
                swept_last = leaving
            with self._changed:
                tries = bool(self._again) and self._retry_at <= (self._leave_at or self._retry_at)
                if self._leave_at and not swept_last:
                    continue
                if not self._new:
                    if self._leave_at and not tries:
                        return
                    wakes = min(self._sweep_at, self._retry_at if tries else self._sweep_at)
                    self._changed.wait(wakes - time.monotonic())
                runs, self._new = self._new, {}
            if self._again and time.monotonic() >= self._retry_at:
                runs, self._again = self._again | runs, {}
                self._pause = min(2 * self._pause, LONGEST_PAUSE)
            self._send(runs)

    def _sweep(self) -> None:
        self._sweep_at = time.monotonic() + SWEEP
        try:
            own = urls_of(ProgramInput(home=self._home, environ=self._environ_of("")))
            owed = {info.uid: info.head for info in left_unsent(self._store, own, queued=True)}
        except Exception as error:
            self._tell(problem_of(error))
            return
        for uid in owed.keys() - self._again.keys() - self._new.keys():
            if owed[uid] != self._swept.get(uid):
                self.add(uid, self._environ_of(uid))
        self._swept = owed

    def _send(self, runs: dict[str, Environ]) -> None:
        alike = defaultdict(list)
        for uid, environ in runs.items():
            alike[frozenset(environ.items())].append(uid)
        for variables, uids in alike.items():
            report = send_due(self._store, self._home, uids, dict(variables))
            for problem in report.problems:
                self._tell(problem)
            if report.unfinished and not self._again:
                self._pause = self._pause if report.problems else FIRST_PAUSE
                self._retry_at = time.monotonic() + self._pause
            self._again |= {uid: runs[uid] for uid in report.unfinished}
        if runs and not self._again:
            self._pause = FIRST_PAUSE
            self._said.clear()

    def _tell(self, problem: str) -> None:
        if problem not in self._said:
            self._said.add(problem)
            self._say(problem)
