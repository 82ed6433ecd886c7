"""The store of a fleet: PostgreSQL, shared by any number of processes and machines."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import psycopg
from eventsourcing.persistence import PersistenceError, StoredEvent
from eventsourcing.postgres import PostgresAggregateRecorder, PostgresDatastore
from psycopg.types.composite import register_composite

from playbill_events.base import FORMAT
from playbill_events.errors import Fenced, PlaybillError, StoreError, UsageError, cannot, quoted
from playbill_events.store import postgres_leases
from playbill_events.store.base import TABLES, Lease, Query, Sql, Store, Verdicts, _Waiting
from playbill_events.store.postgres_connection import (
    SCHEMA,
    Address,
    Connection,
    LastingConnection,
    fetch,
)
from playbill_events.store.postgres_leases import LIVE, Leases
from playbill_events.store.postgres_notifications import TRIGGERS, News
from playbill_events.store.rows import Letter

T = TypeVar("T")


_SCHEMA_LOCK, _BLOBS_LOCK = "1886151033, 1", "1886151033, 2"
"""Advisory locks. The first number is "play" in ASCII."""

_ADD_BLOBS = (
    "WITH brought (id, content) AS (SELECT * FROM unnest(%b::bytea[], %b::bytea[])),"
    " mended AS (UPDATE blobs SET content = brought.content FROM brought"
    " WHERE blobs.id = brought.id AND blobs.content <> brought.content)"
    " INSERT INTO blobs SELECT * FROM brought ON CONFLICT DO NOTHING"
)
"""`ON CONFLICT DO UPDATE` would lock every blob that workers share, and not only altered ones."""
_POSTED = "posted (id TEXT PRIMARY KEY, time TIMESTAMPTZ NOT NULL DEFAULT now())"
_INDEXES = (
    *("runs (created)", "runs (workspace, created)", "runs (parent_uid)"),
    *("inbox (uid)", "seals (uid)"),
)


class _Datastore(PostgresDatastore):
    """Lends the recorder our connection: its own pool, never opened, cannot take a whole URL."""

    def __init__(self, line: LastingConnection) -> None:
        super().__init__("", "", "", "", "", schema=SCHEMA, originator_id_type="text")
        self._line = line

    @contextmanager
    def get_connection(self) -> Iterator[Connection]:
        yield self._line.connection()


class _Transaction:
    """An `Sql` that holds back events and blobs until the commit."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.events: list[StoredEvent] = []
        self.blobs: dict[bytes, bytes] = {}

    def __call__(self, statement: str, *values: object) -> Sequence[Sequence[Any]]:
        return fetch(self.connection, statement, *values)

    def append(self, events: Sequence[StoredEvent]) -> None:
        # A whole group's events go in one statement, just before the commit.
        self.events += events

    def add_blobs(self, packed: Sequence[tuple[bytes, bytes]]) -> None:
        self.blobs.update(packed)


