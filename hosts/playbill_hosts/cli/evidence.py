"""Opens a run or a bundle by the name that a person gave."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import is_zipfile

from playbill_events.bundle.reading import MAX_EXPANDED, open_bundle
from playbill_events.errors import UsageError
from playbill_events.evidence import History, StoredHistory
from playbill_events.signing import PublicKey
from playbill_hosts.cli.context import home, stored_run
from playbill_hosts.export.verdict import key_of


def names_bundle(name: str) -> bool:
    """Whether a RUN|BUNDLE argument is a file. No run's id has a slash."""
    if "/" in name or name.lower().endswith(".zip"):
        return True
    # A file that happens to be called `last`, or like a run, must not hide that run.
    return os.path.isfile(name) and ("." in name or is_zipfile(name))


@contextmanager
def open_history(name: str, folder: Path | None, limit: int = MAX_EXPANDED) -> Iterator[History]:
    """A bundle is read without opening the store, so it needs no home."""
    if names_bundle(name):
        with open_bundle(Path(name), limit) as bundle:
            yield bundle
    else:
        with stored_run(name, folder=folder) as (store, info):
            yield StoredHistory(store, info)


def our_key() -> PublicKey | None:
    """Settings that name no usable home do not stop a bundle from being checked."""
    try:
        return key_of(home())
    except UsageError:
        return None
