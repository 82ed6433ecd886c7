"""Opens the store at a location, and finds runs in it."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from playbill_events.errors import UsageError, quoted, way_to_extra
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo

_lock = threading.Lock()
_open: dict[str, Store] = {}


@contextmanager
def open_store(location: str) -> Iterator[Store]:
    """Open a `postgresql://` URL or a SQLite file.

    Everyone in the process shares one store per location, so that their commits are grouped.
    It closes when the last of them leaves.
    """
    with _lock:
        store = _open[location] = _open.get(location) or _connect(location)
        store.users += 1
    try:
        yield store
    finally:
        with _lock:
            store.users -= 1
            if not store.users:
                del _open[location]
                store.close()


def _connect(location: str) -> Store:
    if location.startswith(("postgresql://", "postgres://")):
        try:
            from playbill_events.store.postgres import PostgresStore
        except ImportError:
            raise UsageError(
                f"A PostgreSQL store needs the fleet extra. {way_to_extra('fleet')}"
            ) from None
        return PostgresStore(location)
    from playbill_events.store.sqlite import SqliteStore

    return SqliteStore(Path(location))


def _upwards(folder: Path) -> Iterator[Path]:
    """It ends at a repository's top: a run in the home folder is not every project's `last`."""
    for each in (folder, *folder.parents):
        yield each
        if os.path.lexists(each / ".git"):
            return


def find_run(
    store: Store, name: str, workspace: Path, *, anywhere: bool, above: bool = True
) -> RunInfo:
    """Resolve an id, a unique prefix or `last`.

    `last` is the workspace's latest run; with `anywhere`, failing that, the latest of all.
    With `above`, `workspace` may be any folder inside it.
    """
    if name == "last":
        folders = _upwards(workspace) if above else [workspace]
        found = next(filter(None, map(store.latest, map(str, folders))), None)
        found = found or (store.latest() if anywhere else None)
        if found is None:
            if anywhere:
                raise UsageError("There is no run yet. `playbill run` starts one.")
            raise UsageError(
                f"There is no run yet in {workspace}. Go to the run's workspace, or give its id: "
                "`playbill runs` lists them."
            )
        return found
    matches = store.named(name) if name.isascii() and name.isprintable() and name else []
    if not matches:
        raise UsageError(f"There is no run {quoted(name)}. `playbill runs` lists them.")
    if len(matches) > 1:
        names = ", ".join(match.id for match in matches)
        raise UsageError(f"{quoted(name)} fits several runs ({names}). Give more of the id.")
    return matches[0]
