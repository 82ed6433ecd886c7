"""Lets the runs that share a folder know of each other.

Each live run has a marker in the home. The marker's time is that of the run's last write, or far
ahead while it writes. So a run can tell whether another wrote while it was writing itself.
"""

import json
import os
import time
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from playbill_actors.config.home import Home
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo

_WRITING = 4 * 10**18


class Neighbours:
    """The other runs in a folder, or in one above or below it in the same repository."""

    def __init__(self, home: Home, store: Store, info: RunInfo, root: Path) -> None:
        self._store, self._info, self._root = store, info, root
        top = next((each for each in (root, *root.parents) if (each / ".git").exists()), root)
        self._folder = home.data / "busy" / sha256(os.fsencode(top)).hexdigest()[:16]
        self._marker = self._folder / sha256(info.uid.encode()).hexdigest()[:16]

    def arrive(self) -> str | None:
        """Leave a marker. Returns the id of another run that is live here."""
        with suppress(OSError):
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._marker.write_text(json.dumps([self._info.uid, self._info.id, str(self._root)]))
            os.utime(self._marker, ns=(0, 0))
        return next((name for uid, name, _ in self._others(0) if self._store.is_held(uid)), None)

    def set_writing(self, writing: bool) -> None:
        if not self._marker.exists():
            # The last to leave may have cleared up just as we came.
            self.arrive()
        with suppress(OSError):
            os.utime(self._marker, ns=(0, _WRITING if writing else time.time_ns()))

    def wrote_since(self, moment: int) -> bool:
        """A run that crashed while writing looks as if it still were, so its lease is asked."""
        others = self._others(moment)
        return any(when < _WRITING or self._store.is_held(uid) for uid, _, when in others)

    def leave(self) -> None:
        """The last to go clears up: until then, one who stays may need a marker that is left."""
        with suppress(OSError):
            if not (when := self._marker.stat().st_mtime_ns):
                self._marker.unlink()
            elif when == _WRITING:
                self.set_writing(False)
            if not any(self._store.is_held(uid) for uid, _, _ in self._others(0, near=False)):
                for marker in self._folder.iterdir():
                    marker.unlink()
                self._folder.rmdir()

    def _others(self, since: int, *, near: bool = True) -> Iterator[tuple[str, str, int]]:
        with suppress(OSError), os.scandir(self._folder) as markers:
            for marker in markers:
                with suppress(OSError, ValueError):
                    when = marker.stat().st_mtime_ns
                    if when >= since and marker.name != self._marker.name:
                        uid, name, folder = json.loads(Path(marker).read_bytes())
                        inside = self._root.is_relative_to(folder)
                        if not near or inside or Path(folder).is_relative_to(self._root):
                            yield uid, name, when
