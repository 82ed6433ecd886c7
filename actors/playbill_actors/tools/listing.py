"""The files that a search may look at."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import trio

from playbill_actors.permissions.judging import judge
from playbill_actors.permissions.path_names import within
from playbill_actors.tools.paths import Place, access_to, workspace_root
from playbill_actors.tools.protocol import ToolContext, ToolError
from playbill_actors.workspace.ignore import IgnoreRules, is_ignored, read_rules
from playbill_events.behaviour import BEHAVIOUR
from playbill_events.settings import Rules

MAX_FILES = 200_000


async def readable_files(
    context: ToolContext, tool: str, base: Place, wanted: Callable[[str], bool]
) -> list[str]:
    """The files under `base` that git does not ignore and no rule denies, as absolute paths.

    `wanted` gets each path relative to `base`.
    """
    root, start, denials = workspace_root(context), str(base.path), Rules(deny=context.rules.deny)

    def readable(path: str, is_link: bool) -> bool:
        real = os.path.realpath(path) if is_link else path
        access = access_to(context, tool, "read", real, path)
        if access.outside and not (base.access.outside and within(start, real)):
            return False
        return not denials.deny or judge(tool, [access], denials, BEHAVIOUR).outcome != "deny"

    def find() -> list[str]:
        found = []
        for seen, entry in enumerate(_walk(Path(start), Path(root))):
            if seen >= MAX_FILES:
                raise ToolError(f"{base.shown} has over {MAX_FILES:,} files. Search a part of it.")
            if wanted(within(start, entry.path) or "") and readable(entry.path, entry.is_symlink()):
                found.append(entry.path)
        return sorted(found)

    return await trio.to_thread.run_sync(find, abandon_on_cancel=True)


def shown_path(context: ToolContext, path: str) -> str:
    return within(os.path.realpath(context.directory), path) or path


def _walk(start: Path, root: Path) -> Iterator[os.DirEntry[str]]:
    folders = [(str(start), "", _inherited(start, root))]
    while folders:
        folder, way, rules = folders.pop()
        rules += read_rules(Path(folder, ".gitignore"), inside=way)
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                is_folder = entry.is_dir(follow_symlinks=False)
                path = way + entry.name + "/" * is_folder
                if entry.name == ".git" or is_ignored(rules, path):
                    continue
                if is_folder:
                    folders.append((entry.path, path, rules))
                elif entry.is_file(follow_symlinks=False) or os.path.isfile(entry):
                    yield entry


def _inherited(start: Path, root: Path) -> tuple[IgnoreRules, ...]:
    """The rules of the folders above. None hold in an ignored folder that is asked for by name."""
    lineage = [start, *start.parents]
    top = next((folder for folder in lineage if os.path.exists(folder / ".git")), None)
    top = top or (root if root in lineage else start)

    def rules_for(place: Path) -> tuple[IgnoreRules, ...]:
        above = [folder for folder in reversed(place.parents) if folder.is_relative_to(top)]
        files = [(top, ".git/info/exclude"), *((folder, ".gitignore") for folder in above)]
        return tuple(
            rules
            for folder, name in files
            for rules in read_rules(folder / name, above=_way(folder, place))
        )

    for folder in lineage[: lineage.index(top)]:
        own = read_rules(folder.parent / ".gitignore")
        if is_ignored(rules_for(folder.parent) + own, f"{folder.name}/"):
            return ()
    return rules_for(start)


def _way(folder: Path, place: Path) -> str:
    return "".join(f"{name}/" for name in place.relative_to(folder).parts)
