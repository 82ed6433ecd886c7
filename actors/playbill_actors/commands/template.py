"""Fills a command's text in with its arguments. It does no I/O.

The text is taken apart first, so an argument can never become an embedded command.
"""

import re
from collections.abc import Mapping

from playbill_actors.processes.quoting import Unquotable, splice
from playbill_events.classes import frozen

_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|(\S+)""")
# The last choice is inline code, so that `#REF!` and the like begin no command.
_EMBEDDED = re.compile(
    r"^[ \t]*```![ \t]*\n(?P<block>(?:(?![ \t]*```).*\n)*)[ \t]*```|!`(?P<line>[^`\n]+)`|`[^`\n]+`",
    re.MULTILINE,
)
# A sum such as $150, $1,500 or $2M is no argument.
_PLACE = re.compile(
    r"(?P<escaped>\\)?\$(?:ARGUMENTS\[(?P<index>\d{1,3})\]|(?P<all>ARGUMENTS)\b"
    r"|(?P<number>\d)(?!\w|[.,]\d)|\{(?P<variable>CLAUDE_\w+)\})"
)


@frozen
class Filled:
    """A message with a gap between each two `texts`, for the output of one of the `commands`."""

    texts: tuple[str, ...]
    commands: tuple[str, ...]


def fill(
    body: str, arguments: str, variables: Mapping[str, str], *, hinted: bool = False
) -> Filled:
    """Raises Unquotable if an argument cannot stay text at its place in a command.

    `hinted` says that the file's header speaks of arguments.
    """
    filler, texts, commands, at = _Filler(arguments, variables, _first(body, hinted)), [], [], 0
    for found in _EMBEDDED.finditer(body):
        if command := (found["block"] or found["line"] or "").strip():
            texts.append(filler.text(body[at : found.start()]))
            commands.append(filler.command(command))
            at = found.end()
    texts.append(filler.text(body[at:]))
    if filler.unused:
        texts[-1] += f"\n\nARGUMENTS: {arguments}"
    return Filled(tuple(texts), tuple(commands))


def _first(body: str, hinted: bool) -> int | None:
    """The number of the first argument, or None if each `$1` only belongs to a sample of code.

    Claude Code now counts from $0, and once counted from $1. Files of both kinds abound.
    """
    meant, fence = [], ""
    for line in body.splitlines():
        if line.lstrip().startswith("```"):
            fence = "" if fence else line.strip()
        elif hinted or fence in ("", "```!") or "!`" in line:
            meant += [p["number"] for p in _PLACE.finditer(line) if not p["escaped"]]
    return 0 if "0" in meant else 1 if any(meant) else None


class _Filler:
    def __init__(self, arguments: str, variables: Mapping[str, str], first: int | None) -> None:
        self._arguments, self._variables, self._first = arguments, variables, first
        self._words = ["".join(groups) for groups in _WORD.findall(arguments)]
        self.unused = set(range(len(self._words)))

    def text(self, source: str) -> str:
        def replace(place: re.Match[str]) -> str:
            value = self._value(place)
            return place[0].removeprefix("\\") if value is None else value

        return _PLACE.sub(replace, source)

    def command(self, source: str) -> str:
        literals, values, at = [""], list[str](), 0
        for place in _PLACE.finditer(source):
            literals[-1] += source[at : place.start()]
            at = place.end()
            if (value := self._value(place)) is None:
                literals[-1] += place[0].removeprefix("\\")
            elif place["all"] and _is_unquoted("x".join(literals)):
                values += self._words
                literals += [" "] * (len(self._words) - 1) + [""] * bool(self._words)
            else:
                values.append(value)
                literals.append("")
        literals[-1] += source[at:]
        return splice(literals, values)

    def _value(self, place: re.Match[str]) -> str | None:
        """None leaves the place as it is written."""
        if place["escaped"]:
            return None
        if place["variable"]:
            return self._variables.get(place["variable"])
        if place["all"]:
            self.unused.clear()
            return self._arguments
        if place["index"]:
            index = int(place["index"])
        elif self._first is None:
            return None
        else:
            index = int(place["number"]) - self._first
        self.unused.discard(index)
        return self._words[index] if 0 <= index < len(self._words) else None


def _is_unquoted(start: str) -> bool:
    """Whether what follows this start of a command stands outside all quotes."""
    try:
        return splice([start, ""], [" "]).endswith("'")
    except Unquotable:
        return False
