"""Leases on PostgreSQL: a row that its holder renews, backed by a lock on its connection.

The lock goes when the process dies, so the lease ends at once. A paused process keeps its
lock, which is on a number of its own and so blocks nobody, and stops renewing, so the lease
runs out. A restart of the server drops every lock; holders then get one term to come back.
All times are the server's.
"""

import os
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from playbill_events.errors import StoreError
from playbill_events.store.base import Lease
from playbill_events.store.postgres_connection import Address, Connection, LastingConnection, fetch

TERM_SECONDS = 8
RENEW_SECONDS = 1.5

TABLE = (
    "leases (uid TEXT PRIMARY KEY, token TEXT NOT NULL, holder BIGINT NOT NULL,"
    " renewed TIMESTAMPTZ NOT NULL)"
)
LIVE = (
    f"(greatest(renewed, pg_postmaster_start_time()) > now() - interval '{TERM_SECONDS}s' AND"
    " (renewed < pg_postmaster_start_time() OR holder = 0"
    " OR NOT pg_try_advisory_xact_lock_shared(holder)))"
)
"""True of a row of `leases` that is in force, when asked on any connection but its holder's."""

_REPRIEVE = (
    "UPDATE leases SET renewed = now(), holder = 0 WHERE renewed < pg_postmaster_start_time()"
    " AND pg_postmaster_start_time() > now() - interval '2 minutes'"
)
"""Crash recovery can outlast a term, so the first to connect after it starts the term anew."""


class Leases:
    """The leases of one process."""

    def __init__(self, address: Address) -> None:
        self._line = LastingConnection(address, self._announce)
        self._tokens: dict[str, str] = {}
        self._holder = 0
        self._closed = threading.Event()
        self._started = threading.Lock()

    def acquire(self, uid: str) -> Lease | None:
        token = os.urandom(8).hex()
        if self._tokens.setdefault(uid, token) != token:
            return None
        taken = False
        try:
            taken = self._line.use(partial(self._take, uid, token))
        finally:
            if not taken:
                del self._tokens[uid]
        if taken and self._started.acquire(blocking=False):
            threading.Thread(target=self._keep_renewing, name="leases", daemon=True).start()
        return Lease(partial(self._release, uid, token)) if taken else None

    def tokens(self, uids: Iterable[str]) -> dict[str, str]:
        """The tokens of those runs that this process believes it holds."""
        return {uid: token for uid in uids if (token := self._tokens.get(uid))}

    def _take(self, uid: str, token: str, connection: Connection) -> bool:
        # Deleting waits for the old holder's commit, if one is under way; updating would not.
        fetch(connection, f"DELETE FROM leases WHERE uid = ? AND NOT {LIVE}", uid)
        claim = "INSERT INTO leases VALUES (?,?,?,now()) ON CONFLICT DO NOTHING"
        fetch(connection, claim, uid, token, self._holder)
        return fetch(connection, "SELECT token FROM leases WHERE uid = ?", uid) == [(token,)]

    def _release(self, uid: str, token: str) -> None:
        remove = "DELETE FROM leases WHERE uid = ? AND token = ?"
        # If the server is away, the lease runs out by itself.
        with suppress(StoreError):
            self._line.use(lambda connection: fetch(connection, remove, uid, token), patience=0)
        if self._tokens.get(uid) == token:
            del self._tokens[uid]

    def _announce(self, connection: Connection) -> None:
        # A new number each time, because the server may not know that the last connection died.
        self._holder = int.from_bytes(os.urandom(8), signed=True)
        fetch(connection, "SELECT pg_advisory_lock(?::bigint)", self._holder)
        fetch(connection, _REPRIEVE)
        self._renew(connection)

    def _renew(self, connection: Connection) -> None:
        if tokens := list(self._tokens.copy().values()):
            renewal = "UPDATE leases SET renewed = now(), holder = ? WHERE token = ANY(?)"
            fetch(connection, renewal, self._holder, tokens)

    def _keep_renewing(self) -> None:
        while not self._closed.wait(RENEW_SECONDS):
            with suppress(StoreError):
                self._line.use(self._renew)

    def close(self) -> None:
        self._closed.set()
        self._line.close()
