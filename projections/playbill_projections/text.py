"""Puts values into words, and makes other people's text safe and short enough to show."""

import re
from collections import Counter
from collections.abc import Sequence

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*m")
_PLAIN = bytes([9, 10, *range(32, 127)])
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

WITHHELD = "[withheld]"
"""Stands for any text in an export without content."""


def without_colours(text: str) -> str:
    return _ESCAPES.sub("", text)


def printable(text: str) -> str:
    """Text that cannot steer a terminal: colours are dropped and other controls are spelled out."""
    if text.isascii() and not text.encode().translate(None, _PLAIN):
        return text
    text = without_colours(text.replace("\r\n", "\n"))
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def as_redrawn(line: str) -> str:
    """The last state of a line of output that a progress bar drew over and over."""
    return line.rstrip("\r").rpartition("\r")[2]


def one_line(text: str, width: int = 100) -> str:
    return cut(printable(" ".join(text[: width * 4].split())), width)


def cut(line: str, width: int) -> str:
    return line if len(line) <= width else line[: width - 1] + "…"


def head_and_tail(text: str, limit: int) -> str:
    """At most about `limit` characters, from both ends, saying how much is missing."""
    if len(text) <= limit:
        return text
    half = limit // 2
    gap = f"[… {len(text) - 2 * half:,} characters left out …]"
    return f"{text[:half]}\n{gap}\n{text[len(text) - half :]}"


def fence_for(text: str, least: int = 3) -> str:
    """A Markdown code fence that nothing in the text can close."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code_span(text: str, width: int = 100) -> str:
    """One line of Markdown in which nothing can link, mention or mark up. Empty for no text."""
    line = one_line(text, width)
    fence, pad = fence_for(line, 1), " " * ("`" in line)
    return line and f"{fence}{pad}{line}{pad}{fence}"


def some_names(paths: Sequence[str], limit: int = 10) -> str:
    more = f" and {len(paths) - limit:,} more" if len(paths) > limit else ""
    return ", ".join(paths[:limit]) + more


def spell_answer(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    return ", ".join(map(str, value)) if isinstance(value, list) else str(value)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def tallied(counts: Counter[str]) -> str:
    """Such as `3 success, 1 failed`."""
    return ", ".join(f"{number:,} {word}" for word, number in counts.most_common())


def duration(seconds: float) -> str:
    """Such as `6 s`, `2 min 5 s` or `3 h 20 min`."""
    minutes, rest = divmod(max(round(seconds), 0), 60)
    hours, minutes = divmod(minutes, 60)
    parts = ((hours, "h"), (minutes, "min"), (0 if hours else rest, "s"))
    return " ".join(f"{number} {unit}" for number, unit in parts if number) or "0 s"


def moment(time: str) -> str:
    """A time in the log, to the second."""
    return f"{time[:10]} {time[11:19]} UTC"


def money(cost: float | None) -> str:
    if cost is None:
        return "cost unknown"
    return f"${cost:.4f}" if 0 < cost < 0.1 else f"${cost:,.2f}"


def suggestion(word: str, known: list[str]) -> str:
    """A sentence that points from a wrong name to the right ones."""
    from difflib import get_close_matches

    if close := get_close_matches(word, known, n=1):
        return f'Did you mean "{close[0]}"?'
    return f"Choose from: {', '.join(sorted(known))}." if known else ""
