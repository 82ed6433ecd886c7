"""The default store: one SQLite file, with leases as file locks beside it."""

import fcntl
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from operator import itemgetter
from pathlib import Path
from typing import Any, TypeVar

from eventsourcing.persistence import PersistenceError, StoredEvent
from eventsourcing.sqlite import SQLiteAggregateRecorder, SQLiteCursor, SQLiteDatastore

from playbill_events.base import FORMAT
from playbill_events.errors import StoreError, UsageError
from playbill_events.store.base import TABLES, Lease, Sql, Store, Verdicts, _Waiting
from playbill_events.store.rows import Batch, Letter

T = TypeVar("T")
BUSY_SECONDS = 120
MAIL_SECONDS = 0.1
QUICK_BYTES = 128 * 1024
"""So much is packed and inserted in a few milliseconds."""
PAGE_BYTES = 1024
"""Of a new store. Most rows are small, and each table and index takes at least a page."""

_MALFORMED = "malformed"
"""SQLite's word for a damaged file. The recorder passes on an error's text, and not its code."""

# `_patiently` does the waiting for a busy store, so that `begin` need not.
_PRAGMAS = (
    "busy_timeout = 0",
    f"page_size = {PAGE_BYTES}",
    "journal_mode = WAL",
    "synchronous = FULL",
)


class _Transaction:
    """One connection, used by one thread at a time."""

    def __init__(self, recorder: SQLiteAggregateRecorder) -> None:
        self._recorder = recorder
        self.lock = threading.Lock()
        # The pool's own connections cache one statement, and a commit takes six.
        self.connection = sqlite3.connect(
            recorder.datastore.pool.db_name, uri=True, check_same_thread=False, isolation_level=None
        )
        self._cursor = SQLiteCursor(self.connection.cursor())

    def __call__(self, statement: str, *values: object) -> Sequence[Sequence[Any]]:
        self._cursor.execute(statement, values)
        rows: Sequence[Sequence[Any]] = self._cursor.fetchall()
        return rows

    def append(self, events: Sequence[StoredEvent]) -> None:
        # The public `insert_events` opens a transaction of its own, and blobs must share it.
        self._recorder._insert_events(self._cursor, events)

    def add_blobs(self, packed: Sequence[tuple[bytes, bytes]]) -> None:
        if not packed:
            return
        # In order, so that many new ids visit each page of the index once.
        self._cursor.executemany(
            "INSERT INTO blobs VALUES (?,?) ON CONFLICT (id) DO UPDATE"
            " SET content = excluded.content WHERE content <> excluded.content",
            sorted(packed, key=itemgetter(0)),
        )


def _unlock(lease: Path, descriptor: int) -> None:
    with suppress(OSError):
        lease.unlink()
    os.close(descriptor)


def is_locked(lease: Path) -> bool:
    try:
        with lease.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


