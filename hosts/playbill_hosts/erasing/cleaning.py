"""Works out what the events of a run and its forks are without a text. It changes nothing."""

import os
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeAlias, get_args

import attrs
from attrs import Factory

from playbill_actors.workspace.disk import read_inside, stamp_inside
from playbill_actors.workspace.stamps import stamp_digest
from playbill_events import codec
from playbill_events.agent import ModelCalled, ModelReplied, ModelStreamed
from playbill_events.base import EVENT_TYPES, Json
from playbill_events.blobs import name_blob
from playbill_events.chain import Entry
from playbill_events.classes import define, frozen
from playbill_events.commits import CommitsRecorded
from playbill_events.errors import PlaybillError
from playbill_events.files import FilesBased, FileVersion, disk_name
from playbill_events.program import CommandPrinted, CommandStarted
from playbill_events.run import RunForked, RunStarted
from playbill_events.store.base import Store
from playbill_events.store.rows import Ahead, RunInfo
from playbill_events.tools import ToolPrinted
from playbill_events.triggers import JobPrinted
from playbill_hosts.erasing.sought import Sought, without

_STREAMED = {each.TYPE for each in (ModelStreamed, CommandPrinted, ToolPrinted, JobPrinted)}
_NAMING = (RunStarted.TYPE, RunForked.TYPE)
_NAMES = ("id", "uid", "parent", "parent_uid", "parent_hash")
_ENDS = ("before", "after")

_Piece: TypeAlias = tuple[Entry, Json, object]
"""A streamed event, its data, and what tells its effect from that actor's others."""


@frozen
class Cleaned:
    """An event that held the text, and its payload without it."""

    entry: Entry
    payload: bytes
    files: tuple[str, ...] = ()


