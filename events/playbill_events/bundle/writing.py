"""Writes a history as a bundle, checking it on the way so that damage is never signed."""

import json
import shutil
import tempfile
import zipfile
from typing import IO

from playbill_events.amending import chained_digest
from playbill_events.bundle.lines import bare_line, full_line
from playbill_events.bundle.manifest import BLOBS, EVENTS, MANIFEST, Manifest, write_manifest
from playbill_events.chain import Entry
from playbill_events.evidence import History
from playbill_events.requests import RequestAnswered
from playbill_events.run import RunFinished
from playbill_events.signing import SigningKey

_WORTH_DEFLATING = 4096
"""Below this, setting up the compressor costs more time than the bytes are worth."""


def write_bundle(history: History, file: IO[bytes], key: SigningKey, *, content: bool) -> int:
    """Return the size to which the bundle expands. `file` need not be seekable."""
    withheld = 0
    with (
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        # A zip takes one member at a time, and the blobs turn up among the events.
        tempfile.TemporaryFile(buffering=1 << 18) as lines,
    ):
        archive.mkdir(BLOBS, mode=0o755)
        for entry, blobs in history.checked():
            if content or _holds_no_content(entry):
                for blob_id in blobs:
                    _add_blob(archive, history, blob_id)
                line = full_line(history.id, entry, history.blob)
            else:
                withheld += 1
                line = bare_line(history.id, entry, chained_digest(entry))
            lines.write(line.encode())
        huge = lines.tell() > zipfile.ZIP64_LIMIT // 2
        lines.seek(0)
        with archive.open(EVENTS, "w", force_zip64=huge) as member:
            shutil.copyfileobj(lines, member)
        seals = tuple(history.seals())
        if not seals or seals[-1].seq < history.events:
            # A crashed or live run has an unsigned tail, and only seals outlast an import.
            seals += (key.seal(history.uid, history.events, history.head),)
        manifest = Manifest(history.id, history.uid, history.events, history.head, withheld, seals)
        archive.writestr(MANIFEST, write_manifest(manifest, key))
        return sum(member.file_size for member in archive.filelist)


def _add_blob(archive: zipfile.ZipFile, history: History, blob_id: str) -> None:
    if BLOBS + blob_id not in archive.NameToInfo:
        blob = history.blob(blob_id)
        method = zipfile.ZIP_DEFLATED if len(blob) >= _WORTH_DEFLATING else zipfile.ZIP_STORED
        archive.writestr(zipfile.ZipInfo(BLOBS + blob_id), blob, method, compresslevel=1)


def _holds_no_content(entry: Entry) -> bool:
    """A bare outcome, or who said yes or no: what a reviewer needs even when shown nothing else."""
    if entry.type == RunFinished.TYPE:
        return set(json.loads(entry.payload)) == {"outcome"}
    if entry.type != RequestAnswered.TYPE:
        return False
    fields = json.loads(entry.payload)
    return set(fields) <= {"id", "values", "by", "evidence"} and all(
        isinstance(value, bool) for value in fields.get("values", {}).values()
    )
