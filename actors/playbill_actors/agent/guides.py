"""Guides: the notes that a project and its user keep for agents, with the files that they import.

Those from the repository's top down to the working folder go in the system prompt. That of any
other folder comes as a message when the agent first touches the folder, which keeps the vendor's
prompt cache valid.
"""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

import trio

from playbill_actors.agent.guide_imports import imports_in
from playbill_actors.permissions.judging import judge
from playbill_actors.permissions.path_names import from_home
from playbill_actors.permissions.rules import words_of
from playbill_actors.secrets.names import is_secret_file
from playbill_actors.tools.on_offer import project_files
from playbill_actors.tools.paths import access_to, workspace_root
from playbill_actors.tools.project_files import CommittedFiles, ProjectFiles, text_of
from playbill_actors.tools.protocol import ToolContext
from playbill_actors.workspace.git import ask_git
from playbill_events.behaviour import BEHAVIOUR
from playbill_events.messages import Guide
from playbill_events.settings import Rules
from playbill_events.tools import Access
from playbill_projections.text import head_and_tail

GUIDE_NAMES = ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
GUIDE_LIMIT = 40_000
IMPORTS_LIMIT = 80_000
"""Characters of all the imports that are given at one time."""
MAX_IMPORTS = 100
MAX_DEPTH = 5
MAX_WORDS = 50
"""How many words of a command are tried as paths."""

_OF_OTHERS = {"node_modules", "site-packages", ".git"}


async def opening_guides(context: ToolContext, *, delegated: bool) -> list[Guide]:
    """The user's guides, then the project's from the top down."""
    # In an untrusted workspace a vendor CLI is kept from loading any of the project's files.
    loads_its_own = delegated and context.run_context.run.settings.trusted
    reading = _Reading(context, (), GUIDE_LIMIT)

    def read() -> None:
        reading.users(delegated)
        if context.spec.guide_from or not loads_its_own:
            reading.projects()

    await trio.to_thread.run_sync(read)
    return reading.report()


async def other_guides(context: ToolContext) -> list[str]:
    """The folders' guides, by name, for a vendor CLI: nothing can reach it within a turn."""
    if context.spec.guide_from or context.run_context.run.settings.trusted:
        return []
    patterns = (":(glob)*/**/AGENTS.md", ":(glob)*/**/CLAUDE.md")
    listing = ("ls-files", "-z", "--", *patterns, ":!.claude")
    found = await trio.to_thread.run_sync(ask_git, context.directory, *listing)
    return (found or "").split("\0")[:-1]


class FolderGuides:
    """Finds the guides of the folders that one agent's calls touch, looking at each folder once."""

    def __init__(self, context: ToolContext) -> None:
        self._context = context
        self._looked: set[Path] = set()

    async def touched(
        self, accesses: Iterable[Access], given: Iterable[str], limit: int
    ) -> list[Guide]:
        """Those that are not among the `given` paths, each cut to `limit` characters."""
        context = self._context
        if not (places := set(self._places(accesses)) - self._looked):
            return []
        top = _own_files(context).top
        self._looked.update(_down_to(top, context.directory.resolve()))
        inside = sorted(place for place in places if place.is_relative_to(top))
        reached = dict.fromkeys(folder for place in inside for folder in _down_to(top, place))
        folders = [folder for folder in reached if folder not in self._looked]
        self._looked.update(places, folders)
        if not folders:
            return []
        reading = _Reading(context, given, min(limit, GUIDE_LIMIT))
        await trio.to_thread.run_sync(reading.folders, folders)
        return reading.report()

    def _places(self, accesses: Iterable[Access]) -> Iterator[Path]:
        context = self._context
        for access in accesses:
            paths = []
            if access.kind == "run":
                words = words_of(access.target)[:MAX_WORDS]
                named = (os.path.join(context.directory, word.partition("::")[0]) for word in words)
                paths = list(filter(os.path.exists, named))
            elif access.kind != "use" and "\0" not in access.target:
                paths = [os.path.join(workspace_root(context), _at_home(context, access.target))]
            for path in map(os.path.realpath, paths):
                yield Path(path if os.path.isdir(path) else os.path.dirname(path))


def _own_files(context: ToolContext) -> ProjectFiles:
    """The repository that the agent works in, which may be a copy of the workspace's."""
    services, commit, folder = context.services, context.spec.guide_from, context.directory
    files = services.project_files(Path(workspace_root(context)), commit)
    inside = folder.resolve().is_relative_to(files.top)
    return files if inside else services.project_files(folder, commit)


def _down_to(top: Path, folder: Path) -> list[Path]:
    return [each for each in reversed((folder, *folder.parents)) if each.is_relative_to(top)]


def _at_home(context: ToolContext, name: str) -> str:
    return from_home(name, context.run_context.environ.get("HOME"))


class _Refused(Exception):
    """A file may not be given to the model. The message says why."""