class SqliteStore(Store):
    """A store in one file. Its leases are locks on files beside it."""

    is_local = True

    def __init__(self, path: Path) -> None:
        self.name = str(path)
        self._leases = path.with_name("leases")
        self._mail: tuple[float, set[str]] = (0.0, set())
        try:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not path.exists():
                path.touch(mode=0o600)
            uri = path.absolute().as_uri()
            # Reading makes WAL files, which would fail or take on a mode that stops later writers.
            if self._unwritable() and not os.path.exists(f"{path}-wal"):
                uri += "?immutable=1"
            else:
                self._leases.mkdir(exist_ok=True)
            self._datastore = SQLiteDatastore(uri, max_overflow=200, originator_id_type="text")
            recorder = SQLiteAggregateRecorder(self._datastore, "events")
            super().__init__(recorder)
            self._reader = self._patiently(lambda: _Transaction(recorder))
            self._writer = self._patiently(lambda: _Transaction(recorder))
            for pragma in _PRAGMAS:
                self._patiently(partial(self._writer, f"PRAGMA {pragma}"))
            self._prepare(recorder)
        except (OSError, StoreError) as error:
            cause = error.__cause__ or error
            if _MALFORMED in str(cause):
                raise
            if "file is not a database" in str(cause):
                raise UsageError(
                    f"The store {path} is damaged at its start, or is no store. `playbill salvage` "
                    "saves the runs that can still be read, and keeps the damaged file. Or set "
                    "PLAYBILL_HOME to another folder."
                ) from None
            raise UsageError(
                f"Cannot open the store {path}: {getattr(cause, 'strerror', cause)}. "
                "Set PLAYBILL_HOME to a folder that you can write."
            ) from None

    def _unwritable(self) -> str | None:
        paths = (os.path.dirname(self.name), self.name, f"{self.name}-wal", f"{self.name}-shm")
        return next((p for p in paths if not os.access(p, os.W_OK) and os.path.exists(p)), None)

    def _check_writable(self) -> None:
        if path := self._unwritable():
            raise UsageError(
                f"Cannot write {path}: it is read-only. "
                "Change that, or set PLAYBILL_HOME to a folder that you can write."
            )

    def post(self, uid: str, letter: Letter) -> None:
        self._check_writable()
        super().post(uid, letter)

    def _prepare(self, recorder: SQLiteAggregateRecorder) -> None:
        def create(sql: Sql) -> None:
            for statement in recorder.create_table_statements:
                # Without row ids, an event of over a quarter of a page spills into one of its own.
                sql(statement.removesuffix(" WITHOUT ROWID"))
            for table in TABLES:
                columns = table.format(bytes="BLOB", serial="INTEGER PRIMARY KEY")
                sql(f"CREATE TABLE IF NOT EXISTS {columns}")
            sql("INSERT OR IGNORE INTO meta VALUES ('format', ?)", str(FORMAT))

        if not self.has_table("meta"):
            self._transact(create, write=True)
        self._transact(self._check_format, write=False)

    def has_table(self, table: str) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE name = ?", table))

    def install(self, table: str, statements: Callable[[], Sequence[str]]) -> None:
        def create(sql: Sql) -> None:
            if not sql("SELECT 1 FROM sqlite_master WHERE name = ?", table):
                for statement in statements():
                    sql(statement)

        if not self.has_table(table):
            self.change(create)

    def change(self, work: Callable[[Sql], T]) -> T:
        self._check_writable()
        return super().change(work)

    def _patiently(self, attempt: Callable[[], T]) -> T:
        deadline = time.monotonic() + BUSY_SECONDS
        while True:
            try:
                return attempt()
            except (sqlite3.Error, PersistenceError) as error:
                if _MALFORMED in str(error):
                    raise StoreError(
                        f"The store {self.name} is damaged: the file was cut short or written "
                        "over. `playbill salvage` saves the runs that can still be read, and keeps "
                        "the damaged file."
                    ) from error
                if "locked" not in str(error) or time.monotonic() > deadline:
                    raise StoreError(f"The store {self.name} failed: {error}.") from error
                time.sleep(0.01)

    def _transact(self, work: Callable[[Sql], T], *, write: bool) -> T:
        def read() -> T:
            with self._reader.lock:
                return work(self._reader)

        def change() -> T:
            with self._writer.lock:
                self._writer("BEGIN IMMEDIATE")
                try:
                    result = work(self._writer)
                    self._writer("COMMIT")
                except BaseException:
                    self._writer.connection.rollback()
                    raise
                return result

        return self._patiently(change if write else read)

    def _page(self, uid: str, after: int, upto: int | None) -> Sequence[StoredEvent]:
        return self._patiently(partial(super()._page, uid, after, upto))

    def begin(self, batches: Sequence[Batch]) -> Callable[[], Verdicts] | None:
        """What is large, busy or goes wrong is left to `commit_all`, which waits and explains."""
        writer = self._writer
        if sum(batch.size for batch in batches) > QUICK_BYTES or not writer.lock.acquire(False):
            return None

        def let_go() -> None:
            with suppress(sqlite3.Error):
                writer.connection.rollback()
            writer.lock.release()

        def finish() -> Verdicts:
            try:
                writer("COMMIT")
            except Exception:
                let_go()
                return self.commit_all(batches)
            writer.lock.release()
            return verdicts

        try:
            writer("BEGIN IMMEDIATE")
            verdicts = self._write_group(writer, list(map(_Waiting.of, batches)))
        except Exception:
            let_go()
            return None
        return finish

    def acquire(self, uid: str) -> Lease | None:
        self._check_writable()
        path = self._lease_path(uid)
        # `is_held` takes a shared lock for an instant, so one refusal proves nothing.
        while not self.is_held(uid):
            try:
                descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
            except OSError as error:
                raise UsageError(
                    f"Cannot write in {self._leases}: {error.strerror}. "
                    "Set PLAYBILL_HOME to a folder that you can write."
                ) from None
            with suppress(BlockingIOError, FileNotFoundError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                # The last holder may have unlinked this file since we opened it.
                if os.fstat(descriptor).st_ino == path.stat().st_ino:
                    return Lease(partial(_unlock, path, descriptor))
            os.close(descriptor)
            time.sleep(0.001)
        return None

    def is_held(self, uid: str) -> bool:
        return is_locked(self._lease_path(uid))

    def _lease_path(self, uid: str) -> Path:
        # A uid from a bundle is a stranger's text, so it never becomes a path as it is.
        return self._leases / uid.encode().hex()[:200]

    def has_mail(self, uid: str) -> bool:
        # One query serves every run of this process.
        if time.monotonic() - self._mail[0] > MAIL_SECONDS:
            addressed = {row[0] for row in self.query("SELECT DISTINCT uid FROM inbox")}
            self._mail = (time.monotonic(), addressed)
        return uid in self._mail[1]

    def compact(self, least: float = 0.0) -> None:
        [(free, pages)] = self.query("SELECT * FROM pragma_freelist_count, pragma_page_count")
        if free < least * pages:
            return
        self._check_writable()

        def alone(statement: str) -> None:
            with self._writer.lock:
                if any(row[0] for row in self._writer(statement)):
                    raise sqlite3.OperationalError("it is locked by a process that reads it")

        # The first makes the file anew, but through the WAL, which also holds older pages.
        for statement in ("VACUUM", "PRAGMA wal_checkpoint(TRUNCATE)"):
            try:
                self._patiently(partial(alone, statement))
            except StoreError as error:
                raise StoreError(
                    f"{error} What was removed is still in its file. Put that right, and give the "
                    "command again; it needs free disk space of twice the store's size."
                ) from None

    def close(self) -> None:
        for transaction in (self._reader, self._writer):
            with transaction.lock:
                transaction.connection.close()
        self._datastore.close()
