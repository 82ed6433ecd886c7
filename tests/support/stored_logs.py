"""Every log that an earlier release wrote, and copies of a log in another store."""

import shutil
from pathlib import Path

from playbill_events.codec import blob_ids
from playbill_events.store.opening import open_store
from playbill_events.store.rows import Batch

STORES = sorted((Path(__file__).parents[1] / "durability").glob("*.db"))


def open_copy(path, folder):
    return open_store(str(shutil.copy(path, folder / "store.db")))


def copy_runs(source, target):
    for info in reversed(source.runs()):
        entries = tuple(source.entries(info, info.parent_seq))
        blobs = {name: source.blob(name) for entry in entries for name in blob_ids(entry.payload)}
        target.commit(Batch(info, entries, blobs, creates=True))