class _Reading:
    """The guides that are given at one time. It blocks, so it logs nothing until `report`."""

    def __init__(self, context: ToolContext, given: Iterable[str], limit: int) -> None:
        self._context, self._limit = context, limit
        self._files, self._directory = _own_files(context), context.directory.resolve()
        self._paths, self._texts = set(given), set[str]()
        self._room, self._imports = IMPORTS_LIMIT * limit // GUIDE_LIMIT, 0
        self._guides: list[tuple[Path, Guide]] = []
        self._warnings: list[str] = []

    def report(self) -> list[Guide]:
        run_context = self._context.run_context
        for warning in self._warnings[:20]:
            run_context.warn_once(warning)
        for folder in {path.parent for path, _ in self._guides}:
            run_context.env_files.learn_folder(folder)
        return [guide for _, guide in self._guides]

    def users(self, delegated: bool) -> None:
        run_context = self._context.run_context
        paths = [run_context.home.config / "AGENTS.md"]
        if not delegated and (home := run_context.environ.get("HOME")):
            paths.append(Path(home, ".claude/CLAUDE.md"))
        for path in paths:
            self._add(self._files, path, "The user's own notes", confined=False)

    def projects(self) -> None:
        context, files = self._context, self._files
        if isinstance(files, CommittedFiles) and not files.commit:
            named = context.spec.guide_from
            self._warnings.append(
                f"guide_from names no commit ({named}), so the agent gets no guide."
            )
            return
        title, workspace = "The project's own notes", context.run_context.workspace.resolve()
        origin = project_files(context)
        in_copy = workspace_root(context) != str(workspace)
        for folder in _down_to(origin.top, workspace) if origin.top != files.top else ():
            # A working copy stands in for the workspace, but lacks the guides that git ignores.
            if not (in_copy and _has_guide(files, files.top / folder.relative_to(origin.top))):
                self._folder(origin, folder, title)
        for folder in _down_to(files.top, self._directory):
            self._folder(files, folder, title)

    def folders(self, folders: list[Path]) -> None:
        for folder in folders:
            if _has_guide(self._files, folder) and self._is_the_projects(folder):
                name = os.path.relpath(folder, self._directory)
                self._folder(self._files, folder, f"The project's own notes for work in {name}/")

    def _is_the_projects(self, folder: Path) -> bool:
        """A dependency's guide is a stranger's text."""
        top = self._files.top
        if _OF_OTHERS.intersection(folder.relative_to(top).parts):
            return False
        return isinstance(self._files, CommittedFiles) or not ask_git(
            top, "check-ignore", "--", f"./{folder.relative_to(top)}"
        )

    def _folder(self, files: ProjectFiles, folder: Path, title: str) -> None:
        agents, claude, *others = (folder / name for name in GUIDE_NAMES)
        # Beside an AGENTS.md, a CLAUDE.md says the same for another agent, unless it imports it.
        self._add(
            files, claude, title, only_with=agents if self._add(files, agents, title) else None
        )
        for path in others:
            self._add(files, path, title)

    def _add(
        self,
        files: ProjectFiles,
        path: Path,
        title: str,
        *,
        confined: bool = True,
        depth: int = 0,
        only_with: Path | None = None,
    ) -> bool:
        """Add a file and its imports. Returns whether the model now has its text."""
        name = self._name(files, path)
        try:
            if (found := files.find(path)) is None:
                if depth and path.suffix == ".md":
                    raise _Refused("there is no such file")
                return False
            if self._name(files, found) in self._paths:
                return True
            self._check(files, path, found, confined, depth)
            text = text_of(files.read(found))
            if depth and "\0" in text:
                raise _Refused("it is not text")
            if not text or text in self._texts:
                return bool(text)
            imports = [found.parent / _at_home(self._context, each) for each in imports_in(text)]
            if only_with and str(only_with) not in map(os.path.normpath, imports):
                return False
            if depth:
                self._spend(min(len(text), self._limit))
        except (_Refused, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            what = f"{name} ({title[0].lower()}{title[1:]})"
            self._warnings.append(f"The agent is not given {what}: {cause}.")
            return False
        if len(text) > self._limit:
            self._warnings.append(
                f"{name} is over {self._limit:,} characters, so the agent gets its start and end."
            )
        self._paths.add(real := self._name(files, found))
        self._texts.add(text)
        shown = f"# {title} ({name})\n{head_and_tail(text, self._limit)}"
        self._guides.append((found, Guide(real, shown)))
        for each in imports:
            self._add(files, each, f"Imported by {name}", confined=confined, depth=depth + 1)
        return True

    def _name(self, files: ProjectFiles, path: Path) -> str:
        path = Path(os.path.normpath(path))
        if not path.is_relative_to(files.top):
            return str(path)
        return os.path.relpath(path, self._directory if files is self._files else files.top)

    def _check(
        self, files: ProjectFiles, path: Path, found: Path, confined: bool, depth: int
    ) -> None:
        context, top = self._context, files.top
        if depth > MAX_DEPTH:
            raise _Refused(f"imports may go {MAX_DEPTH} deep")
        if confined:
            # A cloned repository could name, or link to, any file of the user's.
            homes = (home for home in context.services.own_folders if not top.is_relative_to(home))
            if not found.is_relative_to(top) or any(map(found.is_relative_to, homes)):
                raise _Refused("it is outside the repository")
            if ".git" in map(str.lower, found.relative_to(top).parts):
                raise _Refused("it is one of git's own files")
        if is_secret_file(str(path)) or is_secret_file(str(found)):
            raise _Refused("it is a file for secrets")
        # A rule against all reading takes a tool away, and leaves the guide itself.
        deny = tuple(rule for rule in context.rules.deny if depth or "(" in rule)
        access = access_to(context, "read_file", "read", str(found), os.path.normpath(path))
        if (verdict := judge("read_file", [access], Rules(deny=deny), BEHAVIOUR)).outcome == "deny":
            raise _Refused(f"{verdict.reason} covers it")

    def _spend(self, size: int) -> None:
        if self._imports >= MAX_IMPORTS:
            raise _Refused(f"guides may import {MAX_IMPORTS} files")
        if size > self._room:
            limit = IMPORTS_LIMIT * self._limit // GUIDE_LIMIT
            raise _Refused(f"imports may come to {limit:,} characters")
        self._room, self._imports = self._room - size, self._imports + 1


def _has_guide(files: ProjectFiles, folder: Path) -> bool:
    return any(files.find(folder / name) for name in GUIDE_NAMES)