class PostgresStore(Store):
    """Every method waits out a restart of the server, for up to two minutes."""

    def __init__(self, url: str) -> None:
        self.address = address = Address.parse(url)
        self.name = address.name
        self._reader = LastingConnection(address)
        self._writer = LastingConnection(address, self._learn_types)
        self._leases, self._news = Leases(address), News(address)
        self._datastore = _Datastore(self._reader)
        try:
            self._reach()
            self._events = self._reader.use(
                lambda _: PostgresAggregateRecorder(self._datastore, events_table_name="events")
            )
            super().__init__(self._events)
            self.install("meta", self._schema)
            self._reader.use(lambda _: self._datastore.register_type_adapters())
            self._transact(self._check_format, write=False)
        except BaseException:
            self.close()
            raise

    def _reach(self) -> None:
        """A first connection is not retried, so that a wrong URL is reported at once."""
        try:
            self._reader.connection()
        except psycopg.Error as error:
            if "the database system is" not in str(error):  # starting up, or shutting down
                raise UsageError(
                    f"Cannot open the store {self.name}: {self.address.explain(error)}. "
                    "Check PLAYBILL_STORE, and that the server is running."
                ) from None

    def _schema(self) -> list[str]:
        serial = "BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY"
        tables = (*TABLES, postgres_leases.TABLE, _POSTED)
        return [
            *(statement.as_string() for statement in self._events.sql_create_statements),
            *(f"CREATE TABLE {table.format(bytes='BYTEA', serial=serial)}" for table in tables),
            *(f"CREATE INDEX ON {index}" for index in _INDEXES),
            *TRIGGERS,
            f"INSERT INTO meta VALUES ('format', '{FORMAT}')",
        ]

    def has_table(self, table: str) -> bool:
        # `to_regclass` may answer from a cache that is older than the lock we waited for.
        known = "SELECT 1 FROM pg_tables WHERE schemaname = ? AND tablename = ?"
        return bool(self.query(known, SCHEMA, table))

    def install(self, table: str, statements: Callable[[], Sequence[str]]) -> None:
        def create(connection: Connection) -> None:
            with connection.transaction():
                fetch(connection, f"SELECT pg_advisory_xact_lock({_SCHEMA_LOCK})")
                if self.has_table(table):
                    return
                if not fetch(connection, "SELECT 1 FROM pg_namespace WHERE nspname = ?", SCHEMA):
                    fetch(connection, f"CREATE SCHEMA {SCHEMA}")
                connection.execute(script)

        if self.has_table(table):
            return
        script = ";\n".join(statements())
        try:
            self._reader.use(create)
        except StoreError as error:
            raise UsageError(
                f"{error} Playbill needs to create the schema {quoted(SCHEMA)} there. "
                "Use a database that this user owns."
            ) from None

    def _learn_types(self, connection: Connection) -> None:
        for info in self._datastore.psycopg_type_adapters.values():
            register_composite(info, connection)

    def _transact(self, work: Callable[[Sql], T], *, write: bool) -> T:
        def change(connection: Connection) -> T:
            sql = _Transaction(connection)
            with connection.transaction(), connection.cursor() as cursor:
                result = work(sql)
                if sql.blobs:
                    # In order, or two workers that bring the same blobs could deadlock.
                    ids = sorted(sql.blobs)
                    sql(f"SELECT pg_advisory_xact_lock_shared({_BLOBS_LOCK})")
                    cursor.execute(_ADD_BLOBS, (ids, [sql.blobs[id] for id in ids]))
                if sql.events:
                    # The public `insert_events` commits by itself, and blobs must share the commit.
                    self._events._insert_stored_events(cursor, sql.events)
            return result

        if write:
            return self._writer.use(change)
        return self._reader.use(lambda connection: work(_Transaction(connection)))

    def _write_group(self, sql: Sql, group: list[_Waiting]) -> Verdicts:
        tokens = self._leases.tokens(waiting.batch.info.uid for waiting in group)
        # The row lock keeps the lease ours until the commit, and lets renewals through.
        pinned = "SELECT uid FROM leases WHERE uid = ANY(?) AND token = ANY(?) FOR KEY SHARE"
        lost = tokens.keys() - {row[0] for row in sql(pinned, [*tokens], [*tokens.values()])}
        return [
            self._refuse(sql, waiting)
            if waiting.batch.info.uid in lost
            else self._write(sql, waiting)
            for waiting in group
        ]

    def _refuse(self, sql: Sql, waiting: _Waiting) -> PlaybillError | None:
        if self._explain_conflict(sql, waiting.batch) is None:
            return None
        return Fenced(f"Another process has taken over run {waiting.batch.info.id}.")

    def _page(self, uid: str, after: int, upto: int | None) -> Sequence[StoredEvent]:
        read = super()._page
        try:
            return self._reader.use(lambda _: read(uid, after, upto))
        except PersistenceError as error:
            raise StoreError(cannot(f"read events past {after} from {self.name}", error)) from None

    def acquire(self, uid: str) -> Lease | None:
        return self._leases.acquire(uid)

    def is_held(self, uid: str) -> bool:
        return bool(self.query(f"SELECT 1 FROM leases WHERE uid = ? AND {LIVE}", uid))

    def has_mail(self, uid: str) -> bool:
        return self._news.has_mail(uid)

    def wait(self, uid: str, after: int, timeout: float) -> bool:
        deadline = time.monotonic() + timeout
        with self._news.bell(uid) as bell:
            while self.head(uid) <= after:
                if not bell.wait(deadline - time.monotonic()):
                    return False
                bell.clear()
        return True

    def post(self, uid: str, letter: Letter) -> None:
        # After a lost reply the letter may be in the inbox, or logged and gone from it already.
        self._execute(
            "WITH fresh AS (INSERT INTO posted VALUES (?) ON CONFLICT DO NOTHING RETURNING 1)"
            " INSERT INTO inbox (id, uid, body) SELECT ?, ?, ? FROM fresh",
            *(f"{uid} {letter.id}", letter.id, uid, json.dumps(letter.body)),
        )

    def sweep(self) -> int:
        """Read the logs while commits go on; hold back those with blobs only to catch up."""
        self._execute("DELETE FROM posted WHERE time < now() - interval '1 day'")
        unused = {bytes(row[0]) for row in self.query("SELECT id FROM blobs")}
        read: set[tuple[str, str]] = set()

        def catch_up(sql: Query) -> None:
            # `xmin` changes with every write to the row, a new run of the same uid included.
            for uid, version in sql("SELECT uid, xmin::text FROM runs"):
                if unused and (uid, version) not in read:
                    unused.difference_update(self._blobs_of(uid, sql))
                    read.add((uid, version))

        def remove(sql: Sql) -> int:
            sql(f"SELECT pg_advisory_xact_lock({_BLOBS_LOCK}), pg_current_xact_id()")
            catch_up(sql)
            sql("DELETE FROM blobs WHERE id = ANY(?)", list(unused))
            return len(unused)

        catch_up(self.query)
        return self._transact(remove, write=True) if unused else 0

    def compact(self, least: float = 0.0) -> None:
        """`VACUUM FULL` would give back more, and stop every run meanwhile."""
        self.query("VACUUM events, blobs, snapshots, runs, inbox, seals")

    def close(self) -> None:
        for part in (self._news, self._leases, self._writer, self._reader):
            part.close()
