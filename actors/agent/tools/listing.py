"""The files that a search may look at."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, TypeAlias

import trio

from playbill.actors.agent.permissions import judge
from playbill.actors.agent.tools.paths import Place, access_to, within, workspace_root
from playbill.actors.agent.tools.protocol import ToolContext, ToolError
from playbill.events.settings import Rules

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

MAX_FILES = 200_000

_Ignores: TypeAlias = "tuple[tuple[str, GitIgnoreSpec], ...]"
"""Each set of ignore rules with its folder, the innermost first."""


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
        return not denials.deny or judge(tool, [access], denials).outcome != "deny"

    def find() -> list[str]:
        found = []
        for seen, entry in enumerate(_walk(start, _inherited(root, start))):
            if seen >= MAX_FILES:
                raise ToolError(f"{base.shown} has over {MAX_FILES:,} files. Search a part of it.")
            if wanted(within(start, entry.path) or "") and readable(entry.path, entry.is_symlink()):
                found.append(entry.path)
        return sorted(found)

    return await trio.to_thread.run_sync(find, abandon_on_cancel=True)


def shown_path(context: ToolContext, path: str) -> str:
    return within(os.path.realpath(context.directory), path) or path


def _walk(start: str, inherited: _Ignores) -> Iterator[os.DirEntry[str]]:
    folders = [(start, inherited)]
    while folders:
        folder, ignores = folders.pop()
        ignores = _rules_in(folder, ".gitignore") + ignores
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                is_folder = entry.is_dir(follow_symlinks=False)
                if entry.name == ".git" or _ignored(entry.path + "/" * is_folder, ignores):
                    continue
                if is_folder:
                    folders.append((entry.path, ignores))
                elif os.path.isfile(entry):
                    yield entry


def _inherited(root: str, start: str) -> _Ignores:
    """The rules of the folders above. None hold in an ignored folder that is asked for by name."""
    ignores: _Ignores = ()
    folder = start
    while not os.path.exists(os.path.join(folder, ".git")):
        if folder == os.path.dirname(folder):
            # With no repository, the rules of folders above the workspace are not its own.
            ignores = tuple(rules for rules in ignores if within(root, rules[0]))
            break
        folder = os.path.dirname(folder)
        ignores += _rules_in(folder, ".gitignore")
    ignores += _rules_in(folder, ".git/info/exclude")
    return () if _ignored(start + "/", ignores) else ignores


def _rules_in(folder: str, name: str) -> _Ignores:
    if not os.path.isfile(path := os.path.join(folder, name)):
        return ()
    from pathspec import GitIgnoreSpec

    patterns = []
    with suppress(OSError), open(path, encoding="utf-8-sig", errors="replace") as file:
        for line in file.read(1 << 20).splitlines():
            # Git passes over a line that it cannot read.
            with suppress(ValueError):
                patterns += GitIgnoreSpec.from_lines([line]).patterns
    return ((folder, GitIgnoreSpec(patterns)),)


def _ignored(path: str, ignores: _Ignores) -> bool:
    for folder, rules in ignores:
        inner = within(folder, path)
        if inner and (verdict := rules.check_file(inner).include) is not None:
            return verdict
    return False
