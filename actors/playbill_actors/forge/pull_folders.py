"""The folders, apart from the workspace, that hold the files of pull requests. It all blocks."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from playbill_actors.config.home import Home
from playbill_actors.forge.errand import Sender
from playbill_actors.forge.location import ForgeError
from playbill_actors.runtime.context import copies_of
from playbill_actors.workspace.git import Repository, git
from playbill_projections.run_state import RunState


def _place(home: Home, run: RunState, number: int) -> Path:
    return copies_of(home, run.uid) / f"pull-{number:d}"


def check_out(sender: Sender, number: int, commit: str) -> Path:
    repository, place = Repository.around(sender.folder), _place(sender.home, sender.run, number)
    if repository is None or not repository.has(commit):
        raise ForgeError(
            f"{sender.folder} lacks the files of #{number}. `git fetch origin "
            f"refs/pull/{number}/head` gets them."
        )
    shutil.rmtree(place, ignore_errors=True)
    place.mkdir(mode=0o700, parents=True)
    # A clone of a shallow repository borrows nothing, and has only what some ref leads to.
    git(place, "init", "--quiet", f"--object-format=sha{1 if len(commit) == 40 else 256}", "work")
    work, shallow = place / "work", repository.object_folder.with_name("shallow")
    (work / ".git/objects/info/alternates").write_bytes(os.fsencode(repository.object_folder))
    if shallow.exists():
        shutil.copy(shallow, work / ".git")
    git(work, "reset", "--quiet", "--hard", commit)
    # As for an item's copy, this link makes it the root of what an agent there may read.
    (place / "workspace").symlink_to("work")
    return work


def bring_back(sender: Sender) -> None:
    """For a resume: those that the run has read, and that are not here."""
    for number, commit in sender.run.forge.read.items():
        if not (_place(sender.home, sender.run, number) / "workspace").exists():
            check_out(sender, number, commit)


def clear_away(home: Home, run: RunState) -> None:
    for place in (_place(home, run, number) for number in run.forge.read):
        with suppress(OSError):
            (place / "workspace").unlink()
            shutil.rmtree(place)
            place.parent.rmdir()
