"""The grammar of permission rules, and what their patterns match."""

import re
import shlex
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache

from playbill_events.classes import frozen

HIDDEN = "what it runs is known only when it runs"
"""The doubt about a command that no deny rule can be checked against."""
HIDDEN_FOLDER = "the folder of its program is known only when it runs"
"""The doubt about a command such as `"$PWD/run.sh"`, of whose program only the name is known."""

WRAPPERS = frozenset(
    {
        *("builtin", "busybox", "chroot", "chrt", "command", "coproc", "doas", "env", "exec"),
        *("find", "flock", "ionice", "nice", "nohup", "npx", "parallel", "pipenv", "poetry"),
        *("runuser", "setsid", "stdbuf", "strace", "sudo", "taskset", "time", "timeout"),
        *("unshare", "uv", "uvx", "watch", "xargs"),
    }
)
"""Programs that run another one, named among their arguments."""

ASSIGNMENT = re.compile(r"\w+\+?=")

_RULE = re.compile(r"\s*([\w*.-]+)\s*(?:\((.*)\))?\s*", re.DOTALL)
_TOKEN = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|\\.|&&|\|\||.""", re.DOTALL)
_GIT_VALUE_OPTIONS = {"-C", "-c", "--git-dir", "--work-tree", "--namespace"}


@frozen
class Rule:
    """One allow or deny rule, such as `shell(git log *)`, taken apart."""

    text: str
    tool: str
    pattern: str | None
    """None covers every call of the tool."""

    def names(self, tool: str) -> bool:
        """`mcp__SERVER` names each of that server's tools."""
        server = self.tool.startswith("mcp__") and tool.startswith(f"{self.tool}__")
        return server or fnmatchcase(tool, self.tool)


@lru_cache(maxsize=1024)
def parse_rule(text: str) -> Rule | None:
    if (match := _RULE.fullmatch(text)) is None:
        return None
    pattern = None if match[2] is None else match[2].strip()
    return Rule(text, match[1], None if (match[1], pattern) == ("shell", "*") else pattern)


def words_of(command: str) -> list[str]:
    if not any(mark in command for mark in "'\"\\"):
        return command.split()
    try:
        return shlex.split(command)
    except ValueError:
        return command.split()


@lru_cache(maxsize=1024)
def command_patterns(pattern: str) -> tuple[str, ...]:
    """One pattern for each simple command in a rule, unquoted as the commands are."""
    pieces = [""]
    for token in _TOKEN.findall(pattern.replace(r"\*", "\0")):
        if token in ("&&", "||", "|", ";"):
            pieces.append("")
        else:
            pieces[-1] += token
    return tuple(" ".join(words_of(piece)) for piece in pieces if piece.strip()) or (pattern,)


def command_matches(pattern: str, command: str) -> bool:
    """`*` is any text, and `git log *` also matches `git log`."""
    glob = re.sub(r"[?\[]", r"[\g<0>]", pattern).replace("\0", "[*]")
    return fnmatchcase(command, glob) or (glob.endswith(" *") and fnmatchcase(command, glob[:-2]))


def disguises(command: str) -> Iterator[str]:
    """Every command that this one may amount to: less its variables, wrappers and folder."""
    words = words_of(command)
    yield " ".join(words)
    while words and ASSIGNMENT.match(words[0]):
        words = words[1:]
    if not words:
        return
    wraps = words[0].rpartition("/")[2] in WRAPPERS
    for start in range(min(len(words), 64) if wraps else 1):
        name, rest = words[start].rpartition("/")[2], words[start + 1 :]
        yield " ".join([words[start], *rest])
        yield " ".join([name, *rest])
        while name == "git" and rest and rest[0].startswith("-"):
            rest = rest[2 if rest[0] in _GIT_VALUE_OPTIONS else 1 :]
            yield " ".join([name, *rest])


def path_matches(pattern: str, path: str, *, denying: bool) -> bool:
    """Whether a pattern covers a path or one of its folders.

    A pattern with no slash matches at any depth, unless it is a plain name that allows. Outside
    the workspace, only an absolute pattern allows.
    """
    if denying:
        # Some file systems take `Secrets` and `secrets` for one name.
        pattern, path = pattern.casefold(), path.casefold()
    if path.startswith(("/", "~/")) and not pattern.startswith(("/", "~/")) and not denying:
        return False
    pattern = pattern.rstrip("/") or "/**"
    if pattern == ".":
        pattern = "**"
    elif "/" not in pattern and (denying or "*" in pattern):
        pattern = f"**/{pattern}"
    return glob_matches(pattern, path) or glob_matches(f"{pattern}/**", path)


def seen_from(pattern: str, below: tuple[str, ...]) -> list[str]:
    """Patterns that deny the same paths as this one, for a workspace that is `below` its folder."""
    if pattern.startswith(("/", "~/")):
        return [pattern]
    if path_matches(pattern, "/".join(below), denying=True):
        return ["./**", *_remainders(pattern, below)]
    return _remainders(pattern, below)


def _remainders(pattern: str, below: tuple[str, ...]) -> list[str]:
    if "/" not in pattern.rstrip("/"):
        return [pattern]
    found, names = [], [name.casefold() for name in below]
    for parts in _globs(pattern.rstrip("/")):
        folded = tuple(part.casefold() for part in parts)
        for depth in range(len(names), -1, -1):
            # Where the pattern has got to after so many folders. A `**` may take further ones.
            for used in range(len(parts)):
                if _walk(folded[: used + (parts[used] == "**")], names[:depth]):
                    found.append("/".join([*[".."] * (len(names) - depth), *parts[used:]]))
    return [each if "/" in each else f"./{each}" for each in dict.fromkeys(found)]


def glob_matches(pattern: str, path: str) -> bool:
    """`*` stays within a name, `**` spans folders, and `{a,b}` is either."""
    names = [] if path == "." else path.split("/")
    return any(_walk(parts, names) for parts in _globs(pattern))


@lru_cache(maxsize=1024)
def _globs(pattern: str) -> tuple[tuple[str, ...], ...]:
    patterns, done = [pattern.removeprefix("./")], list[tuple[str, ...]]()
    while patterns and len(done) < 256:
        text = patterns.pop()
        if choice := re.search(r"\{([^{}]*,[^{}]*)\}", text):
            before, after = text[: choice.start()], text[choice.end() :]
            patterns += [before + option + after for option in choice[1].split(",")]
        else:
            done.append(tuple(text.split("/")))
    return tuple(done)


def _walk(parts: tuple[str, ...], names: list[str]) -> bool:
    places = {0}
    for part in parts:
        if part == "**":
            places = set(range(min(places), len(names) + 1))
        else:
            # A name such as `[id].tsx` matches itself.
            places = {
                place + 1
                for place in places
                if place < len(names) and (names[place] == part or fnmatchcase(names[place], part))
            }
        if not places:
            return False
    return len(names) in places
