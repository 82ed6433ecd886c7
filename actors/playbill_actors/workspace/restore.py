"""Rebuilds a run's files in another folder, from a git revision and the logged changes."""

import os
import shutil
from pathlib import Path

from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.workspace.disk import check_path, is_version, read_inside, write_files
from playbill_actors.workspace.git import Repository
from playbill_actors.workspace.survey import copy_workspace
from playbill_events.errors import UsageError
from playbill_events.files import FilesBased, disk_name
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_projections.changes import FileTree, file_of, why_withheld
from playbill_projections.open_writes import Writes
from playbill_projections.patches import File, withheld_note
from playbill_projections.text import count, some_names


def restore_files(
    store: Store, info: RunInfo, upto: int, target: Path, *, fork: bool, home: Home | None = None
) -> list[str]:
    """Make `target` hold the run's files as of an event, and return notes for the person.

    For a fork, a `target` that is missing or empty is made from the parent's repository. Any other
    must be at the run's base and have no changes of its own to those files: else UsageError, with
    nothing changed.
    """
    target = target.resolve()
    if os.path.lexists(target) and not target.is_dir():
        raise UsageError(f"{target} is not a folder.")
    # A bundle's word for where its workspace was must not make us read that folder.
    source = Path(info.workspace).resolve() if info.workspace else None
    tree, writes = FileTree(), Writes()
    for record in store.records(info):
        if record.seq <= upto:
            writes.evolve(record)
        elif tree.base:
            break
        # Nothing changed before the first baseline, so it also stands for every earlier event.
        tree.evolve(record)
    for path in tree.files:
        check_path(disk_name(path))
    existed = target.exists()
    fresh = not existed or not any(target.iterdir())
    try:
        notes = _rebuild(store, info, tree, source, target, home, make=fresh and fork)
    except BaseException as error:
        if fresh:
            shutil.rmtree(target, ignore_errors=True)
            if existed:
                target.mkdir(exist_ok=True)
        if isinstance(error, UsageError) and fork and not fresh:
            raise UsageError(f"{error} A fork can also go to a new or empty folder.") from None
        if isinstance(error, OSError):
            raise UsageError(f"Cannot write {error.filename}: {error.strerror}.") from None
        raise
    if writes.unrecorded:
        notes.append(
            f"A write was in flight at event {upto}, so the files are those of the quiet point "
            "before it."
        )
    return notes


def _rebuild(
    store: Store,
    info: RunInfo,
    tree: FileTree,
    source: Path | None,
    target: Path,
    home: Home | None,
    *,
    make: bool,
) -> list[str]:
    base = tree.base
    if base is None:
        if make and source and source.is_dir():
            copy_workspace(source, target, home)
            return [f"Run {info.id} changed no files, so {target} is a copy of {source} as it is."]
        target.mkdir(parents=True, exist_ok=True)
        return [f"Run {info.id} changed no files, so there are none to restore."]
    notes, wanted = [], {}
    for path, version in sorted(tree.files.items()):
        if withheld := why_withheld(version):
            notes.append(withheld_note(path, withheld))
        else:
            wanted[path] = file_of(version, store.blob)
    if make:
        _check_out(info, base, source, target)
    present = {path: read_inside(target, disk_name(path)) for path in wanted}
    stale = {path: file for path, file in wanted.items() if present[path] != file}
    if not make:
        if stale or target != source:
            _check_base(info, base, target)
        _check_untouched(tree, {path: present[path] for path in stale}, target)
    target.mkdir(parents=True, exist_ok=True)
    write_files(target, {disk_name(path): file for path, file in stale.items()})
    on_top = f" on top of {base.revision[:12]}" if base.revision else ""
    return [
        f"Restored {count(len(stale), 'file')}{on_top} in {target}. "
        "Commits and ignored files do not travel.",
        *notes,
    ]


def _check_out(info: RunInfo, base: FilesBased, source: Path | None, target: Path) -> None:
    target.mkdir(parents=True, exist_ok=True)
    if base.revision is None:
        return
    candidates = (Repository.around(folder) for folder in (source, Path.cwd()) if folder)
    repository = next((each for each in candidates if each and each.has(base.revision)), None)
    if repository is None:
        raise UsageError(
            f"Run {info.id} began at the git revision {base.revision}, and no repository with it "
            "is at hand. Check that revision out in a new clone, and give the clone to -C."
        )
    if not base.prefix:
        repository.clone(base.revision, target)
        return
    check_path(base.prefix.removesuffix("/"))
    files, _ = evolve(repository, folder=repository.top).tree(f"{base.revision}:{base.prefix}")
    contents = repository.contents(digest for _, digest in files.values())
    found = {p: File(mode, contents[d]) for p, (mode, d) in files.items() if d in contents}
    write_files(target, found)


def _check_base(info: RunInfo, base: FilesBased, target: Path) -> None:
    if base.revision is None:
        return
    repository = Repository.around(target) if target.is_dir() else None
    head = repository.head() if repository else None
    if repository is None or head != base.revision:
        found = f"is at {head[:12]}" if head else "is no clone of its repository"
        raise UsageError(
            f"Wrong base: run {info.id} began at the git revision {base.revision}, and {target} "
            f"{found}. Check that revision out first."
        )
    if repository.prefix != base.prefix:
        raise UsageError(
            f"Wrong base: run {info.id} worked in {base.prefix or 'the top folder'} of its "
            f"repository. Give -C {repository.top / base.prefix}."
        )


def _check_untouched(tree: FileTree, present: dict[str, File | None], target: Path) -> None:
    foreign = [
        path
        for path, file in present.items()
        if not any(is_version(file, version) for version in tree.earlier[path])
    ]
    if foreign:
        raise UsageError(
            f"Wrong base: restoring would overwrite changes in {target} that are not the run's: "
            f"{some_names(foreign)}. Put them aside, or use a clean folder."
        )
