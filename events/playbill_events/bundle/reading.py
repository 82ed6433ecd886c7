"""Reads a stranger's bundle. Nothing in it is run, and nothing is unpacked to a path."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from hashlib import sha256
from io import BufferedReader, RawIOBase
from pathlib import Path
from typing import cast

from playbill_events.amending import chained_digest
from playbill_events.base import Record
from playbill_events.bundle.lines import bare_line, full_line, read_line, says_the_same
from playbill_events.bundle.manifest import BLOBS, EVENTS, MANIFEST, read_manifest
from playbill_events.chain import Entry
from playbill_events.codec import blob_ids, decode
from playbill_events.errors import UNREADABLE, Damaged, StoreError, UsageError, cannot
from playbill_events.evidence import ChainCheck, History
from playbill_events.signing import Seal

MIB = 1024 * 1024
MAX_EXPANDED = 1024 * MIB
"""The default limit on a whole bundle. One blob or line may take an eighth of the limit."""
MAX_MANIFEST = 16 * MIB

_MEMBER = re.compile(r"manifest\.json|events\.jsonl|blobs/(?:[0-9a-f]{64})?")
_BROKEN_ZIP = (zipfile.BadZipFile, zlib.error, EOFError, OSError, NotImplementedError, ValueError)
_ENCRYPTED = 0x41


@contextmanager
def open_bundle(path: Path, limit: int = MAX_EXPANDED) -> Iterator["Bundle"]:
    """Raises UsageError for a file that is no bundle of a known format, or expands past `limit`."""
    try:
        with path.open("rb"):
            pass
    except OSError as error:
        raise UsageError(cannot(f"read {path}", error)) from None
    try:
        archive = zipfile.ZipFile(path)
    except _BROKEN_ZIP:
        raise UsageError(
            f"{path} is not a Playbill bundle: it is no zip file, or it is cut short. "
            "Download or export it again."
        ) from None
    with archive:
        _check_members(archive, path, limit)
        yield Bundle(archive, path, limit)


def _check_members(archive: zipfile.ZipFile, path: Path, limit: int) -> None:
    def refuse(problem: str) -> UsageError:
        return UsageError(f"{path} is not a Playbill bundle: {problem}.")

    members = archive.infolist()
    for member in members:
        name = member.orig_filename
        if name.startswith(("/", "\\")) or ".." in re.split(r"[/\\]", name):
            raise refuse(f"the path {name[:100]!a} leaves the archive")
    for needed in (MANIFEST, EVENTS):
        if needed not in archive.NameToInfo:
            wrapped = any(member.filename.endswith(".zip") for member in members)
            raise refuse(f"it has no {needed}" + (". Unpack the zip inside it" if wrapped else ""))
    # Reading stops at a member's stated size, so an archive gains nothing by lying about it.
    sizes = [member.file_size for member in members]
    blobs = [member.file_size for member in members if member.filename.startswith(BLOBS)]
    if sum(sizes) > limit or max(blobs, default=0) > limit // 8:
        raise UsageError(
            f"{path} expands to {sum(sizes) / MIB:,.0f} MiB; the limit is {limit // MIB:,} MiB, "
            "or an eighth of that for one blob. If you trust it, give import a --max-size."
        )
    if archive.getinfo(MANIFEST).file_size > MAX_MANIFEST:
        raise refuse(f"its {MANIFEST} expands past the limit of {MAX_MANIFEST // MIB} MiB")
    for member in members:
        if not _MEMBER.fullmatch(member.orig_filename):
            raise refuse(f"it holds {member.orig_filename[:100]!a}, which no bundle does")
        plain = member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
        if member.flag_bits & _ENCRYPTED or not plain:
            raise refuse(
                f"{member.filename} is encrypted, or packed by another method than deflate"
            )
    if len(archive.NameToInfo) != len(members):
        raise refuse("two of its files have the same name")


class Bundle(History):
    """A run's history, read from an exported zip file."""

    def __init__(self, archive: zipfile.ZipFile, path: Path, limit: int) -> None:
        self._archive, self._path, self._longest = archive, path, limit // 8
        try:
            content = self._read(MANIFEST)
        except _BROKEN_ZIP:
            raise UsageError(f"{path} is corrupt. Download or export it again.") from None
        self.manifest, self.exporter, self._genuine = read_manifest(content, path)
        self.id, self.uid = self.manifest.id, self.manifest.uid
        self.events, self.withheld = self.manifest.events, self.manifest.withheld
        self.imported = self.events
        self.blob = lru_cache(maxsize=8)(self._read_blob)

    def seals(self) -> Sequence[Seal]:
        return self.manifest.seals

    def checked(self) -> Iterator[tuple[Entry, list[str]]]:
        check, withheld = ChainCheck(self.seals()), 0
        unused = {name for name in self._archive.NameToInfo if name.startswith(BLOBS)} - {BLOBS}
        for seq, raw in enumerate(self._lines(), 1):
            try:
                line = raw.decode()
                found = read_line(line)
                if isinstance(found, Entry):
                    check.take(found, chained_digest(found))
                    for blob_id in (blobs := blob_ids(found.payload)):
                        self._check_blob(seq, blob_id, unused)
                    expected = self._expected(found, len(raw))
                else:
                    check.take(*found)
                    withheld += 1
                    expected = bare_line(self.id, *found)
                if not says_the_same(line, expected):
                    raise Damaged(seq, "its record was edited, and differs from what was hashed")
            except UNREADABLE:
                raise Damaged(seq, "its line is not an event record") from None
            if isinstance(found, Entry):
                yield found, blobs
            elif withheld > self.withheld:
                raise Damaged(seq, "a payload was removed after the bundle was signed")
        check.finish(self.events, None if self.withheld else (self.id, self.uid))
        if check.hash != self.manifest.head:
            raise Damaged(check.seq, "the chain was rewritten; it does not end at the signed head")
        if not self._genuine or withheld != self.withheld:
            raise Damaged(None, "the manifest does not match its signature")
        if unused:
            raise Damaged(None, f"{min(unused)} was added; no event refers to it")
        self.head, self.erasures = check.hash, check.erasures

    def _check_blob(self, seq: int, blob_id: str, unused: set[str]) -> None:
        name = BLOBS + blob_id
        if name in unused or name not in self._archive.NameToInfo or name == BLOBS:
            try:
                self.blob(blob_id)
            except StoreError:
                raise Damaged(seq, f"its blob {blob_id[:64]!a} is changed or gone") from None
            unused.discard(name)

    def _expected(self, entry: Entry, length: int) -> str:
        """The line as it should be. It holds each moved value, which bounds what they may cost."""

        def load(blob_id: str) -> bytes:
            nonlocal length
            content = self.blob(blob_id)
            length -= len(content)
            if length < 0:
                raise Damaged(entry.seq, "its record was edited, and lacks what was hashed")
            return content

        return full_line(self.id, entry, load)

    def _lines(self) -> Iterator[bytes]:
        count = 0
        try:
            with BufferedReader(cast(RawIOBase, self._archive.open(EVENTS)), 65536) as file:
                while line := file.readline(self._longest + 1):
                    count += 1
                    if len(line) > self._longest:
                        raise UsageError(
                            f"Line {count} of {self._path} expands past the limit of "
                            f"{self._longest // MIB} MiB. If you trust it, raise --max-size."
                        )
                    yield line
        except _BROKEN_ZIP:
            raise Damaged(count + 1, f"{EVENTS} cannot be unpacked from here on") from None

    def entries(self) -> Iterator[Entry]:
        """The whole history, none of it before all of it is checked. Raises Damaged."""
        if self.withheld:
            raise UsageError(
                f"{self._path} was exported with --no-content, so it can only be verified. "
                "Export the run again with its content."
            )
        if not self.head:
            for _ in self.checked():
                pass
        return (e for line in self._lines() if isinstance(e := read_line(line.decode()), Entry))

    def records(self) -> Iterator[Record]:
        """As `entries`, decoded."""
        return (decode(self.id, entry, self.blob) for entry in self.entries())

    def _read_blob(self, blob_id: str) -> bytes:
        try:
            content = self._read(BLOBS + blob_id)
            if sha256(content).hexdigest() == blob_id:
                return content
        except (KeyError, *_BROKEN_ZIP):
            pass
        raise StoreError(f"The blob {blob_id[:64]!a} in {self._path} is changed or gone.")

    def _read(self, name: str) -> bytes:
        member = self._archive.getinfo(name)
        with self._archive.open(member) as file:
            # Without a count, zipfile inflates all that there is before it cuts to size.
            return file.read(member.file_size)
