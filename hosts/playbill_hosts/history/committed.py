"""The commits that changed a file, and what else each changed."""

import os
import re
from collections.abc import Iterable
from functools import cached_property

from playbill_actors.workspace.git import Repository, git
from playbill_events.classes import frozen
from playbill_projections.lineage import Lines, lines_in

_HEADER = "--format=%x00%x00%H %at %ct %P%x00%B"
_COMMIT = re.compile(r"\0\0(\w+) (-?\d*) (-?\d*) ([\w ]*)\0([^\0]*)\0((?:\s*:[^\0]*\0[^\0]+\0)*)")
_CHANGE = re.compile(r":\d+ \d+ (\w+) (\w+) \w+\0([^\0]+)\0")
_TRAILER = re.compile(r"^\s*Playbill-Run:\s*(\S+)\s*$", re.MULTILINE)
_PLAIN = ("log.showSignature=false", "log.follow=false", "log.showRoot=true", "diff.relative=false")


@frozen
class Commit:
    """`parents` are the nearest earlier commits that changed the file."""

    id: str
    authored: float
    committed: float
    parents: tuple[str, ...]
    runs: frozenset[str]
    """Those that its message names. A squash keeps each one's trailer, perhaps indented."""
    changes: dict[str, tuple[str, str]]
    """By path: the object before and after, against its first parent. Empty for no file."""


class Commits:
    """Reads one repository. Paths start from its top."""

    def __init__(self, repository: Repository, since: float) -> None:
        self.top, self._repository = repository.top, repository
        self._since = int(since) - 1
        self._lines: dict[str, Lines] = {"": ()}
        self._side: dict[str, set[str]] = {}

    def _git(self, *arguments: str, stdin: str = "") -> str:
        return os.fsdecode(git(self.top, *arguments, stdin=os.fsencode(stdin), config=_PLAIN))

    def _log(self, path: str, *options: str) -> list[Commit]:
        form = ("-z", "--raw", "--no-abbrev", "--no-renames", "--diff-merges=first-parent", _HEADER)
        told = self._git("log", *form, *options, "--", f":(literal){path}")
        return [
            Commit(
                id,
                int(authored or 0),
                int(committed or 0),
                tuple(parents.split()),
                frozenset(_TRAILER.findall(message)),
                {name: (_object(old), _object(new)) for old, new, name in _CHANGE.findall(changes)},
            )
            for id, authored, committed, parents, message, changes in _COMMIT.findall(told)
        ]

    def leading_to(self, revision: str, path: str) -> list[Commit]:
        """Parents first. What is older than every run is left out."""
        options = ("--topo-order", "--parents", "--full-diff", f"--max-age={self._since}")
        return self._log(path, *options, revision)[::-1]

    def on_other_branches(self, path: str) -> set[str]:
        """The objects that the file is in commits which HEAD does not have."""
        if path not in self._side:
            found = self._log(path, f"--max-age={self._since}", "--all", "--not", *self.heads)
            self._side[path] = {each.changes[path][1] for each in found if path in each.changes}
        return self._side[path]

    @cached_property
    def heads(self) -> list[str]:
        """The parents of the next commit."""
        found = self.objects(["HEAD", "MERGE_HEAD"], "commit")
        return [each for each in found if each]

    def uncommitted(self) -> dict[str, tuple[str, str]]:
        """The tracked files that may differ from HEAD."""
        asked = ("diff-index", "-z", "--raw", "--no-abbrev", "--no-renames", "--ignore-submodules")
        told = self._git(*asked, self.heads[0], "--") if self.heads else ""
        return {name: (_object(old), "") for old, _, name in _CHANGE.findall(told)}

    def objects(self, names: Iterable[str], kind: str = "blob") -> list[str]:
        """The id of each that the repository has, such as of `COMMIT:PATH`; or else nothing."""
        asked = [name if "\n" not in name else "" for name in names]
        question = "".join(f"{name}\n" for name in asked)
        told = self._git("cat-file", "--batch-check", stdin=question) if asked else ""
        found = (re.fullmatch(rf"(\w+) {kind} \d+", line) for line in told.split("\n")[:-1])
        return [match[1] if match else "" for match in found]

    def fetch(self, objects: Iterable[str]) -> None:
        """Read many at once, which is much quicker than one by one."""
        wanted = {each for each in objects if each not in self._lines}
        found = self._repository.contents(wanted)
        self._lines |= {each: lines_in(found.get(each, b"")) for each in wanted}

    def lines(self, id: str) -> Lines:
        if id not in self._lines:
            self.fetch([id])
        return self._lines[id]

    def has_read(self, objects: Iterable[str]) -> bool:
        return all(each in self._lines for each in objects)


def _object(id: str) -> str:
    return id if id.strip("0") else ""
