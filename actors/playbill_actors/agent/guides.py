"""A project's notes for agents, as they are on disk or as a commit has them."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import trio

from playbill_actors.config.reading import encoding_of
from playbill_actors.tools.catalog import offers
from playbill_actors.tools.protocol import ToolContext
from playbill_events.base import HOST
from playbill_events.run import RunNoted
from playbill_projections.text import head_and_tail

GUIDE_NAMES = ("AGENTS.md", "CLAUDE.md")
GUIDE_LIMIT = 40_000


async def project_guide(context: ToolContext) -> str:
    root, commit = context.run_context.workspace.resolve(), context.spec.guide_from
    folders = list(dict.fromkeys([root, context.directory.resolve()]))
    if not commit:
        return _guides(folders, partial(_on_disk, root))
    from playbill_actors.workspace.git import ask_git

    verify = ("rev-parse", "--verify", "--end-of-options", f"{commit}^{{commit}}")
    if not await trio.to_thread.run_sync(ask_git, root, *verify):
        text = f"guide_from names no commit ({commit}), so the agent gets no guide."
        context.run_context.journal.append(HOST, RunNoted(text, "warning"))
        return ""
    return await trio.to_thread.run_sync(_guides, folders, partial(_committed, commit))


async def changed_skills(context: ToolContext) -> list[Path]:
    """The files of the workspace's skills that are not as the guide's commit has them."""
    commit, root = context.spec.guide_from, context.run_context.workspace
    if not (commit and offers(context.spec, "load_skill")):
        return []
    paths = [skill.path for skill in context.services.skills.values()]

    def differs(path: Path) -> bool:
        then, now = _committed(commit, root, path), _on_disk(root.resolve(), root, path)
        return _text(then) != _text(now) or not then

    own = [path for path in paths if path.is_relative_to(root)]
    return await trio.to_thread.run_sync(lambda: list(filter(differs, own)))


def _guides(folders: list[Path], read: Callable[[Path, Path], bytes]) -> str:
    guides = []
    for folder in folders:
        for name in GUIDE_NAMES:
            if text := _text(read(folder, folder / name)):
                shown = head_and_tail(text, GUIDE_LIMIT)
                guides.append(f"# The project's own notes ({name})\n{shown}")
                break
    return "\n\n".join(guides)


def _text(content: bytes) -> str:
    text = content[: GUIDE_LIMIT * 10].decode(encoding_of(content), "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n").strip()


def _on_disk(root: Path, folder: Path, path: Path) -> bytes:
    try:
        path = path.resolve()
        # A cloned repository could link its guide to any file of the user's.
        if path.is_file() and (path.is_relative_to(root) or path.is_relative_to(folder)):
            with path.open("rb") as file:
                return file.read(GUIDE_LIMIT * 10)
    except (OSError, RuntimeError):
        pass
    return b""


def _committed(commit: str, folder: Path, path: Path) -> bytes:
    """Links are followed within the commit, and never out of it."""
    from playbill_actors.workspace.git import GitError, git

    try:
        prefix = git(folder, "rev-parse", "--show-prefix").removesuffix(b"\n")
        name = b"%s:%s%s\n" % (commit.encode(), prefix, os.fsencode(path.relative_to(folder)))
        answer = git(folder, "cat-file", "--batch=%(objecttype)", "--follow-symlinks", stdin=name)
    except GitError:
        return b""
    kind, _, content = answer.partition(b"\n")
    return content.removesuffix(b"\n") if kind == b"blob" else b""
