"""Puts values into a shell command so that they stay text.

`shlex.quote` alone is not enough: in `echo "{{ x }}"` its single quotes would be ordinary
characters, and a `$(…)` in the value would run. So each value is escaped for the quotes that
surround it.
"""

import re
import shlex
from collections.abc import Iterator, Sequence

_HEREDOC = re.compile(r"""<<-?[ \t]*((?:'[^']*'|"[^"]*"|\\.|[^\s;&|<>()'"\\])+)""")
_TOKEN = re.compile(r"\\.|\$?\(\(|\$[({']|<<<?|.", re.DOTALL)
_INERT = re.compile(r"[\w@%+=:,./-]*", re.ASCII)
_CLOSERS = {"'": "'", "$'": "'", '"': '"', "`": "`", "${": "}", "$(": ")", "(": ")", "#": "\n"}
_VALUE = "\0"


class Unquotable(ValueError):
    """A value cannot be kept as text at its place in a command."""


def splice(literals: Sequence[str], values: Sequence[str]) -> str:
    """`literals[0]`, then each value as text, followed by the next literal."""
    if any(_VALUE in value for value in values):
        raise Unquotable("a value holds a NUL character, which no command can take")
    script, rest = _VALUE.join(literals), iter(values)
    out: list[str] = []
    opened: list[str] = []
    heredocs: list[str] = []
    at = 0
    while found := _TOKEN.match(script, at):
        token, inside = found[0], opened[-1] if opened else ""
        if token[0] == "\\" and inside in ("'", "#"):
            token = "\\"
        elif token == "$'" and inside in ("'", "$'"):
            token = "$"
        before, at = script[at - 1 : at], at + len(token)
        if token == _VALUE:
            if before == "$" and inside != "'":
                out[-1] = "\\$" if out[-1] == "$" else out[-1]
            out.append(_escape(next(rest), opened))
            continue
        if token == "\\" + _VALUE:
            token, at = "\\\\", at - 1
        out.append(token)
        if token == "<<" and inside in ("", "(", "$(") and (word := _HEREDOC.match(script, at - 2)):
            heredocs.append(word[1])
        _track(token, before, opened)
        while token == "\n" and heredocs and (opened or [""])[-1] in ("", "(", "$("):
            at = _heredoc(script, at, heredocs.pop(0), rest, out)
    return "".join(out)


def _track(token: str, before: str, opened: list[str]) -> None:
    inside = opened[-1] if opened else ""
    if token == _CLOSERS.get(inside):
        opened.pop()
    elif inside in ("'", "$'", "#"):
        return
    elif inside == "((":
        if token == ")":
            opened.pop()
        elif token.endswith("("):
            opened += ["(("] * token.count("(")
    elif token == "$((" or (token == "((" and inside != '"'):
        opened += ["((", "(("]
    elif token == "#":
        if inside in ("", "(", "$(") and before in " \t\n;&|(":
            opened.append(token)
    elif token in (("$(", "${", "`") if inside == '"' else _CLOSERS):
        opened.append(token)


def _escape(value: str, opened: list[str]) -> str:
    inside = opened[-1] if opened else ""
    if inside == "#":
        return " ".join(value.split())
    if "((" in opened:
        if not re.fullmatch(r"-?\d+", value):
            raise Unquotable("only a whole number can go into the shell's arithmetic")
        return value
    if {"`", "${", "$'"} & set(opened):
        return _inert(value, "backticks, ${…} or $'…'")
    if inside == "'":
        return value.replace("'", "'\\''")
    if inside == '"':
        return re.sub(r'([\\"$`])', r"\\\1", value)
    # Bare, NAME=value at the start of a command would set a variable.
    return f"'{value}'" if "=" in value and _INERT.fullmatch(value) else shlex.quote(value)


def _inert(value: str, where: str) -> str:
    if not _INERT.fullmatch(value):
        raise Unquotable(f'this value cannot be quoted inside {where}. Pass it through "env"')
    return value


def _heredoc(script: str, at: int, word: str, values: Iterator[str], out: list[str]) -> int:
    """Copy a here-document's body, up to and with its last line. Returns where that ends."""
    if _VALUE in word:
        raise Unquotable("a value cannot name the end of a here-document")
    delimiter = re.sub(r"""['"\\]""", "", word)
    last = re.compile(rf"^\t*{re.escape(delimiter)}$", re.MULTILINE)
    found = last.search(script, at)
    end = found.start() if found else len(script)
    first, *literals = script[at:end].split(_VALUE)
    body = seen = first
    for literal in literals:
        value = next(values)
        if delimiter == word and re.search(r"\$[({]|`|[$\\]\Z", seen):
            value = _inert(value, "a here-document that runs commands")
        elif delimiter == word:
            value = re.sub(r"([\\$`])", r"\\\1", value)
        body, seen = body + value + literal, seen + " " + literal
    if last.search(body):
        raise Unquotable(f'a value holds the line "{delimiter}", which ends the here-document')
    out.append(body + (found[0] if found else ""))
    return found.end() if found else end
