"""Makes and merges git's trees. It writes objects, and moves no branch and no file."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from playbill_actors.workspace.git import (
    NOBODY,
    GitError,
    Repository,
    TreeEntry,
    git,
    git_names,
    output_line,
)
from playbill_actors.workspace.indexes import tree_with
from playbill_events.classes import frozen
from playbill_events.errors import UsageError

LOOSE = "Files that Playbill gathered for a landing"
_MARKER = re.compile(rb"^(?:<{7,}|>{7,}|\|{7,})(?: |\r?$)", re.MULTILINE)
_ROUTINE = ("Auto-merging", "CONFLICT (content)", "CONFLICT (add/add)")


def differing(top: Path, one: str, other: str) -> dict[str, str]:
    """The paths in which two trees differ, each with git's letter for how."""
    words = git_names(top, "diff-tree", "-r", "-z", "--name-status", one, other)
    return dict(zip(words[1::2], words[::2], strict=True))


def loose_commit(top: Path, tree: str, *parents: str) -> str:
    """A commit that no branch will hold."""
    asked = ("commit-tree", "--no-gpg-sign", "-m", LOOSE, *(f"-p{each}" for each in parents))
    return output_line(git(top, *asked, tree, config=NOBODY))


def commit_with(top: Path, parent: str, files: Mapping[str, TreeEntry | None]) -> str:
    """A loose commit in which these files are replaced, or with None removed."""
    return loose_commit(top, tree_with(top, parent, files), parent)


@frozen
class Merge:
    """A tree with both sides' changes. A file in conflict has markers, if it is text."""

    tree: str
    conflicts: tuple[str, ...]
    clean: bool
    remarks: tuple[str, ...]
    """Git's words on the conflicts that markers cannot show."""


def merge(top: Path, base: str, ours: str, theirs: str) -> Merge:
    """Three commits, whatever their history."""
    # Before git 2.40, the only way to name the base is to make it the parent of both sides.
    sides = [loose_commit(top, f"{side}^{{tree}}", base) for side in (ours, theirs)]
    asked = ("merge-tree", "--write-tree", "--name-only", "-z", *sides)
    try:
        output = git(top, *asked, accept=(0, 1))
    except GitError as error:
        if error.cause.startswith("usage:"):
            raise UsageError("Landing needs git 2.38 or later. Upgrade git.") from None
        raise
    listing, parted, told = output.partition(b"\0\0")
    tree, *conflicts = os.fsdecode(listing).rstrip("\0").split("\0")
    said = (each.strip() for each in os.fsdecode(told).split("\0") if each.endswith("\n"))
    remarks = tuple(each for each in said if not each.startswith(_ROUTINE))
    return Merge(tree, tuple(dict.fromkeys(conflicts)), not parted, remarks)


def with_markers(repository: Repository, head: str, tree: str) -> list[str]:
    """The files that have more conflict markers in `tree` than in `head`."""
    paths = differing(repository.top, head, tree)
    sides = [repository.tree(each)[0] for each in (head, tree)]
    contents = repository.contents(side[p][1] for side in sides for p in paths if p in side)

    def markers(file: TreeEntry | None) -> int:
        return len(_MARKER.findall(contents[file[1]])) if file else 0

    return [path for path in paths if markers(sides[1].get(path)) > markers(sides[0].get(path))]
