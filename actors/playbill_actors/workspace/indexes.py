"""Builds git trees in an index file of our own, which leaves the repository's index alone."""

import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from playbill_actors.workspace.git import TreeEntry, git, nul_ended

_MODES = {"file": "100644", "executable": "100755", "link": "120000"}


@contextmanager
def index_of(top: Path, revision: str) -> Iterator[Path]:
    """An index file that starts as that revision."""
    with tempfile.TemporaryDirectory(prefix="playbill-index-") as folder:
        index = Path(folder, "index")
        git(top, "read-tree", revision, index=index, config=["core.splitIndex=false"])
        yield index


def tree_with(top: Path, commit: str, files: Mapping[str, TreeEntry | None]) -> str:
    """The commit's tree with these files replaced, or with None removed."""
    removed = (f"0 {'0' * len(commit)}\t{path}" for path, file in files.items() if not file)
    written = (f"{_MODES[file[0]]} {file[1]}\t{path}" for path, file in files.items() if file)
    with index_of(top, commit) as index:
        listing = nul_ended([*removed, *written])
        git(top, "update-index", "-z", "--index-info", stdin=listing, index=index)
        return git(top, "write-tree", index=index).decode().strip()
