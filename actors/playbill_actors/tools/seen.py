"""Which state of each file an agent last saw, so that it overwrites nobody's later change."""

import os
from pathlib import Path


class SeenFiles:
    """Lives as long as the process. A resume tells the model itself what changed meanwhile."""

    def __init__(self) -> None:
        self._stamps: dict[Path, tuple[int, int] | None] = {}

    def note(self, path: Path, status: os.stat_result | None = None) -> None:
        self._stamps[path] = _stamp(path, status)

    def is_stale(self, path: Path) -> bool:
        return (then := self._stamps.get(path)) is not None and _stamp(path) not in (then, None)


def _stamp(path: Path, status: os.stat_result | None = None) -> tuple[int, int] | None:
    try:
        status = status or os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size