@define
class Cleaner:
    """For one run with its forks, which must be read parents first."""

    store: Store
    sought: Sought
    folders: list[Path]
    """Their workspaces."""
    cleaned: dict[str, list[Cleaned]] = Factory(dict)
    """By the uid of the run that stores the event."""
    blobs: dict[str, bytes] = Factory(dict)
    spares: list[FileVersion] = Factory(list)
    """The versions that have a private copy."""
    on_disk: set[Path] = Factory(set)
    """The files in the workspaces that were seen to hold the text still."""
    amended_before: bool = False
    _holding: dict[str, bool] = Factory(dict)
    _stand_ins: dict[tuple[str, str], str] = Factory(dict)
    _without_commits: dict[str, list[tuple[int, bool]]] = Factory(dict)
    """By uid: the events from which on a run's commits are withheld, or no longer."""
    _held: set[str] = Factory(set)
    _files: list[str] = Factory(list)

    def read(self, info: RunInfo) -> None:
        """Raises PlaybillError, also if the text is something that the log cannot do without."""
        ahead: Ahead = {}
        load = partial(self.store.blob, ahead=ahead)
        inherited = self._without_commits.get(info.parent_uid or "", [])
        turns = [turn for turn in inherited if turn[0] <= info.parent_seq]
        self._without_commits[info.uid], found = turns, list[Cleaned]()
        pieces: list[_Piece] = []
        began: dict[str, int] = {}
        for entry in self.store.entries(info, info.parent_seq, info.head, ahead):
            self.amended_before |= entry.amendment is not None
            fields = codec.fields_of(entry.payload, load)
            self._check(entry, fields)
            if entry.type in _STREAMED:
                pieces.append((entry, fields, fields.get("call_id") or began.get(entry.actor)))
                continue
            if entry.type in (ModelCalled.TYPE, CommandStarted.TYPE):
                began[entry.actor] = entry.seq
            self._held, self._files = set(fields.pop("$blobs", ())), []
            if entry.type == CommitsRecorded.TYPE:
                clean = self._commits(fields, entry.seq, turns)
            else:
                clean = self._value(fields, of_files=entry.type.startswith("files."))
            if entry.type == FilesBased.TYPE:
                turns.append((entry.seq, False))
            if clean != fields:
                if entry.type == ModelReplied.TYPE:
                    _drop_signed(fields["message"], clean["message"])
                found.append(self._cleaned(entry, clean))
        self._held, self._files = set(), []
        found += self._streams(pieces)
        self.cleaned[info.uid] = sorted(found, key=lambda each: each.entry.seq)

    def _check(self, entry: Entry, fields: Json) -> None:
        settings = fields.get("settings") or {}
        fixed = {
            "the path of a step or an agent": [entry.actor],
            "the time of an event": [entry.time],
            "the run's id": [fields.get(name, "") for name in _NAMES if entry.type in _NAMING],
            "the name of its folder": [settings.get(name, "") for name in ("workspace", "origin")],
        }
        for what, texts in fixed.items():
            if any(map(self.sought.spans, texts)):
                raise PlaybillError(f"The text is in {what}, which its log cannot do without.")

    def _cleaned(self, entry: Entry, fields: Json) -> Cleaned:
        held = sorted(self._held.intersection(_blobs_in(fields)))
        payload, moved = codec.encode_fields(fields, held)
        self.blobs |= moved
        return Cleaned(entry, payload, tuple(self._files))

    def _streams(self, pieces: list[_Piece]) -> Iterator[Cleaned]:
        """A text may be split over any number of pieces, with other events between them."""
        streams: dict[tuple[str, str, str, object], list[Json]] = {}
        before = [dict(fields) for _, fields, _ in pieces]
        for entry, fields, effect in pieces:
            for name in fields.keys() - {"call_id"}:
                key = name, entry.actor, entry.type, effect
                streams.setdefault(key, []).append(fields)
        for (name, *_), stream in streams.items():
            # A stream may stop anywhere: its last piece comes only with the result.
            spans, offset = self.sought.spans("".join(each[name] for each in stream) + "…"), 0
            for fields in stream if spans else ():
                fields[name], offset = (
                    without(fields[name], spans, offset),
                    offset + len(fields[name]),
                )
        for (entry, fields, _), old in zip(pieces, before, strict=True):
            if "call_id" in fields:
                fields["call_id"] = self.sought.replaced(fields["call_id"])
            if fields != old:
                yield self._cleaned(entry, fields)

    def _commits(self, fields: Json, seq: int, turns: list[tuple[int, bool]]) -> Json:
        """Objects go together, as when they are recorded; and so do the commits built on them."""
        contents = [each["content"]["id"] for each in fields.get("objects", ())]
        if contents and ((turns and turns[-1][1]) or any(map(self._holds, contents))):
            turns.append((seq, True))
            fields = {name: value for name, value in fields.items() if name != "objects"}
            fields["withheld"] = "a text was erased from them, or from those before them"
        return self._value(fields, of_files=False)

    def _value(self, value: Json, *, of_files: bool) -> Json:
        if isinstance(value, str):
            return self.sought.replaced(value)
        if isinstance(value, list):
            kept = (each for each in value if not self._is_named_by_it(each, of_files))
            return [self._value(each, of_files=of_files) for each in kept]
        if not isinstance(value, dict):
            text = str(value) if type(value) is int else ""
            return self.sought.replaced(text) if self.sought.spans(text) else value
        if self._is_blob(value):
            return self._output(value)
        if _is_change(value):
            value = value | {end: self._version(value["path"], value[end]) for end in _ENDS}
        named = ((self.sought.replaced(name), each) for name, each in value.items())
        return {name: self._value(each, of_files=of_files) for name, each in named}

    def _is_named_by_it(self, item: Json, of_files: bool) -> bool:
        """Such a file leaves the log, or a fork would make one with the mark for its name."""
        if not (isinstance(item, dict) and (of_files or _is_change(item))):
            return False
        return any(self.sought.spans(item.get(name, "")) for name in ("path", "to"))

    def _is_blob(self, value: Json) -> bool:
        return value.keys() == {"id", "size"} and str(value["id"]) in self._held

    def _holds(self, blob_id: str) -> bool:
        if blob_id not in self._holding:
            self._holding[blob_id] = self.sought.is_in(self.store.blob(blob_id))
        return self._holding[blob_id]

    def _output(self, blob: Json) -> Json:
        if not self._holds(blob["id"]):
            return blob
        named = name_blob(content := self.sought.replaced_in(self.store.blob(blob["id"])))
        self.blobs[named.id] = content
        self._held.add(named.id)
        return {"id": named.id, "size": named.size}

    def _version(self, path: str, version: Json) -> Json:
        if version and version.get("spare"):
            self.spares.append(codec.from_data(version, FileVersion))
        content = version and version.get("content")
        if not (content and self._is_blob(content) and self._holds(content["id"])):
            return version
        self._files.append(path)
        if (key := (path, content["id"])) not in self._stand_ins:
            self._stand_ins[key] = self._stand_in(disk_name(path), self.store.blob(content["id"]))
        kept = {name: value for name, value in version.items() if name != "content"}
        return kept | {"digest": self._stand_ins[key], "withheld": "secret"}

    def _stand_in(self, path: str, content: bytes) -> str:
        """A withheld file is known by its stamp, so one that is still there is no change."""
        stamps = []
        for folder in self.folders:
            with suppress(PlaybillError):
                stamp, file = stamp_inside(folder, path), read_inside(folder, path)
                if stamp and file and self.sought.is_in(file.content):
                    self.on_disk.add(folder / path)
                    stamps += [stamp] * (file.content == content)
        return stamp_digest(stamps[0]) if stamps else os.urandom(8).hex()


def _is_change(value: dict[str, Json]) -> bool:
    """By its shape, so that it is known in any type of event."""
    if value.keys() != {"path", *_ENDS} or not isinstance(value["path"], str):
        return False
    ends = [value[end] for end in _ENDS if value[end] is not None]
    return bool(ends) and all(
        isinstance(end, dict) and {"mode", "digest"} <= {*end} for end in ends
    )


def _blobs_in(value: Json) -> Iterator[str]:
    if isinstance(value, dict) and value.keys() == {"id", "size"}:
        yield str(value["id"])
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _blobs_in(each)


def _drop_signed(old: Json, new: Json) -> None:
    """A vendor refuses thinking that is not as it signed it, and may have encrypted the text."""
    if any(old.get(name) != new.get(name) for name in ("thinking", "opaque")):
        new.pop("opaque", None)


@cache
def format_words() -> frozenset[str]:
    """The names of events and of their fields, and the values that fields choose among."""
    words, seen = set(EVENT_TYPES), set()
    waiting: list[Any] = list(EVENT_TYPES.values())
    while waiting:
        if isinstance(kind := waiting.pop(), str):
            words.add(kind)
        elif not isinstance(kind, type):
            waiting += get_args(kind)
        elif issubclass(kind, Enum):
            waiting += [each.value for each in kind]
        elif attrs.has(kind) and kind not in seen:
            seen.add(kind)
            waiting += [part for field in attrs.fields(kind) for part in (field.name, field.type)]
    return frozenset(words)
