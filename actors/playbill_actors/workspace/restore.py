"""Rebuilds a run's files in another folder, from a git revision and the logged changes."""

import os
import shutil
from collections.abc import Collection, Iterable
from functools import partial
from pathlib import Path
from typing import Literal, TypeAlias

from attrs import Factory

from playbill_actors.config.home import Home
from playbill_actors.workspace.checkout import check_out
from playbill_actors.workspace.copying import copy_workspace
from playbill_actors.workspace.disk import (
    check_path,
    is_version,
    read_inside,
    stamp_inside,
    stamps_inside,
)
from playbill_actors.workspace.git import Repository, ask_git
from playbill_actors.workspace.heads import rebase_head, restore_head
from playbill_actors.workspace.ledger import FileLedger
from playbill_actors.workspace.rebasing import merged_files, overwriting
from playbill_actors.workspace.replacing import NewFile, Rescue, replace_files
from playbill_actors.workspace.sources import Sources
from playbill_actors.workspace.spares import Spares
from playbill_actors.workspace.stamps import permissions_of
from playbill_events.base import Record
from playbill_events.classes import define, frozen
from playbill_events.errors import UsageError, cannot
from playbill_events.files import FilesBased, disk_name, logged_name
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_projections.changes import why_withheld
from playbill_projections.file_tree import FileTree
from playbill_projections.patches import withheld_note
from playbill_projections.text import count
from playbill_projections.unrecorded import Unrecorded

How: TypeAlias = Literal["exact", "fork", "merge"]


@frozen
class Restored:
    """Notes for the person, and the commit with which the files were merged, if they were."""

    notes: list[str]
    merged_onto: str = ""
    lacks: list[str] = Factory(list)
    """Those of the notes that say what the log could not supply."""
    exact: bool = False
    """Whether the folder is new, and holds just what the log says, on the same baseline."""


@define
class _Past:
    """What a log says of the workspace, up to an event."""

    tree: FileTree = Factory(FileTree)
    ledger: FileLedger = Factory(FileLedger)
    unrecorded: Unrecorded = Factory(Unrecorded)
    lacks: list[str] = Factory(list)

    def has_been_at(self, commit: str | None) -> bool:
        moved = self.unrecorded.heads.get("")
        tips = [each.tip for each in self.ledger.commits] + ([moved.after[1]] if moved else [])
        return bool(self.tree.base) and commit in (
            self.tree.base and self.tree.base.revision,
            *tips,
        )


def restore_files(
    store: Store, info: RunInfo, upto: int, target: Path, *, fork: bool, home: Home
) -> list[str]:
    """Make `target` hold the run's files and commits as of an event. Returns notes for the person.

    For a fork, a `target` that is missing or empty is made from the parent's repository. Any other
    must be at a commit where the run has been, and have no changes of its own to those files: else
    UsageError, with nothing changed.
    """
    return restore(store, info, upto, target, home, "fork" if fork else "exact").notes


def lay_out(store: Store, info: RunInfo, upto: int, target: Path, home: Home) -> list[str]:
    """Fill a new folder as for a fork; at event 0, with the files that the run began with.

    Returns what it lacks, in sentences.
    """
    return restore(store, info, upto, target, home, "fork").lacks


def restore(
    store: Store,
    info: RunInfo,
    upto: int,
    target: Path,
    home: Home,
    how: How,
    records: Iterable[Record] | None = None,
) -> Restored:
    """As `restore_files`. To `merge` is to take a clone at any other commit as well.

    `records` are all of the run's, for a caller that has read them.
    """
    target = target.resolve()
    if os.path.lexists(target) and not target.is_dir():
        raise UsageError(f"{target} is not a folder. Name one with -C.")
    # A bundle's word for where its workspace was must not make us read that folder.
    source = Path(info.workspace).resolve() if info.workspace else None
    past, fork = _Past(), how == "fork"
    tree, writes, unrecorded = past.tree, past.ledger.writes, past.unrecorded
    for record in records or store.records(info):
        if record.seq <= upto:
            past.ledger.evolve(record)
            unrecorded.evolve(record)
        elif tree.base:
            break
        # Nothing changed before the first baseline, so it also stands for every earlier event.
        tree.evolve(record)
    for path in tree.files:
        check_path(disk_name(path))
    existed = target.exists()
    fresh = not existed or not any(target.iterdir())
    try:
        moved_on = how == "merge" and _moved_on(past, target)
        onto = (moved_on and moved_on.head()) or ""
        if moved_on:
            notes = _merge(store, info, past, source, moved_on, home)
        else:
            notes = _rebuild(store, info, past, source, target, home, make=fresh and fork)
    except BaseException as error:
        if fresh:
            shutil.rmtree(target, ignore_errors=True)
            if existed:
                target.mkdir(exist_ok=True)
        if isinstance(error, UsageError) and fork and not fresh:
            raise UsageError(f"{error} A fork can also go to a new or empty folder.") from None
        if isinstance(error, OSError):
            raise UsageError(cannot(f"write {error.filename}", error)) from None
        raise
    past.lacks += [caveat.text for caveat in unrecorded.caveats() if caveat.loss]
    notes += past.lacks
    if writes.unrecorded:
        notes.append(
            f"A write was in flight at event {upto}, so the files are those of the quiet point "
            "before it."
        )
    # A subfolder's fork has no repository, and a run's commits may not have come whole.
    plain = tree.base is not None and not tree.base.prefix and not past.ledger.commits
    exact = fresh and fork and plain and not (past.lacks or writes.open)
    return Restored(notes, onto, past.lacks, exact)


