"""Checks a run's base revision out in a new folder. Everything here blocks."""

from collections.abc import Collection
from pathlib import Path

from attrs import evolve

from playbill_actors.workspace.committed import (
    committed_permissions,
    no_submodules_note,
    with_crlf,
    with_executable,
)
from playbill_actors.workspace.disk import check_path, stamps_inside
from playbill_actors.workspace.git import Repository, git, nul_ended
from playbill_actors.workspace.replacing import NewFile, replace_files
from playbill_actors.workspace.stamps import permissions_of, usual_folder
from playbill_events.errors import UsageError
from playbill_events.files import FilesBased, disk_name, logged_name
from playbill_events.store.rows import RunInfo


def check_out(info: RunInfo, base: FilesBased, source: Path | None, target: Path) -> list[str]:
    """Fill a new folder with the base revision's files, as the run had them on disk.

    Returns what it lacks, in sentences.
    """
    target.mkdir(parents=True, exist_ok=True)
    if base.revision is None:
        return []
    # A worktree may be gone, or a clone be on another machine.
    origin = Path(named) if source and (named := info.summary.get("origin")) else None
    candidates = (Repository.around(folder) for folder in (source, origin, Path.cwd()) if folder)
    repository = next((each for each in candidates if each and each.has(base.revision)), None)
    if repository is None:
        raise UsageError(
            f"Run {info.id} began at the git revision {base.revision}, and no repository with it "
            "is at hand. Run this inside a clone that has it, or for a fork, check that revision "
            "out in a new clone and give the clone to -C."
        )
    if base.prefix:
        check_path(base.prefix.removesuffix("/"))
    top = evolve(repository, folder=repository.top)
    only = None if base.prefix else _clone(top, base.revision, base, target)
    missing = []
    if (part := evolve(top, folder=top.top / base.prefix)).folder.is_dir():
        wanted = {disk_name(path): commit for path, commit in base.submodules.items()}
        missing = [*map(logged_name, part.fill_submodules(base.revision, target, wanted))]
    if only is None or only:
        _write_as_on_disk(top, f"{base.revision}:{base.prefix}", "", base, target, only)
    for name in base.submodules:
        check_path(path := disk_name(name))
        if inner := Repository.at(target / path):
            _write_as_on_disk(inner, "HEAD", f"{path}/", base, target)
    return [no_submodules_note(missing)] if missing else []


def _clone(top: Repository, revision: str, base: FilesBased, target: Path) -> set[str] | None:
    """Returns the files that may not yet be as the run had them, or None if any may."""
    # An older baseline does not say which files git had converted, so git decides that again.
    usual = base.usual_permissions
    top.clone(revision, target, raw=usual is not None)
    if usual is None:
        return None
    # The index must have the size of a converted file, or git would call it modified.
    unlike_git = (*base.crlf, *(each.path for each in base.uncommitted if each.before))
    if again := stamps_inside(target, map(disk_name, unlike_git)):
        for path in again:
            (target / path).unlink()
        git(target, "checkout-index", "--index", "-z", "--stdin", stdin=nul_ended(again))
    given = (target / ".git/HEAD").stat().st_mode & 0o777, usual_folder()
    if given != (usual, with_executable(usual)):
        return None
    return set(map(disk_name, (*base.crlf, *base.permissions)))


def _write_as_on_disk(
    repository: Repository,
    tree: str,
    folder: str,
    base: FilesBased,
    target: Path,
    only: Collection[str] | None = None,
) -> None:
    """Git gives a clone its own idea of line ends and permissions, and a subfolder nothing."""
    files = {folder + path: file for path, file in repository.tree(tree, whole=True)[0].items()}
    if only is not None:
        files = {path: files[path] for path in only if path in files}
    sizes = repository.sizes(digest for _, digest in files.values())
    crlf, stale, stamps = set(map(disk_name, base.crlf)), {}, stamps_inside(target, files)
    for path, (mode, digest) in files.items():
        stamp, bits = stamps.get(path), committed_permissions(base, path, mode)
        # An older baseline says nothing of these, so git's checkout stands.
        converted = stamp and bits is not None and (path in crlf or stamp[2] != sizes.get(digest))
        if stamp is None or converted:
            stale[path] = mode, digest, bits
        elif bits is not None and bits != permissions_of(stamp):
            (target / path).chmod(bits & 0o777)
    contents = repository.contents(digest for _, digest, _ in stale.values())
    written = {
        path: NewFile(mode, with_crlf(content) if path in crlf else content, bits)
        for path, (mode, digest, bits) in stale.items()
        if (content := contents.get(digest)) is not None
    }
    replace_files(target, written, rescue=None)
