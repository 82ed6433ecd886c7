"""Removes folders in one step, and deletes their files in the background."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path

from playbill_actors.config.home import Home

# Deleting a worktree takes longer than landing it. The process waits for these before it exits.
_deleting = ThreadPoolExecutor(4, "trash")


def throw_away(folder: Path, home: Home) -> None:
    """A folder under the home is there whole or not at all, wherever we are killed."""
    (trash := _emptied(home.data.resolve() / "trash")).mkdir(mode=0o700, exist_ok=True)
    _deleting.submit(shutil.rmtree, folder.rename(trash / os.urandom(8).hex()), True)


@cache
def _emptied(trash: Path) -> Path:
    """Once in each process, delete what a killed one left."""
    for left in trash.glob("*"):
        _deleting.submit(shutil.rmtree, left, True)
    return trash
