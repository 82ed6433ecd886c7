"""Learns the secrets in .env files and their kin before anything can show them."""

import os
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

import trio

from playbill_actors.config.reading import encoding_of
from playbill_actors.secrets.assignments import secrets_in_file
from playbill_actors.secrets.known import Secrets
from playbill_actors.secrets.names import holds_credentials, is_env_file, is_secret_file
from playbill_actors.secrets.weak import files_under

MAX_BYTES = 1 << 20
_PRIVATE_KEY = b"PRIVATE KEY"


def learn_env_files(secrets: Secrets, folder: Path) -> None:
    """Read one folder's files afresh, where there is no run to remember them."""
    EnvFiles(secrets, folder).learn_folder(folder)


class EnvFiles:
    """Remembers which files it has read, and reads one again only if it has changed."""

    def __init__(self, secrets: Secrets, workspace: Path) -> None:
        self._secrets, self._workspace = secrets, workspace
        self._stamps: dict[str, tuple[int, int, int]] = {}
        self._surveyed = False

    async def survey(self, directory: Path, command: str, home: str) -> None:
        """Learn what a command may show: the files that it names, and those of the workspace."""
        words = re.findall(r"""[^\s"'<>|;&()=]+""", command)
        named = [re.sub(r"^(?:~|\$\{?HOME\}?)/", lambda _: f"{home}/", word) for word in words]
        found = [os.path.join(directory, path) for path in named if is_secret_file(path)]
        if found or ".env" in command or not self._surveyed:
            found += await trio.to_thread.run_sync(_find, self._workspace)
            self._surveyed = True
        for path in [*self._stamps, *found]:
            self.learn_file(path)
        self.learn_folder(directory)

    def learn_folder(self, folder: Path) -> None:
        with suppress(OSError):
            for name in sorted(filter(holds_credentials, os.listdir(folder))):
                self.learn_file(os.path.join(folder, name))

    def learn_file(self, path: str) -> None:
        """Of a file that is not meant for secrets, only a private key is learned.

        A search or a partial read may show its lines without the header that gives them away.
        """
        with suppress(OSError):
            status = os.stat(path)
            stamp = (status.st_ino, status.st_ctime_ns, status.st_size)
            if self._stamps.get(path) == stamp or not os.path.isfile(path):
                return
            known = path if is_secret_file(path) else os.path.realpath(path)
            with open(path, "rb") as file:
                content = file.read(min(status.st_size or MAX_BYTES, MAX_BYTES))
            if is_secret_file(known) or _PRIVATE_KEY in content:
                self._stamps[path] = stamp
                self._learn(known, content)

    def learn_read(self, names: Collection[str], content: bytes) -> None:
        """`learn_file` under each name, one of them the real one. `content` is all or none."""
        if not content or _PRIVATE_KEY in content or any(map(is_secret_file, names)):
            for path in names:
                self.learn_file(path)

    def _learn(self, path: str, content: bytes) -> None:
        text = re.sub(r"\r\n?", "\n", content.decode(encoding_of(content), "replace"))
        if holds_credentials(path):
            self._secrets.weigh(found := list(secrets_in_file(os.path.basename(path), text)))
            if is_env_file(os.path.basename(path)):
                self._secrets.offered.update(each.value for each in found)
        self._secrets.learn_tokens(text)


def _find(root: Path) -> list[str]:
    return list(filter(holds_credentials, files_under(root)))
