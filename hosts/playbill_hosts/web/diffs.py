"""Changes to files as the page takes them: a list of files, each with its counts and its hunks."""

import re

from attrs import Factory

from playbill_actors.runs.listing import UpToDamage
from playbill_events.base import Json
from playbill_events.classes import define
from playbill_events.codec import to_data
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_projections.changes import Changes
from playbill_projections.patches import render
from playbill_projections.text import printable

AT_ONCE = 1_000_000
"""Characters of hunks in one answer. The page asks for each other file when it is unfolded."""

_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_ABOUT = ("new file mode", "deleted file mode", "old mode", "new mode", "Binary files")


@define
class _File:
    path: str = ""
    about: list[str] = Factory(list)
    lines: list[str] = Factory(list)

    def data(self) -> dict[str, Json]:
        signs = [line[:1] for line in self.lines]
        body = [line for line in self.lines if line[:1] in ("+", "-", " ")]
        # Where only some lines end in CR, that may be the very change.
        ending = "" if all(line.endswith("\r") for line in body) else "␍"
        text = "".join(f"{re.sub(chr(13) + '$', ending, line)}\n" for line in self.lines)
        return {
            "path": printable(self.path),
            "about": printable(", ".join(self.about)),
            "added": signs.count("+"),
            "removed": signs.count("-"),
            "text": verbatim(text),
        }


def verbatim(text: str) -> str:
    """Safe to show, with nothing dropped: not even the colour codes that `printable` would."""
    return printable(text.replace("\x1b", "\\x1b"))


def split_patch(text: str) -> dict[str, Json]:
    """The files of a unified diff. Each line that belongs to none is kept, as a note.

    A hunk is as long as its header says, so a removed line that starts with `-- ` is no header.
    """
    files: list[_File] = []
    notes, old, new = [], 0, 0
    for line in text.removesuffix("\n").split("\n"):
        sign, heading = line[:1], bool(files) and not files[-1].lines
        if (old > 0 or new > 0) and sign in ("+", "-", " "):
            old, new = old - (sign != "+"), new - (sign != "-")
            files[-1].lines.append(line)
        elif files and (hunk := _HUNK.match(line)):
            old, new = (int(length or 1) for length in hunk.groups())
            files[-1].lines.append(line)
        elif files and files[-1].lines and sign == "\\":
            files[-1].lines.append(line)
        elif line.startswith("diff --git "):
            names = line.removeprefix("diff --git ")
            files.append(_File(_path(names[len(names) // 2 + 1 :])))
        elif line.startswith("--- ") and not heading:
            files.append(_File(_path(line[4:])))
        elif heading and line.startswith(("--- ", "+++ ", "index ")):
            files[-1].path = files[-1].path or _path(line[4:])
        elif heading and line.startswith(_ABOUT):
            files[-1].about.append("binary" if sign == "B" else line.replace(" mode 100644", ""))
        elif line:
            notes.append(verbatim(line))
    return {"files": [file.data() for file in files], "notes": notes}


def _path(name: str) -> str:
    return "" if name == "/dev/null" else re.sub(r'^("?)[ab]/', r"\1", name.removesuffix("\t"))


def changed_files(store: Store, info: RunInfo, only: str | None = None) -> dict[str, Json]:
    """The run's net change to each file, with the notes that `diff` prints. It blocks."""
    changes = Changes()
    for record in UpToDamage()(store.records(info)):
        changes.evolve(record)
    edits, notes = changes.net_and_notes(store.blob)
    files, room = [], AT_ONCE
    for edit in (edit for edit in edits if only in (None, printable(edit.path))):
        patch = render([edit])
        parts = split_patch(patch.text)["files"]
        text = "".join(part["text"] for part in parts)
        fits = only is not None or len(text) <= room
        room -= len(text) * fits
        notes += patch.notes
        files.append(
            to_data(patch.files[0])
            | {"path": printable(edit.path), "text": text if fits else None}
            | {"about": ", ".join(filter(None, (part["about"] for part in parts)))}
        )
    return {"files": files, "notes": [printable(note) for note in (*notes, *changes.caveats())]}
