"""Completes `/commands` and `@files` in typed text."""

import heapq
import os
import re
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

from playbill_actors.workspace.git import listed_files
from playbill_events.classes import frozen

MOST = 8
MOST_FILES = 50_000
_MENTION = re.compile(r"(?:^|\s)(@\S*)$")
_SKIPPED = {"node_modules", "__pycache__", "venv", "target"}


@frozen
class Completion:
    """Text that can replace the word before the cursor."""

    replaces: int
    """Characters before the cursor."""
    text: str
    about: str = ""


def complete(before: str, commands: Mapping[str, str], files: Sequence[str]) -> list[Completion]:
    """What may follow `before`, the text up to the cursor, best first."""
    if re.fullmatch(r"/[\w.:-]*", before):
        fitting = [name for name in commands if name.startswith(before) or f":{before[1:]}" in name]
        fitting.sort(key=lambda name: (name != before, not name.startswith(before)))
        return [Completion(len(before), name, commands[name]) for name in fitting]
    if not (mention := _MENTION.search(before[-300:])):
        return []
    wanted = mention[1][1:].lower()
    # Each gap excludes the letter after it, so a miss takes linear time.
    loose = re.compile("".join(f"[^{re.escape(c)}]*{re.escape(c)}" for c in wanted), re.IGNORECASE)
    fitting = [path for path in files if wanted in path.lower()]
    fitting = fitting or [path for path in files if loose.match(path)]

    def rank(path: str) -> tuple[bool, bool, int]:
        name = path.rpartition("/")[2].lower()
        return not name.startswith(wanted), wanted not in name or path[0] == ".", len(path)

    best = heapq.nsmallest(MOST, fitting[:5000], key=rank)
    return [Completion(len(mention[1]), f'@"{p}"' if " " in p else f"@{p}") for p in best]


def workspace_files(workspace: Path) -> list[str]:
    """What git tracks or would track; outside a repository, what is not hidden."""
    paths = listed_files(workspace, timeout=10) or _walk(workspace)
    return [path for path in islice(paths, MOST_FILES) if path.isprintable()]


def _walk(workspace: Path) -> list[str]:
    found: list[str] = []
    for folder, folders, names in os.walk(workspace):
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in _SKIPPED)
        prefix = os.path.relpath(folder, workspace)
        found += [name if prefix == "." else f"{prefix}/{name}" for name in sorted(names)]
        if len(found) >= MOST_FILES:
            break
    return found
