"""Learns the secrets in a workspace's .env files before anything can show them."""

import os
import re
from collections import deque
from contextlib import suppress
from io import StringIO
from pathlib import Path

import trio

from playbill_actors.config.reading import encoding_of
from playbill_actors.secrets.known import Secrets

SECRET_NOTE = "# secret"
"""On the line before a variable, makes its value a secret whatever it looks like."""

MAX_FOLDERS = 2000
MAX_BYTES = 1 << 20

_ENV_FILE = re.compile(r"\.env(?:rc|\.(?!example|sample|template|dist).+)?|.+\.env")
_FOREIGN = {".git", ".hg", ".tox", ".venv", "venv", "node_modules", "__pycache__", "target"}


def is_env_file(name: str) -> bool:
    return "env" in name and _ENV_FILE.fullmatch(name) is not None


def learn_env_files(secrets: Secrets, folder: Path) -> None:
    """Read one folder's files afresh, where there is no run to remember them."""
    EnvFiles(secrets, folder).learn_folder(folder)


class EnvFiles:
    """Remembers which files it has read, and reads one again only if it has changed."""

    def __init__(self, secrets: Secrets, workspace: Path) -> None:
        self._secrets, self._workspace = secrets, workspace
        self._stamps: dict[str, tuple[int, int, int]] = {}
        self._surveyed = False

    async def survey(self, directory: Path, *, again: bool = False) -> None:
        """Look through the workspace once, or `again`; otherwise at the files already known."""
        found = list(self._stamps)
        if again or not self._surveyed:
            found += await trio.to_thread.run_sync(_find, self._workspace)
            self._surveyed = True
        for path in found:
            self.learn_file(path)
        self.learn_folder(directory)

    def learn_folder(self, folder: Path) -> None:
        with suppress(OSError):
            for name in sorted(filter(is_env_file, os.listdir(folder))):
                self.learn_file(os.path.join(folder, name))

    def learn_file(self, path: str) -> None:
        with suppress(OSError):
            status = os.stat(path)
            stamp = (status.st_ino, status.st_ctime_ns, status.st_size)
            if self._stamps.get(path) != stamp and os.path.isfile(path):
                self._stamps[path] = stamp
                with open(path, "rb") as file:
                    self._learn(file.read(MAX_BYTES))

    def _learn(self, content: bytes) -> None:
        from dotenv.parser import parse_stream

        text = content.decode(encoding_of(content), "replace")
        noted = False
        for line in parse_stream(StringIO(text, newline=None)):
            if line.key and line.value:
                if noted:
                    self._secrets.add(line.key, line.value, min_length=4)
                self._secrets.learn({line.key: line.value})
                if self._secrets.found_in(line.value):
                    self._learn_spellings(line.key, line.value, line.original.string)
            noted = line.original.string.strip() == SECRET_NOTE

    def _learn_spellings(self, name: str, value: str, source: str) -> None:
        """A value is also given away by its escaped form, and by single lines of it."""
        if value not in source:
            self._secrets.add(name, source.partition("=")[2].strip().strip("\"'"))
        if "\n" in value.strip():
            for part in value.splitlines():
                if not part.startswith("-----"):
                    self._secrets.add(name, part.strip(), min_length=20)


def _find(root: Path) -> list[str]:
    found, folders = [], deque([str(root)])
    for _ in range(MAX_FOLDERS):
        if not folders:
            break
        with suppress(OSError), os.scandir(folders.popleft()) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    found += [entry.path] if is_env_file(entry.name) else []
                elif entry.name not in _FOREIGN:
                    folders.append(entry.path)
    return found
