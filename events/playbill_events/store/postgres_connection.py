"""Connections to PostgreSQL that come back after an outage, and errors that hide the password."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

import psycopg
from attrs import field
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.rows import DictRow, dict_row, tuple_row

from playbill_events.classes import frozen
from playbill_events.errors import StoreError, UsageError

T = TypeVar("T")
Connection: TypeAlias = psycopg.Connection[DictRow]

SCHEMA = "playbill"
OUTAGE_SECONDS = 120.0
"""How long work waits for a server that has gone away."""

IDLE_SECONDS = 3
"""How long a client may sit on a transaction's locks before the server ends it."""

_DEFAULTS = {
    "connect_timeout": "10",
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "keepalives_count": "3",
    "tcp_user_timeout": "30000",
}
_SESSION = (
    f"SET search_path = {SCHEMA}; SET idle_in_transaction_session_timeout = '{IDLE_SECONDS}s';"
    " SET lock_timeout = '2s'; SET default_transaction_isolation = 'read committed';"
    " SELECT set_config('synchronous_commit', 'on', false)"
    " WHERE current_setting('synchronous_commit') = 'off'"
)
# The idle timeout misses a client that was paused halfway through sending a statement.
_EVICT = (
    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
    " WHERE datname = current_database() AND usename = current_user"
    " AND application_name = 'playbill' AND backend_xid IS NOT NULL"
    f" AND wait_event_type = 'Client' AND state_change < now() - interval '{2 * IDLE_SECONDS}s'"
)
_PASSING = ("08", "40", "57P", "55P03", "53300")
"""SQLSTATEs that another try can cure: a lost connection, a deadlock, a restart, a busy lock."""


@frozen
class Address:
    """A PostgreSQL URL, taken apart so that messages never show its password."""

    conninfo: str = field(repr=False)
    password: str = field(repr=False)
    name: str

    @classmethod
    def parse(cls, url: str) -> "Address":
        try:
            parts = {key: str(value) for key, value in conninfo_to_dict(url).items()}
        except (psycopg.Error, ValueError):
            parts = None
        # A stray "@" or "/" moves part of the password into fields that messages would quote.
        if (
            parts is None
            or "@" in parts.get("host", "") + parts.get("dbname", "")
            or parts.get("port", "").strip("0123456789,")
        ):
            raise UsageError(
                "PLAYBILL_STORE is not a valid URL. Write postgresql://USER:PASSWORD@HOST:PORT/"
                "DATABASE, percent-encode any of @ / ? % and space in the password, and check the "
                "names of its options."
            )
        user = f"{parts['user']}@" if "user" in parts else ""
        port = f":{parts['port']}" if "port" in parts else ""
        name = f"postgresql://{user}{parts.get('host', '')}{port}/{parts.get('dbname', '')}"
        conninfo = make_conninfo("", **(_DEFAULTS | parts | {"application_name": "playbill"}))
        return cls(conninfo, parts.get("password", ""), name)

    def connect(self) -> Connection:
        connection = psycopg.connect(self.conninfo, autocommit=True, row_factory=dict_row)
        encodings = map(connection.info.parameter_status, ("server_encoding", "client_encoding"))
        if set(encodings) == {"SQL_ASCII"}:  # The driver would give all text as bytes.
            connection.close()
            raise UsageError(
                f"The database {self.name} has the encoding SQL_ASCII, and Playbill needs UTF8. "
                "Make one with `createdb --encoding UTF8 --template template0`."
            )
        connection.execute(_SESSION)
        return connection

    def explain(self, error: Exception) -> str:
        """The server's or the driver's reason, on one line."""
        reason = str(error).strip().partition("\n")[0]
        reason = reason.rpartition("failed: ")[2].removeprefix("FATAL:").strip().rstrip(".")
        # A password that is also the user's name shows nothing new; masking it would.
        if self.password and self.password not in self.name:
            reason = reason.replace(self.password, "***")
        return reason


def fetch(connection: Connection, statement: str, *values: object) -> list[tuple[Any, ...]]:
    """Run a statement with `?` placeholders, and return its rows, if it has any."""
    with connection.cursor(row_factory=tuple_row) as cursor:
        cursor.execute(statement.replace("?", "%s"), values or None)
        return cursor.fetchall() if cursor.rownumber is not None else []


class LastingConnection:
    """One connection, made when first needed, and used by one thread at a time."""

    def __init__(self, address: Address, prepare: Callable[[Connection], None] | None = None):
        self._address, self._prepare = address, prepare
        self._lock = threading.RLock()
        self._connection: Connection | None = None
        self._closed = False

    def use(self, work: Callable[[Connection], T], patience: float | None = None) -> T:
        """Do `work`, and again after a passing fault, so it must be safe to repeat.

        Raises StoreError for any other fault, or after `patience` seconds of failures.
        """
        deadline, pause = None, 0.02
        patience = OUTAGE_SECONDS if patience is None else patience
        while True:
            with self._lock:
                try:
                    return work(self.connection())
                except psycopg.Error as error:
                    deadline = deadline or time.monotonic() + patience
                    if not self._may_pass(error) or time.monotonic() >= deadline:
                        reason = self._address.explain(error)
                        message = f"The store {self._address.name} failed: {reason}."
                        raise StoreError(message) from None
            time.sleep(pause)
            pause = min(pause * 2, 0.5)

    def connection(self) -> Connection:
        if self._closed:
            raise StoreError(f"The store {self._address.name} is closed.")
        if self._connection is None or self._connection.closed:
            connection = self._address.connect()
            try:
                if self._prepare:
                    self._prepare(connection)
            except BaseException:
                connection.close()
                raise
            self._connection = connection
        return self._connection

    def _may_pass(self, error: psycopg.Error) -> bool:
        if self._connection is None or self._connection.closed:
            return True
        if isinstance(error, psycopg.errors.LockNotAvailable):
            with suppress(psycopg.Error):
                self._connection.execute(_EVICT)
        return (error.sqlstate or "").startswith(_PASSING)

    def close(self) -> None:
        self._closed = True
        with self._lock:
            if self._connection:
                self._connection.close()
