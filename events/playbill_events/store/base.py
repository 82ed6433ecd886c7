"""What every store does. Methods but `begin` block, and are safe to call from any thread."""

import json
import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, Protocol, TypeAlias, TypeVar, get_args

from eventsourcing.persistence import AggregateRecorder, StoredEvent

from playbill_events.base import FORMAT, Json, Record
from playbill_events.blobs import name_blob, pack, unpack
from playbill_events.chain import Entry
from playbill_events.classes import define, frozen
from playbill_events.errors import (
    UNREADABLE,
    Damaged,
    Fenced,
    PlaybillError,
    StoreError,
    UsageError,
    quoted,
    too_new,
)
from playbill_events.store.rows import (
    Ahead,
    Batch,
    Letter,
    MarkKind,
    RunInfo,
    from_stored,
    summary_in,
    to_stored,
)

T = TypeVar("T")
PAGE = 1000
SMALL_BLOB = 8192
ORPHANED = "the run that it was forked from is not in the store"

Query: TypeAlias = Callable[..., Sequence[Sequence[Any]]]
Verdicts: TypeAlias = list[PlaybillError | None]
"""For each batch of a commit, why it was not stored."""

_to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
_MOVED = re.compile(rb'\],"([0-9a-f]{64})"\]')

TABLES = (
    "meta (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "runs (uid TEXT PRIMARY KEY, id TEXT NOT NULL UNIQUE, workspace TEXT NOT NULL,"
    " created TEXT NOT NULL, head BIGINT NOT NULL, summary TEXT NOT NULL, parent_uid TEXT,"
    " parent_seq BIGINT NOT NULL, imported BIGINT NOT NULL)",
    "blobs (id {bytes} PRIMARY KEY, content {bytes} NOT NULL)",
    "inbox (position {serial}, id TEXT NOT NULL, uid TEXT NOT NULL, body TEXT NOT NULL)",
    "seals (uid TEXT NOT NULL, seq BIGINT NOT NULL, seal TEXT NOT NULL)",
    "snapshots (uid TEXT NOT NULL, key TEXT NOT NULL, content {bytes} NOT NULL,"
    " PRIMARY KEY (uid, key))",
)
PUT_SNAPSHOT = (
    "INSERT INTO snapshots VALUES (?,?,?)"
    " ON CONFLICT (uid, key) DO UPDATE SET content = excluded.content"
)


class Sql(Protocol):
    """Runs one statement, with `?` placeholders, inside a transaction."""

    def __call__(self, statement: str, *values: object) -> Sequence[Sequence[Any]]: ...

    def append(self, events: Sequence[StoredEvent]) -> None:
        """Insert through the recorder, in this transaction."""

    def add_blobs(self, packed: Sequence[tuple[bytes, bytes]]) -> None:
        """Insert those of the ids and contents that the store lacks, or holds altered."""


@frozen
class Lease:
    """The right to write one run. It ends when released, or with its process."""

    release: Callable[[], None]


@define
class _Waiting:
    """A batch in the queue for a commit, and then how it fared."""

    batch: Batch
    packed: list[tuple[bytes, bytes]]
    done: bool = False
    error: PlaybillError | None = None

    @classmethod
    def of(cls, batch: Batch) -> "_Waiting":
        return cls(batch, [(bytes.fromhex(id), pack(data)) for id, data in batch.blobs.items()])


class Store(ABC):
    """Where logs are kept, with their blobs, catalogue, leases and inboxes."""

    name: str
    """For messages; it shows no password."""
    users = 0
    """How many in this process have it open."""
    is_local = False
    """Whether it is SQLite."""

    def __init__(self, recorder: AggregateRecorder) -> None:
        self._recorder = recorder
        self._waiting: list[_Waiting] = []
        self._queueing = threading.Lock()
        self._committing = threading.Lock()

    @abstractmethod
    def _transact(self, work: Callable[[Sql], T], *, write: bool) -> T:
        """Do `work` in one transaction, again if the store was busy. Raises StoreError."""

    @abstractmethod
    def acquire(self, uid: str) -> Lease | None:
        """Become the run's writer, unless a live one exists."""

    @abstractmethod
    def is_held(self, uid: str) -> bool: ...

    @abstractmethod
    def has_mail(self, uid: str) -> bool:
        """Whether the run's inbox may hold something. Cheap, and never blocks."""

    @abstractmethod
    def has_table(self, table: str) -> bool: ...

    @abstractmethod
    def install(self, table: str, statements: Callable[[], Sequence[str]]) -> None:
        """Run the statements unless the table exists: once, however many processes try."""

    @abstractmethod
    def compact(self, least: float = 0.0) -> None:
        """Give back the space of deleted rows, if it is at least this share of the store.

        On SQLite, nothing of them is then left in any of its files. Raises StoreError.
        """

    @abstractmethod
    def close(self) -> None: ...

    def _check_format(self, sql: Sql) -> None:
        [(format,)] = sql("SELECT value FROM meta WHERE key = 'format'")
        if int(format) > FORMAT:
            raise too_new(f"The store {self.name}", format, FORMAT)

    def query(self, statement: str, *values: object) -> Sequence[Sequence[Any]]:
        """One statement, which may be repeated. A fleet keeps its own tables through this."""
        return self._transact(lambda sql: sql(statement, *values), write=False)

    def change(self, work: Callable[[Sql], T]) -> T:
        """Do `work` in one transaction, which may be repeated. It is for tables beside the log."""
        return self._transact(work, write=True)

    def _execute(self, statement: str, *values: object) -> None:
        self._transact(lambda sql: sql(statement, *values), write=True)

    def commit(self, batch: Batch) -> None:
        """Store a batch durably.

        Raises Fenced if the run has moved on, and UsageError if a new run's id is taken.
        """
        if error := self.commit_all([batch])[0]:
            raise error

    def commit_all(self, batches: Sequence[Batch]) -> Verdicts:
        """Commit, in one transaction with what other threads bring, and say how each fared."""
        mine = list(map(_Waiting.of, batches))
        with self._queueing:
            self._waiting += mine
        with self._committing:
            if not mine[0].done:
                with self._queueing:
                    group, self._waiting = self._waiting, []
                self._commit_group(group)
        return [waiting.error for waiting in mine]

    def begin(self, batches: Sequence[Batch]) -> Callable[[], Verdicts] | None:
        """Do `commit_all` up to its sync, without waiting, and return that. It must be called.

        None if that cannot be done, and then nothing has been. A thread that runs statements
        beside a busy loop spends longer on the GIL than on them.
        """
        return None

    def _commit_group(self, group: list[_Waiting]) -> None:
        errors: Verdicts = [StoreError("The commit was cut short.")] * len(group)
        try:
            errors = self._transact(lambda sql: self._write_group(sql, group), write=True)
        except StoreError as error:
            errors = [error] * len(group)
        finally:
            for waiting, outcome in zip(group, errors, strict=True):
                waiting.done, waiting.error = True, outcome

    def _write_group(self, sql: Sql, group: list[_Waiting]) -> Verdicts:
        return [self._write(sql, waiting) for waiting in group]

    def _write(self, sql: Sql, waiting: _Waiting) -> PlaybillError | None:
        """Write one batch, or nothing: a conflict must not fail the rest of the group."""
        batch, info = waiting.batch, waiting.batch.info
        summary = _to_json(info.summary)
        if batch.creates:
            claimed = sql(
                "INSERT INTO runs VALUES (?,?,?,?,?,?,?,?,?) ON CONFLICT DO NOTHING RETURNING 1",
                *(info.uid, info.id, info.workspace, info.created, info.head, summary),
                *(info.parent_uid, info.parent_seq, info.imported),
            )
        else:
            claimed = sql(
                "UPDATE runs SET head = ?, summary = ?, workspace = ?, imported = ?"
                " WHERE uid = ? AND head = ? RETURNING 1",
                *(info.head, summary, info.workspace, info.imported),
                *(info.uid, info.head - len(batch.entries)),
            )
        if not claimed:
            return self._explain_conflict(sql, batch)
        sql.append([to_stored(info.uid, entry) for entry in batch.entries])
        for entry in batch.amended:
            sql(
                "UPDATE events SET state = ? WHERE originator_id = ? AND originator_version = ?",
                *(to_stored(info.uid, entry).state, info.uid, entry.seq),
            )
        sql.add_blobs(waiting.packed)
        for letter_id in batch.consumed:
            sql("DELETE FROM inbox WHERE uid = ? AND id = ?", info.uid, letter_id)
        for seq, seal in batch.seals:
            sql("INSERT INTO seals VALUES (?,?,?)", info.uid, seq, seal)
        return None

    def _explain_conflict(self, sql: Sql, batch: Batch) -> PlaybillError | None:
        info = batch.info
        found = sql(
            "SELECT state FROM events WHERE originator_id = ? AND originator_version = ?",
            *(info.uid, info.head),
        )
        if found and batch.entries and bytes(found[0][0][:32]).hex() == batch.entries[-1].hash:
            return None  # Our own commit, whose reply was lost.
        if batch.creates:
            return UsageError(f"The run id {quoted(info.id)} is taken. Choose another.")
        return Fenced(f"Another process has taken over run {info.id}.")

    def runs(self) -> list[RunInfo]:
        """Every run, newest first."""
        return self._select_runs("ORDER BY created DESC")

    def runs_holding(
        self, texts: Sequence[str], key: str, before: tuple[str, str] | None = None
    ) -> Iterator[RunInfo]:
        """Newest first, the runs whose summary may hold all of these ASCII texts, in any case.

        `before` is the time and the uid of a run to go on from. Rows are read a page at a time.
        A summary that lacks `key` is to be made again and may come to hold anything, so it counts.
        """
        like = "lower(summary) LIKE ? ESCAPE '!'"
        patterns = ["%" + re.sub("[%_!]", r"!\g<0>", text.lower()) + "%" for text in texts]
        holding = " AND ".join([like] * len(texts)) or "1 = 1"
        wanted = f"({holding} OR summary NOT LIKE ?)"
        size = 128
        while True:
            older = " AND (created, uid) < (?, ?)" if before else ""
            clause = f"WHERE {wanted}{older} ORDER BY created DESC, uid DESC LIMIT {size}"
            page = self._select_runs(clause, *patterns, f'%"{key}":%', *(before or ()))
            yield from page
            if len(page) < size:
                return
            before, size = (page[-1].created, page[-1].uid), min(size * 4, 4 * PAGE)

    def run(self, uid: str) -> RunInfo | None:
        return next(iter(self._select_runs("WHERE uid = ?", uid)), None)

    def lineage(self, info: RunInfo, upto: int) -> Iterator[tuple[RunInfo, int]]:
        """The run and then its ancestors, each with its last event among the first `upto`."""
        seen = {info.uid}
        yield info, upto
        while info.parent_uid and (parent := self.run(info.parent_uid)):
            if parent.uid in seen:
                raise Damaged(1, "the catalogue makes the run its own ancestor")
            seen.add(parent.uid)
            info, upto = parent, min(upto, info.parent_seq)
            yield info, upto

    def runs_among(self, uids: Sequence[str]) -> list[RunInfo]:
        """Those of these runs that the store has, in the order of their ids."""
        found = []
        for start in range(0, len(uids), PAGE):
            page = uids[start : start + PAGE]
            found += self._select_runs(f"WHERE uid IN ({','.join('?' * len(page))})", *page)
        return sorted(found, key=lambda info: info.id)

    def batch(self, name: str) -> list[RunInfo]:
        """The runs that were queued under this name, in the order of their ids."""
        clause = "WHERE imported = 0 AND replace(summary, ?, '') <> summary ORDER BY id"
        found = self._select_runs(clause, f'"batch":{json.dumps(name)}')
        return [info for info in found if info.summary.get("batch") == name]

    def is_taken(self, run_id: str) -> bool:
        return bool(self.query("SELECT 1 FROM runs WHERE id = ?", run_id))

    def named(self, prefix: str) -> list[RunInfo]:
        """The run with exactly this id, or else a few whose ids start with it."""
        exact = self._select_runs("WHERE id = ?", prefix)
        starting = "WHERE substr(id, 1, ?) = ? ORDER BY created DESC LIMIT 5"
        return exact or self._select_runs(starting, len(prefix), prefix)

    def latest(self, workspace: str | None = None) -> RunInfo | None:
        """A workspace's runs include those in a worktree that was made from it."""
        where, values = "", []
        if workspace:
            where = (
                "WHERE workspace = ? OR (workspace <> '' AND replace(summary, ?, '') <> summary)"
            )
            values = [
                workspace.encode(errors="replace").decode(),
                f'"origin":{json.dumps(workspace)}',
            ]
        found = self._select_runs(f"{where} ORDER BY created DESC LIMIT 1", *values)
        return next(iter(found), None)

    def _select_runs(self, clause: str, *values: object) -> list[RunInfo]:
        rows = self.query(f"SELECT * FROM runs {clause}", *values)
        return [RunInfo(r[0], r[1], r[2], r[3], r[4], summary_in(r[5]), *r[6:]) for r in rows]

    def head(self, uid: str) -> int:
        found = self.query("SELECT head FROM runs WHERE uid = ?", uid)
        return int(found[0][0]) if found else 0

    def wait(self, uid: str, after: int, timeout: float) -> bool:
        """Block until the run has an event past `after`; False if the time ran out first."""
        deadline = time.monotonic() + timeout
        while self.head(uid) <= after:
            if time.monotonic() >= deadline:
                return False
            time.sleep(0.025)
        return True

    def entries(
        self, info: RunInfo, after: int = 0, upto: int | None = None, ahead: Ahead | None = None
    ) -> Iterator[Entry]:
        """A run's history in order, a fork's inherited events included, read a page at a time.

        `ahead` is kept filled with the small blobs of the current page, for `blob` to use.
        """
        if info.parent_uid and after < info.parent_seq:
            parent = self.run(info.parent_uid)
            if parent is None:
                raise Damaged(after + 1, ORPHANED)
            inherited = info.parent_seq if upto is None else min(upto, info.parent_seq)
            yield from self.entries(parent, after, inherited, ahead)
        while rows := self._page(info.uid, after, upto):
            page: list[Entry] = []
            with suppress(*UNREADABLE):
                page += map(from_stored, rows)
            if ahead is not None:
                ahead.clear()
                named = _MOVED.findall(b"".join(entry.payload for entry in page))
                ahead.update(self.small_blobs([*map(bytes.decode, dict.fromkeys(named))][:PAGE]))
            yield from page
            if len(page) < len(rows):
                raise Damaged(rows[len(page)].originator_version, "it cannot be read")
            if len(page) < PAGE:
                return
            after = page[-1].seq

    def small_blobs(self, blob_ids: Sequence[str]) -> Ahead:
        """For `blob`: one query costs far less than one each. A blob not here is only slower."""
        found: Ahead = {}
        for start in range(0, len(blob_ids), PAGE):
            ids = [*map(bytes.fromhex, blob_ids[start : start + PAGE])]
            wanted = f"id IN ({','.join('?' * len(ids))}) AND length(content) < {SMALL_BLOB}"
            rows = self.query(f"SELECT id, content FROM blobs WHERE {wanted}", *ids)
            found.update((row[0].hex(), row[1]) for row in rows)
        return found

    def _page(self, uid: str, after: int, upto: int | None) -> Sequence[StoredEvent]:
        return self._recorder.select_events(uid, gt=after, lte=upto, limit=PAGE)

    def records(self, info: RunInfo, after: int = 0, upto: int | None = None) -> Iterator[Record]:
        """A run's events, each checked against the chain. Raises Damaged: act only at the end."""
        # Defining the events takes a fifth of the time of a listing, which reads none.
        from playbill_events.store.reading import checked_records

        return checked_records(self, info, after, upto)

    def remains(self, info: RunInfo, after: int = 0) -> Iterator[Record]:
        """Each event of a damaged run that can be read, unchecked: to be shown, never acted on."""
        from playbill_events.store.reading import readable_records

        return readable_records(self, info, after)

    def extent(self, uid: str) -> tuple[int, int]:
        """At one instant, a run's last event: as stored, and as the catalogue has it."""
        [found] = self.query(
            "SELECT (SELECT max(originator_version) FROM events"
            " WHERE originator_id = ?), (SELECT head FROM runs WHERE uid = ?)",
            *(uid, uid),
        )
        return found[0] or 0, found[1] or 0

    def blob(self, blob_id: str, ahead: Ahead | None = None) -> bytes:
        """Raises Damaged for one that is missing, or does not match its hash."""
        if not (packed := ahead and ahead.get(blob_id)):
            found = self.query("SELECT content FROM blobs WHERE id = ?", bytes.fromhex(blob_id))
            if not found:
                raise Damaged(None, f"the blob {blob_id} is missing from {self.name}")
            packed = found[0][0]
        try:
            if name_blob(content := unpack(packed)).id == blob_id:
                return content
        except (StoreError, TypeError):
            pass
        raise Damaged(None, f"the blob {blob_id} in {self.name} does not match its hash")

    def post(self, uid: str, letter: Letter) -> None:
        """Leave a command for the run's writer, present or future."""
        body = json.dumps(letter.body)
        self._execute("INSERT INTO inbox (id, uid, body) VALUES (?,?,?)", letter.id, uid, body)

    def inbox(self, uid: str) -> list[Letter]:
        rows = self.query("SELECT id, body FROM inbox WHERE uid = ? ORDER BY position", uid)
        return [Letter(row[0], json.loads(row[1])) for row in rows]

    def seals(self, uid: str) -> list[tuple[int, str]]:
        rows = self.query("SELECT seq, seal FROM seals WHERE uid = ? ORDER BY seq", uid)
        return [(row[0], row[1]) for row in rows]

    def set_summary(self, uid: str, head: int, summary: Json) -> None:
        """Replace a rebuilt summary, unless the run has moved past `head`."""
        statement = "UPDATE runs SET summary = ? WHERE uid = ? AND head = ?"
        self._execute(statement, _to_json(summary), uid, head)

    def snapshot(self, uid: str, key: str) -> bytes | None:
        """A cached fold. Any of them may be deleted at any time."""
        found = self.query("SELECT content FROM snapshots WHERE uid = ? AND key = ?", uid, key)
        return unpack(bytes(found[0][0])) if found else None

    def set_snapshot(self, uid: str, key: str, content: bytes) -> None:
        self._execute(PUT_SNAPSHOT, uid, key, pack(content))

    def drop_snapshots(self, uids: Iterable[str]) -> None:
        statement, each = "DELETE FROM snapshots WHERE uid = ?", list(uids)
        self._transact(lambda sql: [sql(statement, uid) for uid in each], write=True)

    def delete(self, uid: str) -> bool:
        """Remove a run whose lease the caller holds, unless a fork still stands on it."""

        def remove(sql: Sql) -> bool:
            if sql("SELECT 1 FROM runs WHERE parent_uid = ? LIMIT 1", uid):
                return False
            sql("DELETE FROM events WHERE originator_id = ?", uid)
            for table in ("runs", "inbox", "seals", "snapshots"):
                sql(f"DELETE FROM {table} WHERE uid = ?", uid)
            for kind in get_args(MarkKind):
                sql("DELETE FROM meta WHERE key = ?", f"{kind} {uid}")
            return True

        return self._transact(remove, write=True)

    def sweep(self) -> int:
        """Remove the blobs that no event needs, and return how many there were.

        Every commit brings all of its blobs, stored already or not, so none is lost to a race.
        """
        return self._transact(self._sweep, write=True)

    def _sweep(self, sql: Sql) -> int:
        unused = {bytes(row[0]) for row in sql("SELECT id FROM blobs")}
        for (uid,) in sql("SELECT DISTINCT originator_id FROM events"):
            unused.difference_update(self._blobs_of(uid, sql))
        for blob_id in unused:
            sql("DELETE FROM blobs WHERE id = ?", blob_id)
        return len(unused)

    def _blobs_of(self, uid: str, sql: Query) -> Iterator[bytes]:
        from playbill_events.codec import blob_ids

        after = 0
        while page := sql(
            "SELECT originator_id, originator_version, topic, state FROM events"
            f" WHERE originator_id = ? AND originator_version > ? ORDER BY 2 LIMIT {PAGE}",
            *(uid, after),
        ):
            for row in page:
                yield from map(bytes.fromhex, blob_ids(from_stored(StoredEvent(*row)).payload))
            after = page[-1][1]
