"""Git's ignore rules, applied one path at a time as a folder is walked from the top."""

import codecs
import os
import re
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from playbill_events.classes import frozen

_MAX_BYTES = 1024 * 1024


@frozen
class IgnoreRules:
    """One ignore file, which is either `inside` the workspace or `above` it."""

    text: str
    inside: str = ""
    above: str = ""
    """The way from the file's folder down to the workspace."""


def read_rules(file: Path, *, inside: str = "", above: str = "") -> tuple[IgnoreRules, ...]:
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as opened:
                content = opened.read(_MAX_BYTES).removeprefix(codecs.BOM_UTF8)
            return (IgnoreRules(os.fsdecode(content), inside, above),)
    return ()


def is_ignored(rules: tuple[IgnoreRules, ...], path: str) -> bool:
    """Whether a file, or a folder with a final slash, is ignored. Its parents are not."""
    is_folder = path.endswith("/")
    for file in reversed(rules):
        relative = file.above + path[len(file.inside) :].removesuffix("/")
        for pattern, ignores, folders_only in _compile(file.text):
            if (is_folder or not folders_only) and pattern.search(relative + "\0"):
                return ignores
    return False


@lru_cache(maxsize=1024)
def _compile(text: str) -> list[tuple[re.Pattern[str], bool, bool]]:
    """The patterns of a file, strongest first."""
    from pathspec import GitIgnoreSpec

    compiled = []
    for line in reversed(text.replace("\r\n", "\n").split("\n")):
        line = re.sub(r"(?<!\\) +$", "", line)
        if not line.strip("!/") or line.startswith("#"):
            continue
        glob = line.removesuffix("/")
        # pathspec lets a pattern match whatever is under a match, and git does not. No name
        # holds a NUL, so one at the end of both pattern and path ties the two ends together.
        glob += "/*\0" if glob.endswith("/**") else "\0"
        with suppress(ValueError, re.error):
            for pattern in GitIgnoreSpec.from_lines([glob]).patterns:
                if regex := getattr(pattern, "regex", None):
                    compiled.append((regex, bool(pattern.include), line.endswith("/")))
    return compiled
