"""The browsers that have signed in. Each holds a key, and only its digest is kept here."""

import json
import os
import re
import secrets
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.errors import PlaybillError, cannot

DAY = 24 * 3600
LAPSES_AFTER = 30 * DAY
"""Seconds without use."""


def id_of(key: str) -> str:
    return sha256(key.encode(errors="replace")).hexdigest()


@frozen
class SignIns:
    """One file for each, so that any process can revoke one. Its time is that of the last use."""

    folder: Path

    def add(self, name: str, port: int) -> str:
        """Returns the new key."""
        key = secrets.token_urlsafe(32)
        try:
            self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._file(id_of(key)).write_text(json.dumps({"name": name, "since": time.time()}))
            (self.folder / "port").write_text(str(port))
        except OSError as error:
            raise PlaybillError(cannot(f"keep the sign-in in {self.folder}", error)) from None
        return key

    @property
    def port(self) -> int:
        """That of the latest sign-in, or 0. A browser keeps its key for one port only."""
        with suppress(OSError, ValueError):
            return int((self.folder / "port").read_text())
        return 0

    def admits(self, key: str) -> bool:
        file = self._file(id_of(key))
        with suppress(OSError):
            if 60 < (unused := time.time() - file.stat().st_mtime) < LAPSES_AFTER:
                # Unlike `touch`, this does not bring back a file that was just removed.
                with suppress(OSError):
                    os.utime(file)
            return unused < LAPSES_AFTER
        return False

    def all(self) -> list[dict[str, Json]]:
        """The latest used first."""
        found = []
        for file in self.folder.glob("*.json"):
            with suppress(OSError, ValueError):
                if time.time() - (used := file.stat().st_mtime) < LAPSES_AFTER:
                    found.append(json.loads(file.read_text()) | {"id": file.stem, "used": used})
        return sorted(found, key=lambda each: -each["used"])

    def revoke(self, id: str) -> None:
        if re.fullmatch("[0-9a-f]{64}", id):
            try:
                self._file(id).unlink(missing_ok=True)
            except OSError as error:
                raise PlaybillError(cannot(f"remove {error.filename}", error)) from None

    def revoke_all(self) -> int:
        """Returns how many were signed in."""
        number = len(self.all())
        for file in list(self.folder.glob("*.json")):
            self.revoke(file.stem)
        return number

    def _file(self, id: str) -> Path:
        return self.folder / f"{id}.json"
