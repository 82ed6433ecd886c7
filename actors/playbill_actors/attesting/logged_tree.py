"""Holds the files that a log ends with against git's trees. It writes nothing to a repository."""

import hashlib
import os
import tempfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TypeAlias

from playbill_actors.workspace.git import (
    Repository,
    ask_git,
    git,
    git_names,
    nul_ended,
    output_line,
)
from playbill_actors.workspace.margins import within
from playbill_actors.workspace.worktrees import without_filters
from playbill_events.files import FileVersion, disk_name, logged_name
from playbill_projections.changes import Load
from playbill_projections.file_tree import FileTree
from playbill_projections.patches import object_id
from playbill_projections.text import some_names

Entries: TypeAlias = dict[str, tuple[str, str]]
"""Git's mode and object id, by the path from the top."""

_MODES = {"file": "100644", "executable": "100755", "link": "120000"}
_SUBMODULE = "160000"
_UNKNOWN = ("", "")
_AS_STORED = ["core.useReplaceRefs=false"]


def tree_of(repository: Repository, commit: str) -> str | None:
    """None unless `commit` is the id of one that the repository has."""
    if not repository.has(commit):
        return None
    return output_line(git(repository.top, "rev-parse", f"{commit}^{{tree}}", config=_AS_STORED))


def content_of(repository: Repository, tree: str) -> bytes:
    return git(repository.top, "cat-file", "tree", tree, config=_AS_STORED)


def entries_of(repository: Repository, revision: str) -> Entries:
    listing = git_names(
        repository.top, "ls-tree", "-rz", "--full-tree", revision, config=_AS_STORED
    )
    rows = (row.partition("\t") for row in listing)
    return {path: (about.split()[0], about.split()[2]) for about, _, path in rows}


class LoggedTree:
    """The workspace at the end of a log, in a repository that has the commit it began at."""

    def __init__(self, repository: Repository, files: FileTree, load: Load) -> None:
        assert files.base
        self._repository, self._base, self._load = repository, files.base, load
        self._prefix = disk_name(files.base.prefix)
        self._files = {self._prefix + disk_name(path): f for path, f in files.files.items()}

    def as_committed(self) -> tuple[str, bytes, Entries]:
        """The tree that `git add --all` would make, less what the log has no content for.

        Gives its id, its object's content, and its files.
        """
        inner = {f"{path}/" for path, (mode, _) in self._entries.items() if mode == _SUBMODULE}
        entries = {p: e for p, e in self._entries.items() if not within(p, inner)}
        for path in self._ignored(entries.keys() - self._start.keys(), entries):
            del entries[path]
        for path in [path for path, entry in entries.items() if entry == _UNKNOWN]:
            del entries[path]
            entries |= {path: self._start[path]} if path in self._start else {}
        return *_tree(entries, self._algorithm), entries

    def unlike(self, tree: Entries, around: str) -> str:
        """Why a check on these files was not on `tree`, or nothing if it was.

        The files outside a workspace in a subfolder were those of the commit `around`.
        """
        seen = dict(self._entries)
        if self._prefix:
            if not self._repository.has(around):
                return f"the files outside {self._base.prefix} are not known to be committed"
            rest = entries_of(self._repository, around).items()
            seen = {p: entry for p, entry in seen.items() if p.startswith(self._prefix)}
            seen |= {p: entry for p, entry in rest if not p.startswith(self._prefix)}
        paths = {path for path in seen.keys() | tree.keys() if seen.get(path) != tree.get(path)}
        paths -= {path for path in paths if path in tree and self._as_on_disk(path) == tree[path]}
        paths -= self._ignored(paths - tree.keys() - self._start.keys(), tree)
        if unknown := sorted(logged_name(p) for p in paths if seen.get(p) == _UNKNOWN):
            return f"it ran with {some_names(unknown)}, whose content the log does not hold"
        named = sorted(map(logged_name, paths))
        return f"it ran on files that differ in {some_names(named)}" if named else ""

    @cached_property
    def _algorithm(self) -> str:
        return ask_git(self._repository.top, "rev-parse", "--show-object-format") or "sha1"

    @cached_property
    def _start(self) -> Entries:
        return entries_of(self._repository, self._base.revision) if self._base.revision else {}

    @cached_property
    def _entries(self) -> Entries:
        entries = dict(self._start)
        for path, commit in self._base.submodules.items():
            if (path := self._prefix + disk_name(path)) in entries:
                entries[path] = _SUBMODULE, commit
        for path, version in self._files.items():
            if version is not None:
                entries[path] = self._entry(path, version)
            elif entries.pop(path, None) is None and self._in_submodule(path):
                entries[path] = _UNKNOWN
        return entries

    def _in_submodule(self, path: str) -> bool:
        return within(path, {f"{self._prefix}{disk_name(p)}/" for p in self._base.submodules})

    def _as_on_disk(self, path: str) -> tuple[str, str] | None:
        version = self._files.get(path)
        known = version and self._entries[path] != _UNKNOWN
        return (_MODES[version.mode], version.digest) if version and known else None

    def _entry(self, path: str, version: FileVersion) -> tuple[str, str]:
        if version.content is None:
            return _UNKNOWN
        content = self._load(version.content.id)
        if object_id(content, like=version.digest) != version.digest:
            return _UNKNOWN
        if b"\r\n" not in content or version.mode == "link":
            return _MODES[version.mode], version.digest
        top, asked = self._repository.top, ("hash-object", f"--path={path}", "--stdin")
        stored = git(top, *asked, stdin=content, config=without_filters(top))
        return _MODES[version.mode], output_line(stored)

    def _ignored(self, paths: Iterable[str], tree: Entries) -> set[str]:
        """By the tree's own ignore files, and this repository's and this person's rules."""
        if not (listing := nul_ended(f"./{path}" for path in paths)):
            return set()
        rules = {path: e[1] for path, e in tree.items() if os.path.basename(path) == ".gitignore"}
        stored = self._repository.contents(rules.values())
        with tempfile.TemporaryDirectory(prefix="playbill-ignore-") as name:
            folder = Path(name).resolve()
            for path, digest in rules.items():
                logged = self._files.get(path)
                if digest not in stored and logged and logged.content:
                    stored[digest] = self._load(logged.content.id)
                if (file := (folder / path).resolve()).is_relative_to(folder):
                    file.parent.mkdir(parents=True, exist_ok=True)
                    file.write_bytes(stored.get(digest, b""))
            place = f"--git-dir={self._repository.index_file.parent}", f"--work-tree={folder}"
            asked = ("check-ignore", "--no-index", "-z", "--stdin")
            found = git_names(folder, *place, *asked, stdin=listing, accept=(0, 1))
        return {path.removeprefix("./") for path in found}


def _tree(entries: Entries, algorithm: str) -> tuple[str, bytes]:
    rows, folders = {}, dict[str, Entries]()
    for path, entry in entries.items():
        name, deeper, rest = path.partition("/")
        if deeper:
            folders.setdefault(name, {})[rest] = entry
        else:
            rows[os.fsencode(name)] = entry
    # Git sorts a folder as if its name ended in a slash.
    rows |= {os.fsencode(f"{n}/"): ("40000", _tree(f, algorithm)[0]) for n, f in folders.items()}
    body = b"".join(
        b"%b %b\0%b" % (mode.encode(), name.removesuffix(b"/"), bytes.fromhex(digest))
        for name, (mode, digest) in sorted(rows.items())
    )
    return hashlib.new(algorithm, b"tree %d\0%b" % (len(body), body)).hexdigest(), body
