"""Private copies of withheld files, so that `undo` can put back what the log may not hold.

A copy is made when a version is first seen, because nobody knows what a command will touch. When
the run stops, those that no change has replaced are dropped. A copy of a secret is encrypted with
a token that only the log has, so it cannot be read once its run is pruned.
"""

import os
import shutil
from base64 import urlsafe_b64encode
from collections.abc import Collection
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING

from playbill_actors.config.home import Home
from playbill_actors.workspace.stamps import Stamp, stamp_of
from playbill_events.files import FileVersion

if TYPE_CHECKING:
    from cryptography.fernet import Fernet

MAX_SPARE = 256 * 1024 * 1024
MAX_SPARES = 1024 * 1024 * 1024
"""Of all the copies of one run."""


def new_token() -> str:
    return os.urandom(16).hex()


def _name(token: str) -> str:
    return sha256(f"name {token}".encode()).hexdigest()[:32]


def _cipher(token: str) -> "Fernet":
    from cryptography.fernet import Fernet

    return Fernet(urlsafe_b64encode(sha256(f"key {token}".encode()).digest()))


class Spares:
    """The copies of one run. A fork also finds those of the runs before it."""

    def __init__(self, home: Home, run_uid: str) -> None:
        self._all = home.data / "spares"
        self._folder = self._all / _name(run_uid)
        self._used: int | None = None

    def keep_file(self, token: str, file: Path, stamp: Stamp) -> bool:
        """Copy a file that has this stamp. False if there is no room, or it changed meanwhile."""
        copy = self._folder / _name(token)
        with suppress(OSError):
            if self._make_room(stamp[2]):
                shutil.copy2(file, copy, follow_symlinks=False)
                if stamp_of(str(file)) == stamp:
                    return True
        with suppress(OSError):
            copy.unlink()
        return False

    def keep_secret(self, token: str, content: bytes, mtime: int | None) -> bool:
        with suppress(OSError):
            if self._make_room(len(content)):
                (copy := self._folder / _name(token)).write_bytes(_cipher(token).encrypt(content))
                os.utime(copy, ns=(mtime, mtime)) if mtime else None
                return True
        return False

    def _make_room(self, size: int) -> bool:
        if size > MAX_SPARE:
            return False
        self._all.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        if self._used is None:
            self._used = sum(file.lstat().st_size for file in self._folder.iterdir())
        # The log needs the disk more than a copy does.
        if self._used + size > MAX_SPARES or 4 * size > shutil.disk_usage(self._folder).free:
            return False
        self._used += size
        return True

    def has(self, token: str) -> bool:
        return os.path.lexists(self._folder / _name(token))

    def find(self, version: FileVersion) -> Path | None:
        name = _name(version.spare)
        if not version.spare or self.has(version.spare):
            return self._folder / name if version.spare else None
        return next(self._all.glob(f"*/{name}"), None)

    def every(self, version: FileVersion) -> list[Path]:
        """A fork that was resumed has a copy of its own."""
        return list(self._all.glob(f"*/{_name(version.spare)}"))

    def read_secret(self, version: FileVersion, copy: Path) -> bytes | None:
        """None if the copy is damaged."""
        from cryptography.fernet import InvalidToken

        with suppress(InvalidToken, OSError):
            return _cipher(version.spare).decrypt(copy.read_bytes())
        return None

    def drop(self, but: Collection[str] = ()) -> None:
        """Delete the run's copies, except those with these tokens."""
        needed, self._used = set(map(_name, but)), None
        with suppress(OSError):
            for file in self._folder.iterdir():
                if file.name not in needed:
                    file.unlink()
            self._folder.rmdir()
