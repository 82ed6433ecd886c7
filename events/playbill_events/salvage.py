"""Copies what can still be read out of a SQLite store whose file is damaged.

The `sqlite3` program's `.recover` cannot be relied on: some builds of it fail on such a file.
"""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from mmap import ACCESS_READ, mmap
from pathlib import Path
from tempfile import TemporaryDirectory

from playbill_events.classes import frozen
from playbill_events.errors import Damaged, RunHeld, UsageError
from playbill_events.evidence import StoredHistory
from playbill_events.store.sqlite import PAGE_BYTES, SqliteStore, is_locked
from playbill_events.store.sqlite_pages import apply_wal, rows_in

_SUFFIXES = ("", "-wal", "-shm")


@frozen
class Salvaged:
    """What became of a damaged store."""

    kept: Path
    """The damaged file, as it was."""
    runs: dict[str, Damaged | None]
    """Each run that was saved, and what is wrong with it."""


def salvage(path: Path) -> Salvaged | None:
    """Put a new store in the place of a damaged one. None, with nothing done, if it is sound."""
    if not path.is_file():
        raise UsageError(f"There is no store at {path}. `playbill doctor` shows the home.")
    if any(map(is_locked, path.with_name("leases").glob("*"))):
        raise RunHeld(f"A live process is writing to {path}. Stop it first.")
    with TemporaryDirectory(prefix=".salvage-", dir=path.parent) as scratch:
        copy, new = Path(scratch, "damaged.db"), Path(scratch, path.name)
        # Opening a database can write to it, so only a copy is opened.
        for suffix in _SUFFIXES[:2]:
            with suppress(FileNotFoundError):
                shutil.copyfile(f"{path}{suffix}", f"{copy}{suffix}")
        if _is_sound(copy):
            return None
        with (
            suppress(FileNotFoundError),
            open(f"{path}-wal", "rb") as log,
            copy.open("r+b") as file,
        ):
            apply_wal(log, file)
        SqliteStore(new).close()
        _copy_rows(copy, new)
        with closing(SqliteStore(new)) as store:
            runs = dict(_examine(store))
        kept = path.with_name(f"{path.name}.damaged-{os.urandom(3).hex()}")
        os.link(path, kept)
        for suffix in _SUFFIXES[1:]:
            with suppress(FileNotFoundError):
                os.rename(f"{path}{suffix}", f"{kept}{suffix}")
        new.replace(path)
    return Salvaged(kept, runs)


def _is_sound(path: Path) -> bool:
    with suppress(sqlite3.DatabaseError, ValueError), closing(sqlite3.connect(path)) as connection:
        return connection.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)]
    return False


def _copy_rows(damaged: Path, new: Path) -> None:
    with (
        damaged.open("rb") as file,
        mmap(file.fileno(), 0, access=ACCESS_READ) as pages,
        closing(sqlite3.connect(new)) as target,
        target,
    ):
        runs = []
        for row in rows_in(pages, PAGE_BYTES):
            match row:
                case [str(), int(), str(), bytes()]:
                    target.execute("INSERT OR IGNORE INTO events VALUES (?,?,?,?)", row)
                case [bytes(id), bytes()] if len(id) == 32:
                    target.execute("INSERT OR IGNORE INTO blobs VALUES (?,?)", row)
                case [str(), int(), str()]:
                    target.execute("INSERT INTO seals VALUES (?,?,?)", row)
                case [str(), str(), str(), str(), int(head), str(), str() | None, int(), int()]:
                    runs.append((head, row))
        # A page that is out of use may still hold a run's row as it once was.
        for _, row in sorted(runs, key=lambda run: -run[0]):
            target.execute("INSERT OR IGNORE INTO runs VALUES (?,?,?,?,?,?,?,?,?)", row)
        for table, uid in (("events", "originator_id"), ("seals", "uid")):
            target.execute(f"DELETE FROM {table} WHERE {uid} NOT IN (SELECT uid FROM runs)")


def _examine(store: SqliteStore) -> Iterator[tuple[str, Damaged | None]]:
    for info in store.runs():
        try:
            for _ in StoredHistory(store, info).checked():
                pass
        except Damaged as damage:
            yield info.id, damage
        else:
            yield info.id, None
