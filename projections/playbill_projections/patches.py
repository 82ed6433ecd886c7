"""Writes changes to files in the form that `git apply` takes."""

import hashlib
import zlib
from base64 import b85encode
from collections.abc import Iterable, Iterator
from string import ascii_letters
from typing import NamedTuple

from playbill_events.classes import frozen
from playbill_events.files import FileMode, FilesBased, Withheld, disk_name
from playbill_projections.lines import Span, differences, is_binary, merge, split_lines

CONTEXT = 3

_MODES = {"file": b"100644", "executable": b"100755", "link": b"120000"}
_LENGTHS = (ascii_letters[26:] + ascii_letters[:26]).encode()
WHY_WITHHELD = {
    "secret": "it holds a secret",
    "size": "it is over the size limit",
    "lost": "git no longer had its earlier content",
    "unreadable": "it could not be read",
}


class File(NamedTuple):
    """One version of a file, with its content at hand."""

    mode: FileMode
    content: bytes


@frozen
class Edit:
    """A change with its content at hand. `before` is None for a new file, `after` for a deleted."""

    path: str
    before: File | None
    after: File | None
    withheld: Withheld = ""
    """If set, the log has the name only, and both sides are None."""


@frozen
class FileStat:
    """How much a patch changes one file."""

    path: str
    added: int = 0
    removed: int = 0
    binary: bool = False
    withheld: Withheld = ""


@frozen
class Patch:
    """Changes to files, for `git apply` and for people."""

    data: bytes
    """For `git apply`."""
    text: str
    """For people: binary content is left out. It may hold control characters."""
    files: tuple[FileStat, ...]
    notes: tuple[str, ...]
    """What the patch leaves out, or has too much of."""


def object_id(content: bytes, like: str = "") -> str:
    """The id that git gives content, in a repository whose other ids are `like` this one."""
    name = "sha256" if len(like) == 64 else "sha1"
    return hashlib.new(name, b"blob %d\0" % len(content) + content).hexdigest()


def withheld_note(path: str, withheld: Withheld) -> str:
    return f"Skipped {path}: {WHY_WITHHELD[withheld]}, so the log does not have it."


def merge_files(base: File | None, ours: File | None, theirs: File | None) -> list[File | None]:
    """The one file that has both sides' changes, or an empty list if they conflict."""
    if base == ours or ours == theirs:
        return [theirs]
    if base == theirs:
        return [ours]
    if not (base and ours and theirs) or "link" in (base.mode, ours.mode, theirs.mode):
        return []
    content = merge(base.content, ours.content, theirs.content)
    mode = ours.mode if theirs.mode == base.mode else theirs.mode
    return [] if content is None else [File(mode, content)]


def render(
    edits: Iterable[Edit], notes: Iterable[str] = (), base: FilesBased | None = None
) -> Patch:
    """Paths start at the top of the base's repository: `git apply` passes over any others."""
    revision, prefix = (base.revision or "", base.prefix) if base else ("", "")
    data, shown, stats, remarks = list[bytes](), list[bytes](), [], list(notes)
    for edit in edits:
        if edit.withheld:
            remarks.append(withheld_note(edit.path, edit.withheld))
            stats.append(FileStat(edit.path, withheld=edit.withheld))
            continue
        added, removed, binary = 0, 0, False
        for before, after in _sides(edit):
            old, new = (file.content if file else b"" for file in (before, after))
            names = _name(b"a/", prefix + edit.path), _name(b"b/", prefix + edit.path)
            part = _header(names, before, after, revision)
            if old != new and (is_binary(old) or is_binary(new)):
                binary = True
                data.append(part + b"GIT binary patch\n" + _literal(new) + _literal(old))
                shown.append(part + b"Binary files %s and %s differ\n" % names)
                continue
            if old != new:
                lines = split_lines(old)
                spans = differences(lines, split_lines(new))
                added += sum(len(span.lines) for span in spans)
                removed += sum(span.stop - span.start for span in spans)
                part += _label(b"---", names[0], before) + _label(b"+++", names[1], after)
                part += b"".join(_hunks(lines, spans))
            data.append(part)
            shown.append(part)
        stats.append(FileStat(edit.path, added, removed, binary))
    text = b"".join(shown).decode(errors="replace")
    return Patch(b"".join(data), text, tuple(stats), tuple(remarks))


