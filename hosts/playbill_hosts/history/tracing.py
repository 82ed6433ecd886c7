"""Carries the runs' lines through a file's commits, to the file as it is now.

A line of a commit is its parent's if it stood there already. If it is new, it is a run's only if it
lines up with a line that the run wrote, which no earlier commit had, or if it was moved there.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from attrs import evolve

from playbill_events.classes import frozen
from playbill_events.files import disk_name, logged_name
from playbill_hosts.history.arrivals import Way
from playbill_hosts.history.committed import Commit, Commits
from playbill_hosts.history.recorded import Records, State, Stroke, Track, Version, writings
from playbill_projections.lineage import Lines, Marked, Step, follow, has_words, lines_in

OTHER_FILES = 50
"""So many are looked at as places that lines may have been moved from."""


@frozen
class Traced:
    """A file in one commit."""

    version: Version
    spent: int = 0
    """The strokes that it, or any commit before it, has had. None can arrive twice."""
    committed: float = 0


class Tracer:
    """Paths start from `top`: that of the repository, or else the file's own folder."""

    def __init__(self, records: Records, commits: Commits | None, top: Path) -> None:
        self._records, self._commits, self._top = records, commits, top
        self._traced: dict[tuple[str, str], Traced] = {}
        self._tracks: dict[str, list[tuple[Track, bool]]] = {}

    def now(self, path: str, lines: Lines, saved: float) -> Version:
        """The file on disk is taken as one more commit, written when it was saved."""
        heads = self._commits.heads if self._commits else []
        parents = [self._at(head, path) for head in heads]
        # A clock that was set back must not hide a run.
        never = time.time() + 10**9
        working = Commit("", saved - 1, never, tuple(heads), frozenset(), {})
        return self._trace(working, path, lines, parents).version

    def tracks(self, path: str) -> list[tuple[Track, bool]]:
        """Those of this file in any copy of the repository, each with whether it is this one."""
        if path not in self._tracks:
            place = PurePosixPath(logged_name(os.path.normpath(self._top / path)))
            # A run's paths start from its own workspace if that was no part of a repository.
            ends = (str(place.relative_to(folder)) for folder in place.parents)
            found = [track for end in ends for track in self._records.tracks(end)]
            others = [
                t for t in found if t.place != str(place) and t.first.path == logged_name(path)
            ]
            self._tracks[path] = [
                *((track, True) for track in found if track.place == str(place)),
                *((track, _has_moved(track)) for track in self._of_this_repository(others)),
            ]
        return self._tracks[path]

    def _of_this_repository(self, tracks: list[Track]) -> list[Track]:
        if not (self._commits and tracks):
            return []
        bases = [*{w.revision for t in tracks for _, w in t.writings if w.revision.isalnum()}]
        ours = set(self._commits.objects(bases, "commit")) - {""}
        kept = [track for track in tracks if any(w.revision in ours for _, w in track.writings)]
        self._records.runs({number for track in kept for number, _ in track.writings})
        return kept

    def _at(self, revision: str, path: str) -> Traced:
        assert self._commits
        if (revision, path) not in self._traced:
            log = self._commits.leading_to(revision, path)
            new = [commit for commit in log if (commit.id, path) not in self._traced]
            old = {parent for commit in new for parent in commit.parents} - {c.id for c in log}
            ids = [*(commit.id for commit in new), *(old if log else [revision])]
            objects = dict(zip(ids, self._commits.objects(f"{i}:{path}" for i in ids), strict=True))
            self._commits.fetch(objects.values())
            for id in ids[len(new) :]:
                plain: Version = Marked.plain(self._commits.lines(objects[id]))
                self._traced.setdefault((id, path), Traced(plain))
            for commit in new:
                parents = [self._traced[parent, path] for parent in commit.parents]
                lines = self._commits.lines(objects[commit.id])
                self._traced[commit.id, path] = self._trace(commit, path, lines, parents, new)
            if log:
                self._traced[revision, path] = self._traced[log[-1].id, path]
        return self._traced[revision, path]

    def _trace(
        self,
        commit: Commit,
        path: str,
        lines: Lines,
        parents: list[Traced],
        fellows: list[Commit] | None = None,
    ) -> Traced:
        step = follow(parents[0].version if parents else Marked(), lines)
        spent = parents[0].spent if parents else 0
        new = set(step.added)
        for parent in parents[1:]:
            other, spent = follow(parent.version, lines), spent | parent.spent
            for at in step.added - other.added:
                step.new.marks[at] = other.new.marks[at]
            step.added &= other.added
        for way in self._ways(commit, path, lines, parents) if step.added else ():
            _take_from_run(step, way, spent)
        step.take_moves(step.removed)
        if wanted := {lines[at] for at in step.added if has_words(lines[at])}:
            is_new = not any(parent.version.lines for parent in parents)
            others = self._other_files(commit, path, wanted, is_new, fellows or [])
            step.take_moves([part for other in others for part in self._lost(commit, other)])
        for at in new:
            spent |= 1 << mark.bit if (mark := step.new.marks[at]) else 0
        return Traced(step.new, spent, commit.committed)

    def _ways(
        self, commit: Commit, path: str, lines: Lines | None, parents: list[Traced]
    ) -> list[Way]:
        """The versions that runs had left by the time of a commit, the best attested first."""
        ways = []
        for track, here in self.tracks(path):
            for time_ in _times_of(commit, track):
                if (states := track.states(time_ + 1)) and (state := _as_of(states, time_, lines)):
                    since = (p.version.lines for p in parents if p.committed + 1 > state.time)
                    straight = here and all(
                        any(known == each.version.lines for each in reversed(states))
                        for known in since
                    )
                    ways.append(Way(state, commit, here, straight, self._commits, path))
        ways.sort(key=lambda way: way.state.time, reverse=True)
        return sorted(
            ways, key=lambda way: (way.state.writing.run not in commit.runs, not way.here)
        )

    def _other_files(
        self, commit: Commit, path: str, wanted: set[bytes], is_new: bool, fellows: list[Commit]
    ) -> Iterator[str]:
        """Those that had some of these lines before the commit, in git or as a run left them."""
        changed = _likeliest(commit, path)
        if self._commits:
            changed = changed if commit.id else self._commits.uncommitted()
            if not self._commits.has_read(old for old, _ in changed.values()):
                ahead = (pair for each in fellows for pair in _likeliest(each, path).values())
                self._commits.fetch(old for old, _ in (*changed.values(), *ahead))
            lines = self._commits.lines
            held = {name for name, (old, _) in changed.items() if not wanted.isdisjoint(lines(old))}
        else:
            held = set()
        yield from held - {path}
        if not (changed or is_new or not commit.id):
            return
        folders = [self._top] if self._commits else [self._top, *self._top.parents]
        for folder in folders:
            name, until = logged_name(str(folder)), commit.committed + 1
            for _, writing in writings(self._records.index.latest_in(name, until, OTHER_FILES)):
                other = os.path.relpath(folder / disk_name(writing.path), self._top)
                likely = other in changed or is_new or not commit.id
                if likely and other != path and other not in held and writing.by == "run":
                    held.add(other)
                    if not wanted.isdisjoint(self._records.lines(writing.after) or ()):
                        yield other

    def _lost(self, commit: Commit, path: str) -> list[Version]:
        """The lines that another file had just before a commit, and has no more."""
        parents, lines = list[Traced](), list[bytes]()
        if self._commits and commit.id:
            [parent] = self._commits.objects([f"{commit.id}^"], "commit")
            parents = [self._at(parent, path)] if parent else []
            lines += self._commits.lines(self._commits.objects([f"{commit.id}:{path}"])[0])
        else:
            parents = [self._at(head, path) for head in commit.parents[:1]]
            with suppress(OSError):
                lines = lines_in((self._top / path).read_bytes())
        before, lost = parents[0].version if parents else Marked(), list[Version]()
        for way in self._ways(commit, path, None, parents):
            if way.straight and (not parents or way.state.time > parents[0].committed):
                step = follow(before, way.state.version.lines)
                _take_from_run(step, way, parents[0].spent if parents else 0)
                step.take_moves(step.removed)
                before, lost = step.new, step.removed
                break
        step = follow(before, lines)
        step.take_moves(step.removed)
        return lost + step.removed


