"""Tells a weak password from a secret.

Were `keycloak` a secret, every path and file with that word in it would be hidden.
"""

import os
import re
import subprocess
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from playbill_actors.secrets.names import is_secret_file

MAX_FOLDERS = 2000

_SECONDS = 2

_FOREIGN = {".git", ".hg", ".tox", ".venv", "venv", "node_modules", "__pycache__", "target"}
_STAND_INS = frozenset(
    {"password", "postgres", "postgresql", "changeme", "development", "production", "localhost"}
    | {"placeholder", "disabled", "required", "optional", "undefined", "anonymous", "database"}
)


def is_stand_in(value: str) -> bool:
    """Whether it is what a development set-up has in place of a secret."""
    return value.lower() in _STAND_INS


def is_one_word(value: str) -> bool:
    return bool(re.fullmatch(r"[A-Z]?[a-z]{1,13}|[A-Z]{1,13}", value)) and _can_be_said(value)


def is_made_up(value: str) -> bool:
    """Whether it is a few words and numbers, as people make up and generators do not."""
    # People put a digit for a letter inside a word, as in `Passw0rd`.
    parts = re.findall(r"[A-Z]?[a-z]+(?:[013][a-z]+)?|[A-Z]+(?![a-z])|\d+", value)
    if len(value) > 64 or not re.search(r"(?i)[g-z]", value):
        return len(value) <= 12 and len(parts) <= 2
    words = sum(len(part) for part in parts if len(part) > 2 and _can_be_said(part))
    number = max((len(part) for part in parts if part.isdigit()), default=0)
    pieces = re.split(r"[\W_]+", value)
    if all(re.fullmatch(r"[A-Z]?[a-z]{0,12}\d{0,6}", piece) for piece in pieces):
        return True
    return len(parts) <= len(pieces) + 3 and words + number >= 0.85 * len("".join(parts))


def _can_be_said(word: str) -> bool:
    word = word.lower().translate(str.maketrans("013", "oie"))
    vowels, rare = (len(re.findall(letters, word)) for letters in ("[aeiouy]", "[jqxz]"))
    return 5 * vowels >= len(word) and rare < 2 and not re.search(r"[^aeiouy]{5}", word)


def standing_in(workspace: Path, in_paths: Collection[str], in_files: Collection[str]) -> set[str]:
    """The texts that the project's paths or tracked files hold. Files for secrets do not count."""
    if (paths := _ask_git(workspace, "ls-files", "-z")) is None:
        # With no git to say which files are shared, any of them may be private.
        paths = "\0".join(path.removeprefix(str(workspace)) for path in files_under(workspace))
        in_files = ()
    found = {text for text in in_paths if text in paths}
    if sought := [text for text in in_files if text not in found]:
        # The index, since a command may have just copied a secret into a tracked file.
        plainly = ("--no-textconv", "--no-color", "--no-line-number", "--no-column", "-zoIF")
        search = ("grep", "--cached", *plainly, "-f", "-", "--", ":/")
        hits = _ask_git(workspace, *search, stdin="\n".join(sought)) or ""
        rows = (line.partition("\0") for line in set(hits.split("\n")))
        public = "\n".join({text for path, _, text in rows if not is_secret_file(path)})
        found.update(text for text in sought if text in public)
    return found


def _ask_git(folder: Path, *arguments: str, stdin: str = "") -> str | None:
    """Runs nothing that the repository configures. The texts go by stdin, which `ps` cannot see."""
    environ = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    try:
        done = subprocess.run(
            ["git", "-c", "core.fsmonitor=", *arguments],
            cwd=folder,
            env=environ | {"GIT_ALLOW_PROTOCOL": "none"},
            input=os.fsencode(stdin),
            capture_output=True,
            timeout=_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return os.fsdecode(done.stdout)


def files_under(root: Path) -> Iterator[str]:
    """The project's own files, the nearest first, in a bounded number of folders."""
    folders = deque([str(root)])
    for _ in range(MAX_FOLDERS):
        if not folders:
            break
        with suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    yield entry.path
                elif entry.name not in _FOREIGN:
                    folders.append(entry.path)
