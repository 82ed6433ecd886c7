"""Takes a whole workspace as it is now: as a digest, or as a copy."""

import hashlib
import os
from collections.abc import Collection
from pathlib import Path

from playbill_actors.config.home import Home
from playbill_actors.workspace.disk import copy_files
from playbill_actors.workspace.replacing import replace_files
from playbill_actors.workspace.stamps import permissions_of, stamp_of
from playbill_actors.workspace.survey import Survey


def fingerprint(root: Path, home: Home, installed: Collection[str] = ()) -> str:
    """A digest of the names, modes and contents of a folder's files."""
    survey = Survey(root, home, installed=installed)
    files = {path: f"{mode} {digest}" for path, (mode, digest) in survey.committed.files.items()}
    for each in survey.compare({}, with_old=False):
        if each.after and each.stamp:
            # A file too large to read counts by its size, which is the same in a clone.
            content = each.stamp[2] if each.after.withheld else each.after.digest
            files[each.path] = f"{each.after.mode} {content}"
        else:
            del files[each.path]
    listing = "".join(f"{path}\0{files[path]}\0" for path in sorted(files))
    return hashlib.sha256(os.fsencode(listing)).hexdigest()


def copy_workspace(source: Path, target: Path, home: Home | None, *, borrow: bool = False) -> Path:
    """Copy the files that are not ignored, with the repository if there is one. Returns the copy.

    A copy that borrows from the repository holds all of it, so the workspace may be further down.
    """
    survey = Survey(source, home)
    committed, repository = survey.committed, survey.committed.repository
    if not (repository and committed.revision and (borrow or not committed.prefix)):
        copy_files(survey.root, target, survey.scanner.scan())
        return target
    repository.clone(committed.revision, target, borrow=borrow)
    target /= committed.prefix
    repository.fill_submodules(committed.revision, target, committed.submodules, borrow=borrow)
    found = survey.compare({}, with_old=False)
    stale, present = {each.path for each in found}, survey.scanner.scan()
    for path, stamp in present.items():
        # Git checks out its own idea of line ends and permissions.
        copy = stamp_of(os.path.join(target, path))
        if copy is None or (copy[2], permissions_of(copy)) != (stamp[2], permissions_of(stamp)):
            stale.add(path)
    replace_files(target, dict.fromkeys(stale), rescue=None)
    copy_files(survey.root, target, stale & present.keys())
    return target
