"""Tells what happened beside the recorded files: to ignored files, folders and git's HEAD."""

import os
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from attrs import Factory, evolve

from playbill_actors.workspace.git import Repository
from playbill_actors.workspace.scanner import CACHE
from playbill_actors.workspace.stamps import Stamp, folders_of, stamp_of
from playbill_actors.workspace.survey import Difference, Survey
from playbill_events.classes import define
from playbill_events.commits import CommitsRecorded
from playbill_events.files import (
    FilesNoted,
    FolderChange,
    Gap,
    GapKind,
    HeadChange,
    Move,
    logged_name,
)

MAX_NAMED = 200
"""Paths of one kind of gap in one event."""


@define
class Findings:
    """All that differs since the last look."""

    changed: list[Difference] = Factory(list)
    uncovered: list[Difference] = Factory(list)
    """Files that were there before and that the log first hears of now, since they were ignored."""
    noted: FilesNoted = FilesNoted()
    commits: list[CommitsRecorded] = Factory(list)


def gap(kind: GapKind, paths: Iterable[str]) -> tuple[Gap, ...]:
    named = sorted(map(logged_name, set(paths)))
    return (Gap(kind, tuple(named[:MAX_NAMED]), len(named[MAX_NAMED:])),) if named else ()


class _Head:
    """Asks git where HEAD is only when one of the files that hold it has been written."""

    def __init__(self, path: str, repository: Repository) -> None:
        self._path, self._repository = path.removesuffix("/"), repository
        self._place = repository.branch(), repository.head() or ""
        self._stamps = self._stamp()

    def _stamp(self) -> list[Stamp | None]:
        return [stamp_of(file) for file in self._repository.head_files(self._place[0])]

    def look(self) -> Iterator[HeadChange]:
        if self._stamp() != self._stamps and os.path.isdir(self._repository.folder):
            before = self._place
            self._place = self._repository.branch(), self._repository.head() or ""
            self._stamps = self._stamp()
            if before != self._place:
                yield HeadChange(logged_name(self._path), before, self._place)


class Margins:
    """Remembers what the survey's scanner saw last, to say what its next scan finds different."""

    def __init__(self, survey: Survey) -> None:
        self._root, self._scanner = survey.root, survey.scanner
        self._heads = [_Head(path, each) for path, each in survey.committed.work_trees.items()]
        self._ignored: dict[str, Stamp] | None = None
        self._folders: dict[str, int] = {}
        self._tops: set[str] = set()
        self._made: set[str] = set()
        self._told_unwatched: set[str] = set()

    def look(self, found: list[Difference], *, whole: bool, own: bool) -> Findings:
        """Call after each comparison. `own` says that the differences are the run's work."""
        findings, scanner, before = Findings(found), self._scanner, self._ignored
        heads = tuple(change for head in self._heads for change in head.look()) if whole else ()
        if own and before is not None:
            gaps: tuple[Gap, ...] = ()
            moves: tuple[Move, ...] = ()
            if whole and before != scanner.ignored:
                gaps, moves = self._ignored_files(findings, before, scanner.ignored)
            if whole:
                gaps += gap("unwatched", scanner.unwatched - self._told_unwatched)
                self._told_unwatched |= scanner.unwatched
            findings.noted = FilesNoted(gaps, moves, self._folder_changes(before), heads)
        self._folders = scanner.folders
        if whole:
            self._ignored, self._tops = scanner.ignored, scanner.tops
        return findings

    def _folder_changes(self, ignored_before: Collection[str]) -> tuple[FolderChange, ...]:
        before, now = self._folders, self._scanner.folders
        return tuple(
            FolderChange(logged_name(path), before.get(path), now.get(path))
            for path in sorted({path for path, _ in before.items() ^ now.items()})
            # One of the two scans did not open a folder that is among the ignored entries.
            if not (within(path, ignored_before) or within(path, self._scanner.ignored))
        )

    def _ignored_files(
        self, findings: Findings, before: dict[str, Stamp], now: dict[str, Stamp]
    ) -> tuple[tuple[Gap, ...], tuple[Move, ...]]:
        kept = {path for path in before.keys() & now.keys() if before[path][4] == now[path][4]}
        departed = {path for path in before.keys() - kept if path in now or not self._exists(path)}
        arrived = {p for p in now.keys() - kept if p in before or not within(p, before)}
        origins = _Origins({path: before[path] for path in departed - self._made})
        moved = {to: first for to in sorted(arrived) if (first := origins.take(to, now[to]))}
        changed = {p for p in (*kept, *moved) if before[moved.get(p, p)][1:] != now[p][1:]}
        departed -= set(moved.values())
        arrived -= moved.keys()
        for each in list(findings.changed):
            if not (each.after and each.stamp):
                continue
            if each.before is None and within(each.path, before) and each.path not in departed:
                findings.changed.remove(each)
                findings.uncovered.append(each)
                first = each.path
            elif (first := origins.take(each.path, each.stamp)) and first not in now:
                # Its content is known at last, so the move can be logged like any other.
                findings.uncovered.append(evolve(each, path=first, before=None, at=each.path))
                findings.changed.append(Difference(first, None))
                departed.discard(first)
            else:
                continue
            if before.get(first, each.stamp)[1:] != each.stamp[1:]:
                changed.add(first)
        changed |= departed & arrived
        made, removed = arrived - departed, departed - arrived
        gaps = (
            *gap("removed", self._briefly(removed, self._tops - self._scanner.tops)),
            *gap("changed", (p for p in self._briefly(changed, ()) if not p.endswith("/.git/"))),
            *gap("made", self._briefly(made, self._scanner.tops - self._tops)),
        )
        self._made = self._made - removed | made
        return gaps, tuple(Move(logged_name(first), logged_name(to)) for to, first in moved.items())

    def _exists(self, path: str) -> bool:
        return (os.path.isdir if path.endswith("/") else os.path.lexists)(self._root / path)

    def _briefly(self, paths: set[str], whole_folders: Collection[str]) -> set[str]:
        """A folder that came or went whole stands for its files. Caches are not worth a word."""
        named = {
            next((folder for folder in folders_of(path) if folder in whole_folders), path)
            for path in paths
            if not CACHE.fullmatch(path)
        }
        return named - self._made if len(named) > MAX_NAMED else named


def within(path: str, entries: Collection[str]) -> bool:
    return any(part in entries for part in (path, *folders_of(path)))


class _Origins:
    """Finds the name that a file or folder had, among those that have left theirs."""

    def __init__(self, departed: dict[str, Stamp]) -> None:
        self._by_inode = {stamp[4]: (path, stamp) for path, stamp in departed.items()}

    def take(self, path: str, stamp: Stamp) -> str:
        first, old = self._by_inode.get(stamp[4], ("", stamp))
        # An inode is given out again at once, so it proves nothing alone.
        alike = old[1:3] == stamp[1:3] or Path(first).name == Path(path).name
        if not (first and alike and first.endswith("/") == path.endswith("/")):
            return ""
        del self._by_inode[stamp[4]]
        return first