def _moved_on(past: _Past, target: Path) -> Repository | None:
    """The target's repository, if it is a clone of the run's that is at some other commit."""
    base = past.tree.base
    repository = Repository.around(target) if base and target.is_dir() else None
    if not (base and base.revision and repository and repository.prefix == base.prefix):
        return None
    if not (head := repository.head()) or past.has_been_at(head):
        return None
    # A shallow clone, as CI makes it, has lost the commit that would prove it to be one.
    shallow = ask_git(target, "rev-parse", "--is-shallow-repository") == "true"
    return repository if shallow or repository.has(base.revision) else None


def _sources(
    store: Store, info: RunInfo, past: _Past, folders: Iterable[Path | None], home: Home
) -> Sources:
    places = [folder for folder in folders if folder and folder.is_dir()]
    places += Rescue.folders(home, info.id)
    ids = [each.content.id for each in past.tree.files.values() if each and each.content]
    load = partial(store.blob, ahead=store.small_blobs(ids))
    return Sources(load, past.tree.base, Spares(home, info.uid), places)


def _merge(
    store: Store, info: RunInfo, past: _Past, source: Path | None, clone: Repository, home: Home
) -> list[str]:
    sources = _sources(store, info, past, (clone.folder, source), home)
    files, notes = merged_files(past.tree, sources, clone, info.id)
    rescue = Rescue(home, info.id)
    # Each is as git or the log has it.
    rescue.recoverable = stamps_inside(clone.folder, files)
    replace_files(clone.folder, files, rescue=rescue)
    head, logged = clone.head() or "", [*map(disk_name, past.tree.files)]
    assert past.tree.base
    notes += rebase_head(clone, past.tree.base, past.ledger.commits, logged, store.blob)
    return [
        f"{clone.folder} has moved on to {head[:12]}, so the run's changes were "
        f"merged with it, in {count(len(files), 'file')}. Its checks and gates are taken again.",
        *rescue.notes(),
        *notes,
    ]


def _rebuild(
    store: Store,
    info: RunInfo,
    past: _Past,
    source: Path | None,
    target: Path,
    home: Home,
    *,
    make: bool,
) -> list[str]:
    tree, base = past.tree, past.tree.base
    if base is None:
        if make and source and source.is_dir():
            copy_workspace(source, target, home)
            return [
                f"Run {info.id} has no recorded files, so {target} is a copy of {source} as it is."
            ]
        target.mkdir(parents=True, exist_ok=True)
        return [f"Run {info.id} has no recorded files, so there are none to restore."]
    past.lacks += check_out(info, base, source, target) if make else []
    sources = _sources(store, info, past, (source, target), home)
    stale: dict[str, NewFile | None] = {}
    stamps = stamps_inside(target, map(disk_name, tree.files))
    for name, version in sorted(tree.files.items()):
        path = disk_name(name)
        if (stamp := stamps.get(path)) and version:
            alike = version.permissions in (None, permissions_of(stamp))
            if alike and sources.holds(target, path, version):
                continue
        elif not (stamp or version):
            continue
        if file := version and sources.find(path, version):
            stale[path] = file
        elif version:
            past.lacks.append(withheld_note(name, why_withheld(version)))
        else:
            stale[path] = None
    rescue = None if make else Rescue(home, info.id)
    if rescue:
        if stale or target != source:
            _check_base(info, past, base, target)
        _check_untouched(tree, stale, sources, rescue, target)
    target.mkdir(parents=True, exist_ok=True)
    replace_files(target, stale, rescue=rescue)
    on_top = f" on top of {base.revision[:12]}" if base.revision else ""
    repository = Repository.around(target) if past.ledger.commits else None
    notes = []
    if past.ledger.commits and (not repository or past.has_been_at(repository.head())):
        logged = [*map(disk_name, tree.files)]
        notes = restore_head(repository, base, past.ledger.commits, logged, store.blob)
    return [
        f"Restored {count(len(stale), 'file')}{on_top} in {target}. Ignored files do not travel.",
        *(rescue.notes() if rescue else ()),
        *notes,
    ]


def _check_base(info: RunInfo, past: _Past, base: FilesBased, target: Path) -> None:
    if base.revision is None:
        return
    repository = Repository.around(target) if target.is_dir() else None
    head = repository.head() if repository else None
    if repository is None or not past.has_been_at(head):
        found = f"is at {head[:12]}" if head else "is no clone of its repository"
        raise UsageError(
            f"Run {info.id} began at the git revision {base.revision}, and {target} "
            f"{found}. Check that revision out first."
        )
    if repository.prefix != base.prefix:
        raise UsageError(
            f"Run {info.id} worked in {base.prefix or 'the top folder'} of its "
            f"repository. Give -C {repository.top / base.prefix}."
        )


def _check_untouched(
    tree: FileTree, stale: Collection[str], sources: Sources, rescue: Rescue, target: Path
) -> None:
    """Each file to replace must be one that the run has seen. Git or the log has most of those."""
    foreign = []
    for path in stale:
        name, stamp = logged_name(path), stamp_inside(target, path)
        versions, present = [*tree.earlier[name], tree.files[name]], read_inside(target, path)
        if any(is_version(present, version) for version in versions):
            rescue.recoverable |= {path: stamp} if stamp else {}
        elif not any(sources.holds(target, path, each) for each in versions if each):
            foreign.append(name)
    if foreign:
        raise overwriting(target, foreign)
