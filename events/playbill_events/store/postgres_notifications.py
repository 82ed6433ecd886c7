"""LISTEN/NOTIFY: one connection a channel tells a whole process of new events and letters."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import psycopg

from playbill_events.store.postgres_connection import Address, Connection, fetch

TRIGGERS = (
    "CREATE FUNCTION announce() RETURNS trigger LANGUAGE plpgsql AS"
    " $$ BEGIN PERFORM pg_notify(TG_ARGV[0], left(coalesce(NEW.uid, OLD.uid), 200));"
    " RETURN NULL; END $$",
    "CREATE TRIGGER announce AFTER INSERT OR UPDATE OF head ON runs"
    " FOR EACH ROW EXECUTE FUNCTION announce('playbill_events')",
    "CREATE TRIGGER announce AFTER INSERT OR DELETE ON inbox"
    " FOR EACH ROW EXECUTE FUNCTION announce('playbill_letters')",
)


class News:
    """Listens for the server's notifications, and wakes whoever waits for them."""

    def __init__(self, address: Address) -> None:
        self._address = address
        self._lock = threading.Lock()
        self._channels: set[str] = set()
        self._waiting: dict[str, set[threading.Event]] = {}
        self._addressed: set[str] = set()
        self._closed = False

    def has_mail(self, uid: str) -> bool:
        self._listen("playbill_letters", self._read_addresses)
        return uid in self._addressed

    @contextmanager
    def bell(self, uid: str) -> Iterator[threading.Event]:
        """An event that is set whenever the run may have grown."""
        self._listen("playbill_events", self._ring)
        bell = threading.Event()
        with self._lock:
            self._waiting.setdefault(uid, set()).add(bell)
        try:
            yield bell
        finally:
            with self._lock:
                self._waiting[uid].remove(bell)
                if not self._waiting[uid]:
                    del self._waiting[uid]

    def _read_addresses(self, connection: Connection, uids: set[str] | None) -> None:
        self._addressed = {row[0] for row in fetch(connection, "SELECT DISTINCT uid FROM inbox")}

    def _ring(self, connection: Connection, uids: set[str] | None) -> None:
        with self._lock:
            for uid in self._waiting if uids is None else uids:
                for bell in self._waiting.get(uid, ()):
                    bell.set()

    def _listen(self, channel: str, react: Callable[[Connection, set[str] | None], None]) -> None:
        """`react` gets the runs that were named, or None if notices may have been missed."""

        def keep_listening() -> None:
            while not self._closed:
                with suppress(psycopg.Error), self._address.connect() as connection:
                    fetch(connection, f"LISTEN {channel}")
                    react(connection, None)
                    while not self._closed:
                        if uids := {
                            n.payload for n in connection.notifies(timeout=1, stop_after=1)
                        }:
                            react(connection, uids)
                time.sleep(0.25)

        with self._lock:
            if channel not in self._channels:
                self._channels.add(channel)
                threading.Thread(target=keep_listening, name=channel, daemon=True).start()

    def close(self) -> None:
        self._closed = True
