"""Reads the Markdown files, each with a YAML header, that define skills and subagents."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from attrs import frozen

from playbill_actors.config.nesting import check_yaml
from playbill_actors.config.reading import read_text
from playbill_actors.runtime.context import RunContext
from playbill_events.base import Json
from playbill_events.errors import UsageError

MAX_BYTES = 200_000
MAX_DESCRIPTION = 1024

T = TypeVar("T")

_HEADER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_PROSE = re.compile(r"^(description:[ \t]+)([^\s\"'|>].*: .*)$", re.MULTILINE)


@frozen
class Definition:
    path: Path
    name: str
    description: str
    body: str
    header: Json


@frozen
class SearchFolder:
    """A folder of definitions."""

    folder: Path
    boundary: Path | None = None
    """For what an untrusted workspace ships: the folder that its links may not leave."""


def read_definition(path: Path, default_name: str) -> Definition:
    """Raises UsageError, naming the file and the cause."""
    import yaml

    if not path.is_file():
        raise UsageError(f"{path} is not a file.")
    if (parts := _HEADER.match(read_text(path, MAX_BYTES))) is None:
        raise UsageError(f"{path} has no header. Start it with name and description between ---.")
    # A colon in a plain description is not YAML, yet is common, and other agents take it.
    source = _PROSE.sub(lambda m: m[1] + "'" + m[2].replace("'", "''") + "'", parts[1])
    try:
        check_yaml(source)
        header = yaml.load(source, yaml.BaseLoader)
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 2}" if mark else ""
        cause = getattr(error, "problem", None) or " ".join(str(error).split())
        raise UsageError(f"{path}{where}: the header is not valid YAML ({cause}).") from None
    if not isinstance(header, dict):
        raise UsageError(f"{path}: the header must hold `key: value` lines.")
    name, description = header.get("name") or default_name, header.get("description")
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w .-]{0,63}", name):
        raise UsageError(f"{path}: the name must be at most 64 letters, digits and hyphens.")
    if not isinstance(description, str) or not description.strip():
        raise UsageError(f"{path}: the header needs a description, which says when to use it.")
    description = " ".join(description.split())[:MAX_DESCRIPTION]
    return Definition(path, name, description, parts[2].strip(), header)


def finder(context: RunContext, kind: str) -> list[SearchFolder]:
    """The usual folders for `skills` or `agents`. The first to have a name gives it."""
    boundary = None if context.run.settings.trusted else context.workspace.resolve()
    shared = (".agents", ".claude") if kind == "skills" else (".claude",)
    project = [
        SearchFolder(context.workspace / name / kind, boundary) for name in (".playbill", *shared)
    ]
    user = [SearchFolder(context.home.config / kind)]
    if home := context.environ.get("HOME"):
        user += [SearchFolder(Path(home, name, kind)) for name in shared]
    # What a stranger's repository ships may not take the place of the user's own.
    return user + project if boundary else project + user


def gather(
    context: RunContext,
    places: Iterable[SearchFolder],
    files: Callable[[Path], list[Path]],
    read: Callable[[Path, SearchFolder], T],
) -> Iterator[T]:
    """What can be read. For each file that cannot, the person gets a warning."""
    for search in places:
        for path in files(search.folder) if os.path.isdir(search.folder) else ():
            try:
                if search.boundary and not Path(os.path.realpath(path)).is_relative_to(
                    search.boundary
                ):
                    raise UsageError(f"{path} links out of a workspace that is not trusted.")
                yield read(path, search)
            except (UsageError, OSError) as error:
                context.warn_once(f"Skipped: {error}")


def skill_files(folder: Path) -> list[Path]:
    """The folder's own skill, or else those of a collection."""
    for pattern in ("SKILL.md", "*/SKILL.md", "skills/*/SKILL.md"):
        if found := sorted(folder.glob(pattern)):
            return found
    return []


def read_skill(path: Path) -> Definition:
    return read_definition(path, path.parent.name)


def find_skills(context: RunContext) -> dict[str, Definition]:
    given = [SearchFolder(Path(folder)) for folder in context.run.settings.skills]
    found: dict[str, Definition] = {}
    places = given + finder(context, "skills")
    for skill in gather(context, places, skill_files, lambda path, _: read_skill(path)):
        found.setdefault(skill.name, skill)
    return found
