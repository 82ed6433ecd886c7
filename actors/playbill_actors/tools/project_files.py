"""A repository's instructions for agents, as they are on disk or as a commit has them."""

import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from playbill_actors.config.reading import encoding_of
from playbill_actors.workspace.git import GitError, ask_git, git

MAX_BYTES = 400_000
MAX_LINKS = 20


def text_of(content: bytes) -> str:
    text = content[:MAX_BYTES].decode(encoding_of(content), "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


class ProjectFiles:
    """The files under `top`, as they are on disk. Every method blocks."""

    def __init__(self, top: Path) -> None:
        self.top = top

    def find(self, path: Path) -> Path | None:
        """The regular file that a path leads to, which may be outside `top`."""
        return Path(os.path.realpath(path)) if os.path.isfile(path) else None

    def read(self, found: Path) -> bytes:
        with found.open("rb") as file:
            return file.read(MAX_BYTES)

    def vouches_for(self, path: Path) -> bool:
        """Whether the file on disk may instruct the agent."""
        return True


class CommittedFiles(ProjectFiles):
    """The files under `top`, as a commit has them. Links are followed within the commit."""

    def __init__(self, top: Path, commit: str) -> None:
        super().__init__(top)
        self._commit = commit
        self._vouched: dict[Path, bool] = {}

    @cached_property
    def commit(self) -> str | None:
        name = f"{self._commit}^{{commit}}"
        return ask_git(self.top, "rev-parse", "--verify", "--end-of-options", name)

    @cached_property
    def _blobs(self) -> dict[str, tuple[bool, str]]:
        """For each path, whether it is a link, and its object id."""
        listing = ask_git(self.top, "ls-tree", "-rz", self.commit) if self.commit else None
        rows = (row.partition("\t") for row in (listing or "").split("\0"))
        return {
            os.path.join(self.top, name): (about.startswith("120000"), about.split()[2])
            for about, _, name in rows
            if " blob " in about
        }

    def find(self, path: Path) -> Path | None:
        path = Path(os.path.normpath(path))
        if not path.is_relative_to(self.top):
            # A file of the user's may be a link into the repository.
            found = super().find(path)
            return self.find(found) if found and found.is_relative_to(self.top) else found
        for _ in range(MAX_LINKS):
            entry = next((each for each in (path, *path.parents) if str(each) in self._blobs), None)
            if entry is None or not self._blobs[str(entry)][0]:
                return path if entry == path else None
            target = entry.parent / os.fsdecode(self.read(entry)) / path.relative_to(entry)
            path = Path(os.path.normpath(target))
        return None

    def read(self, found: Path) -> bytes:
        if not found.is_relative_to(self.top):
            return super().read(found)
        try:
            return git(self.top, "cat-file", "blob", self._blobs[str(found)][1])[:MAX_BYTES]
        except GitError as error:
            raise OSError(0, error.cause) from None

    def vouches_for(self, path: Path) -> bool:
        if path not in self._vouched:
            self._vouched[path] = False
            with suppress(OSError):
                if found := self.find(path):
                    self._vouched[path] = text_of(self.read(found)) == text_of(super().read(path))
        return self._vouched[path]