def _sides(edit: Edit) -> list[tuple[File | None, File | None]]:
    before, after = edit.before, edit.after
    if before and after and (before.mode == "link") != (after.mode == "link"):
        return [(before, None), (None, after)]
    return [(before, after)] if before != after else []


def _name(side: bytes, path: str) -> bytes:
    raw = side + disk_name(path).encode(errors="surrogateescape")
    if path.isprintable() and not path.endswith(" ") and '"' not in path and "\\" not in path:
        return raw
    plain = set(range(32, 127)) - set(b'"\\')
    return b'"%s"' % b"".join(bytes([c]) if c in plain else b"\\%03o" % c for c in raw)


def _label(mark: bytes, name: bytes, file: File | None) -> bytes:
    if file is None:
        return mark + b" /dev/null\n"
    return b"%s %s%s\n" % (mark, name, b"\t" if b" " in name else b"")


def _header(
    names: tuple[bytes, bytes], before: File | None, after: File | None, like: str
) -> bytes:
    header, mode = b"diff --git %s %s\n" % names, b""
    if before and after and before.mode == after.mode:
        mode = b" " + _MODES[after.mode]
    elif before and after:
        header += b"old mode %s\nnew mode %s\n" % (_MODES[before.mode], _MODES[after.mode])
    elif after:
        header += b"new file mode %s\n" % _MODES[after.mode]
    elif before:
        header += b"deleted file mode %s\n" % _MODES[before.mode]
    none = "0" * len(object_id(b"", like))
    old, new = (object_id(file.content, like) if file else none for file in (before, after))
    if old == new:
        return header
    # Git takes a binary patch only with whole ids.
    width = None if any(file and is_binary(file.content) for file in (before, after)) else 7
    return header + f"index {old[:width]}..{new[:width]}".encode() + mode + b"\n"


def _literal(content: bytes) -> bytes:
    packed = zlib.compress(content)
    rows = (packed[start : start + 52] for start in range(0, len(packed), 52))
    body = b"".join(b"%c%s\n" % (_LENGTHS[len(row) - 1], b85encode(row, pad=True)) for row in rows)
    return b"literal %d\n%s\n" % (len(content), body)


def _hunks(old: list[bytes], spans: list[Span]) -> Iterator[bytes]:
    groups: list[list[Span]] = []
    for span in spans:
        if groups and span.start - groups[-1][-1].stop <= 2 * CONTEXT:
            groups[-1].append(span)
        else:
            groups.append([span])
    shift = 0
    for group in groups:
        first, last = max(group[0].start - CONTEXT, 0), min(group[-1].stop + CONTEXT, len(old))
        growth = sum(len(span.lines) - (span.stop - span.start) for span in group)
        ranges = _range(first, last - first), _range(first + shift, last - first + growth)
        yield b"@@ -%s +%s @@\n" % ranges
        at, shift = first, shift + growth
        for span in group:
            yield from _marked(b" ", old[at : span.start])
            yield from _marked(b"-", old[span.start : span.stop])
            yield from _marked(b"+", span.lines)
            at = span.stop
        yield from _marked(b" ", old[at:last])


def _range(start: int, count: int) -> bytes:
    return b"%d" % (start + 1) if count == 1 else b"%d,%d" % (start + bool(count), count)


def _marked(mark: bytes, lines: Iterable[bytes]) -> Iterator[bytes]:
    for line in lines:
        yield mark + line + (b"" if line.endswith(b"\n") else b"\n\\ No newline at end of file\n")
