"""Finds a text in the spellings that a log may have of it."""

import html
import json
import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import TypeAlias

from playbill_actors.secrets.replacing import ERASED, placeholder
from playbill_events.errors import UsageError
from playbill_projections.text import without_colours

SHORTEST, LONGEST = 8, 16_384
MARK = placeholder(ERASED)

Span: TypeAlias = tuple[int, int]

_ESCAPE = r"\\{1,8}"
"""A backslash doubles with each JSON string that holds it."""
_BREAK = rf"(?:[ \t\r]|{_ESCAPE}r){{0,16}}(?:\n|{_ESCAPE}n)[^\n]{{0,24}}?"
"""A line may come with a number, a diff's sign or an indent."""
_CUT_AFTER = re.compile(r"…|\n?\[… ")
_CUT_BEFORE = " …]\n"
_CHUNK = 1 << 22


class Sought:
    """The text as it is, escaped for JSON, a URL, HTML or a shell, or what a cut left of it."""

    def __init__(self, text: str) -> None:
        """Raises UsageError, whose message never repeats the text."""
        text = text.strip()
        if len(text) < SHORTEST:
            raise UsageError(
                f"The text to erase must have at least {SHORTEST} characters, or it would be found "
                "where it is no secret. Give it on stdin, with what stands beside it if need be."
            )
        if len(text) > LONGEST:
            raise UsageError(
                f"The text to erase has over {LONGEST:,} characters. Give only the secret in it."
            )
        if "\0" in text:
            raise UsageError("What came on stdin is not text. Give the secret as UTF-8.")
        self._forms = _forms_of(text)
        if any(form in MARK or MARK in form for form in self._forms):
            raise UsageError(f"{MARK} is what erasing leaves behind. Give the secret itself.")
        wholes: list[str] = []
        words: list[str] = []
        for form in self._forms:
            lines = [line.strip() for line in form.split("\n")]
            wholes += [re.escape(form)] * bool(lines[1:]) + [_BREAK.join(map(_spelled, lines))]
            # A line of a key may be shown by itself. A line of prose is no secret by itself.
            words += [line for line in lines if len(line) >= SHORTEST and len(line.split()) == 1]
        self._pattern = re.compile("|".join(dict.fromkeys([*wholes, *map(_spelled, words)])))
        self._encoded = [
            each.encode(codec, "ignore")
            for each in dict.fromkeys([*self._forms, *sorted(words, key=len, reverse=True)])
            for codec in ("utf-16-le", "utf-16-be", "latin-1")
            if each.encode(codec, "ignore").decode(codec) == each
        ]

    def spans(self, text: str) -> list[Span]:
        """In order, and apart."""
        if len(text) < SHORTEST:
            return []
        found = [match.span() for match in self._pattern.finditer(text)]
        if "…" not in text:
            return found
        merged: list[Span] = []
        cut_off = (span for form in self._forms for span in _cut_off(form, text))
        for start, end in sorted([*found, *cut_off]):
            if merged and start < merged[-1][1]:
                start, end = merged[-1][0], max(end, merged.pop()[1])
            merged.append((start, end))
        return merged

    def replaced(self, text: str) -> str:
        spans = self.spans(text)
        return without(text, spans, 0) if spans else text

    def is_in(self, content: bytes) -> bool:
        wide = any(each in content for each in self._encoded)
        return wide or bool(self.spans(content.decode(errors="surrogateescape")))

    def replaced_in(self, content: bytes) -> bytes:
        text = self.replaced(content.decode(errors="surrogateescape"))
        content = text.encode(errors="surrogateescape")
        for each in self._encoded:
            content = content.replace(each, MARK.encode())
        return content

    def is_in_file(self, path: Path) -> bool:
        """Raises OSError."""
        with path.open("rb") as file:
            tail = b""
            while chunk := file.read(_CHUNK):
                if self.is_in(tail + chunk):
                    return True
                tail = chunk[-8 * LONGEST :]
        return False


def without(piece: str, spans: list[Span], offset: int) -> str:
    """The piece starts at `offset` of the text with these spans. A span's start gets the mark."""
    kept, done = [], 0
    for start, end in ((start - offset, end - offset) for start, end in spans):
        if end > 0 and start < len(piece):
            kept += [piece[done:start], MARK] if start >= 0 else []
            done = end
    return "".join(kept) + piece[done:]


def _forms_of(text: str) -> list[str]:
    """Copying from a terminal, a page or a Mac changes a text in ways that nobody can see."""
    plain = without_colours(text).replace("\xa0", " ").strip()
    forms = (text, plain, unicodedata.normalize("NFC", plain), unicodedata.normalize("NFD", plain))
    return [form for form in dict.fromkeys(forms) if len(form) >= SHORTEST]


def _cut_off(sought: str, text: str) -> Iterator[Span]:
    """Long output loses its middle, and a title its end, wherever that falls."""
    for cut in _CUT_AFTER.finditer(text):
        at, start = cut.start(), max(cut.start() - len(sought), 0) - 1
        while (start := text.find(sought[:SHORTEST], start + 1, at)) != -1:
            if sought.startswith(text[start:at]):
                yield start, at
    for cut in re.finditer(re.escape(_CUT_BEFORE), text):
        at, last = cut.end(), cut.end() - 1
        while (last := text.find(sought[-SHORTEST:], last + 1, at + len(sought))) != -1:
            if sought.endswith(text[at : last + SHORTEST]):
                yield at, last + SHORTEST


def _spelled(line: str) -> str:
    return "".join(_run_of(char, len([*run])) for char, run in groupby(line))


def _run_of(char: str, times: int) -> str:
    if char.isascii() and char.isalnum():
        return char * times
    encoded = "(?i:{})".format("".join(f"%{byte:02x}" for byte in char.encode()))
    if char == "\\":
        return rf"(?:\\{{{times},{times * 8}}}|{encoded}{{{times}}})"
    units = re.findall("....", char.encode("utf-16-be").hex())
    forms = [rf"\\{{0,8}}{re.escape(char)}", encoded]
    forms.append("".join(f"{_ESCAPE}u(?i:{unit})" for unit in units))
    if char < " " and len(short := json.dumps(char)[2:-1]) == 1:
        forms.append(_ESCAPE + short)
    others = {"'": ["'\"'\"'", "'\\''", "&#39;"], " ": ["+"]}.get(char, [])
    others += [html.escape(char)] * (html.escape(char) != char)
    return f"(?:{'|'.join([*map(re.escape, others), *forms])}){{{times}}}"
