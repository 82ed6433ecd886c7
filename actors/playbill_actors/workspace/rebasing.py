"""Carries a run's files to a clone that is at another commit, by a three-way merge."""

from pathlib import Path

from playbill_actors.workspace.committed import Committed, with_crlf
from playbill_actors.workspace.disk import is_version, read_inside
from playbill_actors.workspace.git import Repository, TreeEntry
from playbill_actors.workspace.replacing import NewFile, obstacles
from playbill_actors.workspace.sources import Sources
from playbill_events.errors import UsageError
from playbill_events.files import FileVersion, disk_name, logged_name
from playbill_projections.changes import why_withheld
from playbill_projections.file_tree import FileTree
from playbill_projections.patches import File, merge_files, withheld_note
from playbill_projections.text import some_names


def merged_files(
    tree: FileTree, sources: Sources, repository: Repository, run_id: str
) -> tuple[dict[str, NewFile | None], list[str]]:
    """What to write in the repository's folder, and notes. Raises UsageError on a conflict."""
    assert tree.base
    target, committed = repository.folder, Committed(repository.folder)
    files: dict[str, NewFile | None] = {}
    conflicts, foreign, notes = [], [], []
    for name, final in sorted(tree.files.items()):
        path, first = disk_name(name), tree.earlier[name][0]
        ours = sources.find(path, final) if final else None
        if final and not ours:
            notes.append(withheld_note(name, why_withheld(final)))
            continue
        present, own = read_inside(target, path), _file(ours)
        theirs = _checked_out(path, committed, present)
        base = _file(sources.find(path, first)) if first else None
        if _is_same(first, committed.files.get(path), theirs):
            merged = [own]
        else:
            merged = merge_files(base, own, theirs) if base or not first or own == theirs else []
        if not merged:
            conflicts.append(name)
        elif present == merged[0]:
            continue
        elif present not in (theirs, own) and not _was_seen(present, tree.earlier[name]):
            foreign.append(name)
        else:
            result = merged[0]
            files[path] = ours if result == own else result and NewFile(*result)
    if conflicts := conflicts + [*map(logged_name, obstacles(target, files))]:
        raise UsageError(
            f"The changes of run {run_id} conflict with those between {tree.base.revision} and the "
            f"commit that {target} is at, in: {some_names(conflicts)}. Nothing was changed. To go "
            "on where the run began, check that revision out."
        )
    if foreign:
        raise overwriting(target, foreign)
    return files, notes


def overwriting(target: Path, foreign: list[str]) -> UsageError:
    return UsageError(
        f"Restoring would overwrite changes in {target} that are not the run's: "
        f"{some_names(foreign)}. Put them aside, or use a clean folder."
    )


def _file(found: NewFile | None) -> File | None:
    if found is None:
        return None
    if isinstance(found.content, Path):
        return read_inside(found.content.parent, found.content.name)
    return File(found.mode, found.content)


def _checked_out(path: str, committed: Committed, present: File | None) -> File | None:
    """The committed file, with the line ends that it has on disk."""
    if (entry := committed.files.get(path)) is None:
        return None
    content = committed.contents([entry[1]]).get(entry[1], b"")
    converted = present and present.content == with_crlf(content)
    return File(entry[0], with_crlf(content) if converted else content)


def _is_same(first: FileVersion | None, entry: TreeEntry | None, theirs: File | None) -> bool:
    """Whether the new commit has the file as the old one had, which may be out of reach."""
    return is_version(theirs, first) or bool(first and entry == (first.mode, first.digest))


def _was_seen(present: File | None, versions: list[FileVersion | None]) -> bool:
    return any(is_version(present, version) for version in versions[1:])
