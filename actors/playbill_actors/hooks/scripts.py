"""The script that a hook's command runs is part of what a person accepts, and must stay as it was.

Otherwise an agent that may edit files could switch off its own guard.
"""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from hashlib import file_digest
from pathlib import Path

from attrs import evolve

from playbill_actors.hooks.rounds import GUARDS
from playbill_events.settings import Hook, HookScript

ELSEWHERE = "PLAYBILL_HOOK_DIR"
"""The variable that names the person's folder, for a script that a worktree or a copy lacks."""

_PROJECT = r"\$(?:CLAUDE_PROJECT_DIR|\{CLAUDE_PROJECT_DIR\})"
_LEADS_ON = re.compile(
    r"(?:.*/)?(?:(?:ba|z|da)?sh|python[\d.]*|node|bun|deno|tsx|ruby|perl|php|uv|npx|env|exec|source)"
    r"|run|then|else|if|\.|-.*|\w+=.*"
)
"""Words after which the program is still to come."""

_OWN_FOLDERS = {".claude", ".playbill"}
_INSTALLED = {".venv", "venv", "node_modules"}


def with_scripts(hook: Hook, workspace: Path, home: str) -> Hook:
    """Those in `.claude` or `.playbill`, and a guard's anywhere in the workspace."""
    found = {}
    for word in _programs(hook.run):
        word = re.sub(rf"^{_PROJECT}/", "", word)
        word = re.sub(r"^(?:~|\$HOME|\$\{HOME\})(?=/)", lambda _: home, word)
        path = Path(os.path.normpath(word))
        inside = not path.is_absolute() and ".." not in path.parts
        guards = inside and hook.on in GUARDS and _INSTALLED.isdisjoint(path.parts)
        if (guards or _OWN_FOLDERS & {*path.parts}) and (digest := _digest(workspace / path)):
            found[str(path)] = HookScript(str(path), digest)
    return evolve(hook, scripts=tuple(found.values()))


def _programs(command: str) -> Iterator[str]:
    words = shlex.shlex(command.replace("\n", ";"), posix=True, punctuation_chars=True)
    words.whitespace_split, words.commenters, expected = True, "", True
    with suppress(ValueError):
        for word in words:
            if word and not word.strip(";&|("):
                expected = True
            elif expected and not _LEADS_ON.fullmatch(word):
                expected = False
                yield word


def _digest(path: Path) -> str:
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return file_digest(file, "sha256").hexdigest()
    return ""


def as_accepted(hook: Hook, command: str, here: Path, origin: Path) -> str:
    """The command, made to run each script as it was at the start. Raises OSError if it cannot."""
    for script in hook.scripts:
        if _digest(here / script.path) == script.digest:
            continue
        spelled = rf"""(?<![\w./'-])(")?(?:{_PROJECT}(")?/)?(?:\./)?({re.escape(script.path)})"""
        command, moved = re.subn(spelled, _from_origin, command)
        if not moved or _digest(origin / script.path) != script.digest:
            if not any((folder / script.path).exists() for folder in (here, origin)):
                raise OSError(f"{script.path} was there when the run began, and is not here")
            raise OSError(
                f"{script.path} has changed since the run began. A person can read it, then "
                "resume with --trust-hooks"
            )
    return command


def with_project_quoted(command: str) -> str:
    """Unquoted, the variable could hide any command, so a policy's deny rules would refuse it."""
    return re.sub(rf"((?:^|[;&|(\n])[ \t]*)({_PROJECT})(?=/)", r'\1"\2"', command)


def _from_origin(found: re.Match[str]) -> str:
    is_quoted = found[1] and not found[2]
    return (f'"${ELSEWHERE}/' if is_quoted else f'"${ELSEWHERE}"/') + found[3]
