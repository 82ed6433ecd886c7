"""Rebuilds a run's files in another folder, from a git revision and the logged changes."""

import os
import shutil
from collections.abc import Collection
from pathlib import Path

from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.workspace.committed import committed_permissions, no_submodules_note, with_crlf
from playbill_actors.workspace.copying import copy_workspace
from playbill_actors.workspace.disk import check_path, is_version, read_inside, stamp_inside
from playbill_actors.workspace.git import Repository
from playbill_actors.workspace.replacing import NewFile, Rescue, replace_files
from playbill_actors.workspace.sources import Sources
from playbill_actors.workspace.spares import Spares
from playbill_actors.workspace.stamps import permissions_of
from playbill_events.errors import UsageError
from playbill_events.files import FilesBased, disk_name, logged_name
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_projections.changes import FileTree, why_withheld
from playbill_projections.open_writes import Writes
from playbill_projections.patches import withheld_note
from playbill_projections.text import count, some_names
from playbill_projections.unrecorded import Unrecorded


def restore_files(
    store: Store, info: RunInfo, upto: int, target: Path, *, fork: bool, home: Home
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
    tree, writes, unrecorded = FileTree(), Writes(), Unrecorded()
    for record in store.records(info):
        if record.seq <= upto:
            writes.evolve(record)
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
    notes += [caveat.text for caveat in unrecorded.caveats() if caveat.loss]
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
    home: Home,
    *,
    make: bool,
) -> list[str]:
    base = tree.base
    if base is None:
        if make and source and source.is_dir():
            copy_workspace(source, target, home)
            return [
                f"Run {info.id} has no recorded files, so {target} is a copy of {source} as it is."
            ]
        target.mkdir(parents=True, exist_ok=True)
        return [f"Run {info.id} has no recorded files, so there are none to restore."]
    notes = _check_out(info, base, source, target) if make else []
    places = [folder for folder in (source, target) if folder and folder.is_dir()]
    places += Rescue.folders(home, info.id)
    sources = Sources(store.blob, base, Spares(home, info.uid), places)
    stale: dict[str, NewFile | None] = {}
    for name, version in sorted(tree.files.items()):
        path = disk_name(name)
        stamp = stamp_inside(target, path)
        alike = not (version and stamp) or version.permissions in (None, permissions_of(stamp))
        if alike and sources.holds(target, path, version):
            continue
        if file := version and sources.find(path, version):
            stale[path] = file
        elif version:
            notes.append(withheld_note(name, why_withheld(version)))
        else:
            stale[path] = None
    rescue = None if make else Rescue(home, info.id)
    if rescue:
        if stale or target != source:
            _check_base(info, base, target)
        _check_untouched(tree, stale, sources, rescue, target)
    target.mkdir(parents=True, exist_ok=True)
    replace_files(target, stale, rescue=rescue)
    on_top = f" on top of {base.revision[:12]}" if base.revision else ""
    return [
        f"Restored {count(len(stale), 'file')}{on_top} in {target}. "
        "Commits and ignored files do not travel.",
        *(rescue.notes() if rescue else ()),
        *notes,
    ]


def _check_out(info: RunInfo, base: FilesBased, source: Path | None, target: Path) -> list[str]:
    """Fill a new folder with the base revision's files, as the run had them on disk."""
    target.mkdir(parents=True, exist_ok=True)
    if base.revision is None:
        return []
    candidates = (Repository.around(folder) for folder in (source, Path.cwd()) if folder)
    repository = next((each for each in candidates if each and each.has(base.revision)), None)
    if repository is None:
        raise UsageError(
            f"Run {info.id} began at the git revision {base.revision}, and no repository with it "
            "is at hand. Check that revision out in a new clone, and give the clone to -C."
        )
    if base.prefix:
        check_path(base.prefix.removesuffix("/"))
    top = evolve(repository, folder=repository.top)
    if not base.prefix:
        top.clone(base.revision, target)
    missing = []
    if (part := evolve(top, folder=top.top / base.prefix)).folder.is_dir():
        wanted = {disk_name(path): commit for path, commit in base.submodules.items()}
        missing = [*map(logged_name, part.fill_submodules(base.revision, target, wanted))]
    _write_as_on_disk(top, f"{base.revision}:{base.prefix}", "", base, target)
    for name in base.submodules:
        check_path(path := disk_name(name))
        if inner := Repository.at(target / path):
            _write_as_on_disk(inner, "HEAD", f"{path}/", base, target)
    return [no_submodules_note(missing)] if missing else []


def _write_as_on_disk(
    repository: Repository, tree: str, folder: str, base: FilesBased, target: Path
) -> None:
    """Git gives a clone its own idea of line ends and permissions, and a subfolder nothing."""
    files = {folder + path: file for path, file in repository.tree(tree, whole=True)[0].items()}
    sizes = repository.sizes(digest for _, digest in files.values())
    crlf, stale = set(map(disk_name, base.crlf)), {}
    for path, (mode, digest) in files.items():
        stamp, bits = stamp_inside(target, path), committed_permissions(base, path, mode)
        # An older baseline says nothing of these, so git's checkout stands.
        converted = stamp and bits is not None and (path in crlf or stamp[2] != sizes.get(digest))
        if stamp is None or converted:
            stale[path] = mode, digest, bits
        elif bits not in (None, permissions_of(stamp)):
            (target / path).chmod((bits or 0) & 0o777)
    contents = repository.contents(digest for _, digest, _ in stale.values())
    written = {
        path: NewFile(mode, with_crlf(content) if path in crlf else content, bits)
        for path, (mode, digest, bits) in stale.items()
        if (content := contents.get(digest)) is not None
    }
    replace_files(target, written, rescue=None)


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
        raise UsageError(
            f"Wrong base: restoring would overwrite changes in {target} that are not the run's: "
            f"{some_names(foreign)}. Put them aside, or use a clean folder."
        )