def _times_of(commit: Commit, track: Track) -> Iterator[float]:
    """A commit that was rebased or amended may hold the file as it was when first written."""
    yield commit.committed
    if commit.id and commit.authored < commit.committed:
        undos = (each.time for _, each in track.writings if each.by == "undo")
        if not any(commit.authored < time_ < commit.committed + 1 for time_ in undos):
            yield commit.authored


def _has_moved(track: Track) -> bool:
    """A person's folder that is gone, of this repository, is taken to be this one."""
    first = track.first
    return bool(first.folder) and not first.temporary and not os.path.isdir(disk_name(first.folder))


def _as_of(states: list[State], second: float, lines: Lines | None) -> State | None:
    """Git's times are whole seconds, so within the commit's own, go by the content."""
    for state in reversed(states):
        if state.version.lines == lines:
            return state if state.strokes else None
        if state.time < second:
            break
    return states[-1] if states[-1].strokes else None


def _likeliest(commit: Commit, path: str) -> dict[str, tuple[str, str]]:
    """Of a large commit, only the files that look like this one under an earlier name."""
    others = {name: pair for name, pair in commit.changes.items() if name != path}
    if len(others) <= OTHER_FILES:
        return others
    own, last = commit.changes.get(path, ("", ""))[1], os.path.basename(path)
    return {
        name: (old, new)
        for name, (old, new) in others.items()
        if not new and (old == own or os.path.basename(name) == last)
    }


def _take_from_run(step: Step[Stroke], way: Way, spent: int) -> None:
    """Mark those of the added lines that came from a run's version."""
    lines, state = step.new.lines, way.state
    texts = {lines[at] for at in step.added}
    texts = set(filter(has_words, texts)) or texts
    if texts.isdisjoint(state.texts) and not (way.here or state.writing.run in way.commit.runs):
        return
    taken = set(step.new.marks)
    fresh: dict[str, set[Stroke]] = {}
    for stroke in state.strokes - taken:
        if not spent >> stroke.bit & 1 or stroke.act.run in way.commit.runs:
            fresh.setdefault(stroke.act.run, set()).add(stroke)
    if not fresh:
        return
    theirs = follow(state.version, lines)
    in_place = {theirs.new.marks[at] for at in step.added}
    arrived = {stroke for own in fresh.values() for stroke in own & in_place}
    verdicts = {run: way.verdict(run, own, arrived) for run, own in fresh.items()}
    theirs.take_moves(theirs.removed)
    for at in list(step.added):
        mark = theirs.new.marks[at]
        if mark and mark in fresh.get(mark.act.run, ()):
            if verdicts[mark.act.run] == "came":
                step.new.marks[at] = mark
                step.added.remove(at)
            elif verdicts[mark.act.run] == "alike" and step.new.marks[at] is None:
                step.new.marks[at] = evolve(mark, doubt=mark.doubt or "alike")
