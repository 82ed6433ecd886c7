"""Which folder counts as the workspace for work that starts in a given directory."""

import os
import stat
from contextlib import suppress
from pathlib import Path

from playbill_events.errors import UsageError


def is_checkout(folder: Path) -> bool:
    return os.path.isfile(folder / ".git") or os.path.lexists(folder / ".git/HEAD")


def top_of(folder: Path, home: str) -> Path:
    """The top of the repository that holds a resolved folder, or else the folder itself.

    A repository of dotfiles does not make all of the user's home one project.
    """
    top = next(filter(is_checkout, (folder, *folder.parents)), folder)
    return folder if home and Path(os.path.realpath(home)).is_relative_to(top) else top


def root_of(workspace: Path, directory: Path) -> Path:
    """The workspace, resolved, or the worktree or copy that stands in for it around `directory`."""
    workspace, directory = Path(os.path.realpath(workspace)), Path(os.path.realpath(directory))
    for folder in (directory, *directory.parents):
        if folder == workspace:
            return workspace
        # An item's copy is a clone, with a link beside it to its part of that clone.
        if folder.match("copies/*/*/work") and (link := folder.with_name("workspace")).is_symlink():
            return Path(os.path.realpath(link))
        with suppress(OSError):
            if b"/worktrees/" in (folder / ".git").read_bytes():
                return workspace if workspace.is_relative_to(folder) else folder
    return workspace


def existing_folder(folder: Path) -> Path:
    resolved = folder.expanduser().resolve()
    try:
        # Newer Pythons' `is_dir` hides why a folder cannot be reached.
        what = "" if stat.S_ISDIR(resolved.stat().st_mode) else " is not a folder"
    except (FileNotFoundError, NotADirectoryError):
        what = " does not exist"
    except OSError as error:
        what = f": {error.strerror}"
    if what:
        raise UsageError(f"The workspace {folder}{what}. Name a folder with -C.")
    return loggable(resolved)


def loggable(workspace: Path) -> Path:
    try:
        str(workspace).encode()
    except UnicodeError:
        raise UsageError(
            f"The path {str(workspace)!a} is not UTF-8, so it cannot be logged. Rename the folder."
        ) from None
    return workspace
