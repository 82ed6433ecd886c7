"""Reads the Markdown files, each with a YAML header, that define skills, subagents, commands."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import TypeVar

from playbill_actors.config.claude_names import entries_in
from playbill_actors.config.home import Home
from playbill_actors.config.nesting import check_yaml
from playbill_actors.config.reading import read_text
from playbill_actors.config.roots import top_of
from playbill_actors.runtime.context import RunContext
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.errors import UsageError

MAX_BYTES = 200_000
MAX_DESCRIPTION = 1024
MAX_KEYS = 1000
MANUAL = "disable-model-invocation"
"""The flag of a skill that only a person may start."""

OWN_HOOKS = "hooks in a file's header are not supported, so they are not run."

T = TypeVar("T")

_HEADER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_KEY = re.compile(r"^(\w[\w-]*)[ \t]*:[ \t]*", re.MULTILINE)
_KNOWN_KEYS = frozenset(
    {
        *("name", "description", "when_to_use", "tools", "disallowedTools", "allowed-tools"),
        *("model", "effort", "read_only", "permissionMode", "color", "skills", "hooks", "memory"),
        *("mcpServers", "maxTurns", "disable-model-invocation", "user-invocable", "argument-hint"),
        *("license", "version", "author", "compatibility", "metadata"),
    }
)
_NO_DEFINITIONS = ("README", "LICENSE", "CHANGELOG", "CONTRIBUTING", "AGENTS", "CLAUDE")
_TRUTH = {"": False, "false": False, "no": False, "off": False}
_TRUTH |= {"true": True, "yes": True, "on": True}


@frozen
class Definition:
    """The Markdown file of a skill, a subagent or a command, with its header read."""

    path: Path
    name: str
    description: str
    body: str
    header: Json

    def flag(self, key: str) -> bool:
        if (truth := _TRUTH.get(str(self.header.get(key, "")).lower())) is None:
            raise UsageError(f"{self.path}: {key} must be true or false.")
        return truth

    def tools(self, key: str) -> list[str] | None:
        """The tools or rules that the key lists, as written. None if it is not set."""
        if (listed := self.header.get(key, "")) == "":
            return None
        try:
            if isinstance(listed, dict) or not all(isinstance(each, str) for each in listed):
                raise ValueError("it must be a list such as Read, Bash(git log:*).")
            return entries_in(listed if isinstance(listed, str) else ",".join(listed))
        except ValueError as error:
            raise UsageError(f"{self.path}, {key}: {error}") from None


@frozen
class SearchFolder:
    """A folder of definitions."""

    folder: Path
    boundary: Path | None = None
    """For what an untrusted workspace ships: the folder that its links may not leave."""

    def check(self, path: Path) -> None:
        if self.boundary and not Path(os.path.realpath(path)).is_relative_to(self.boundary):
            raise UsageError(f"{path} links out of a workspace that is not trusted.")


def read_definition(path: Path, default_name: str) -> Definition:
    """Raises UsageError, naming the file and the cause."""
    if not path.is_file():
        raise UsageError(f"{path} is not a file.")
    if (parts := _HEADER.match(read_text(path, MAX_BYTES))) is None:
        raise UsageError(f"{path} has no header. Start it with name and description between ---.")
    header, body = _read_header(path, parts[1]), parts[2].strip()
    name = header.get("name") or default_name
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w .:-]{0,63}", name):
        raise UsageError(f"{path}: the name must be at most 64 letters, digits and hyphens.")
    about = [header.get("description") or _first_paragraph(body), header.get("when_to_use", "")]
    if not all(isinstance(text, str) for text in about) or not about[0].strip():
        raise UsageError(f"{path}: the header needs a description, which says when to use it.")
    return Definition(path, name, " ".join(" ".join(about).split())[:MAX_DESCRIPTION], body, header)


def read_command(path: Path) -> Definition:
    """Unlike the others, a command needs no header. Raises UsageError."""
    if not os.path.isfile(path):
        raise UsageError(f"{path} is not a file.")
    parts = _HEADER.match(text := read_text(path, MAX_BYTES))
    if parts is None and re.match(r"\s*---[ \t]*\n[\w-]+:", text):
        raise UsageError(f"{path}: the header does not end. Put a line of --- below it.")
    has_keys = parts and re.search(r"(?m)^[ \t]*[^#\s]", parts[1])
    header = _read_header(path, parts[1]) if parts and has_keys else {}
    body = (parts[2] if parts else text).strip()
    about = header.get("description") or body.partition("\n")[0].lstrip("# ")
    return Definition(path, path.stem, " ".join(about.split())[:MAX_DESCRIPTION], body, header)


def _first_paragraph(body: str) -> str:
    return re.sub(r"(?m)^#.*", "", body).strip().partition("\n\n")[0]


def _read_header(path: Path, source: str) -> dict[str, Json]:
    import yaml

    try:
        header = _load(source)
    except (yaml.YAMLError, ValueError) as error:
        header = _key_by_key(source) if isinstance(error, yaml.YAMLError) else {}
        if "description" in header or "argument-hint" in header:
            return dict(header)
        mark = getattr(error, "problem_mark", None)
        where = f", line {mark.line + 2}" if mark else ""
        cause = getattr(error, "problem", None) or " ".join(str(error).split())
        raise UsageError(f"{path}{where}: the header is not valid YAML ({cause}).") from None
    if not isinstance(header, dict):
        raise UsageError(f"{path}: the header must hold `key: value` lines.")
    if not isinstance(header.get("description", ""), str):
        # YAML takes `[Beta]` for a list, and an indented `Use when: …` for a table.
        header["description"] = _key_by_key(source).get("description")
    return header


def _load(source: str) -> Json:
    import yaml

    check_yaml(source)
    return yaml.load(source, yaml.BaseLoader)


def _key_by_key(source: str) -> dict[str, Json]:
    """Many headers are not YAML, yet other agents take them. Each bad value is kept as text.

    A description often runs over unindented lines such as `user: …`, so only a known key ends it.
    """
    import yaml

    keys: list[re.Match[str]] = []
    for key in islice(_KEY.finditer(source), MAX_KEYS):
        if key[1] in _KNOWN_KEYS or not keys or keys[-1][1] != "description":
            keys.append(key)
    header: dict[str, Json] = {}
    for key, after in zip(keys, [*keys[1:], None], strict=False):
        text = source[key.end() : after.start() if after else None]
        header[key[1]] = text.replace("\\n", " ").strip()
        with suppress(yaml.YAMLError, ValueError):
            (value,) = _load(f"key: {text}").values()
            if isinstance(value, str) or key[1] != "description":
                header[key[1]] = value
    return header


def finder(context: RunContext, kind: str) -> list[SearchFolder]:
    trusted, home = context.run.settings.trusted, context.environ.get("HOME", "")
    return usual_folders(context.workspace, trusted, context.home, home, kind)


def usual_folders(
    workspace: Path, trusted: bool, ours: Home, home: str, kind: str
) -> list[SearchFolder]:
    """Those for `skills`, `agents` or `commands`. The first to have a name gives it."""
    workspace = workspace.resolve()
    shared = (".agents", ".claude") if kind == "skills" else (".claude",)
    top = top_of(workspace, home)

    def shipped(folder: Path, boundary: Path | None) -> list[SearchFolder]:
        return [SearchFolder(folder / name / kind, boundary) for name in (".playbill", *shared)]

    user = [SearchFolder(ours.config / kind)]
    user += [SearchFolder(Path(home, name, kind)) for name in shared if home]
    # Trust is given to a workspace, and not to the folders above it.
    above = [s for up in workspace.parents if up.is_relative_to(top) for s in shipped(up, top)]
    if trusted:
        return shipped(workspace, None) + user + above
    # What a stranger's repository ships may not take the place of the user's own.
    return user + shipped(workspace, top) + above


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
                search.check(path)
                found = read(path, search)
                if isinstance(found, Definition) and found.header.get("hooks"):
                    context.warn_once(f"{path}: {OWN_HOOKS}")
                yield found
            except (UsageError, OSError) as error:
                context.warn_once(f"Skipped: {error}")


def markdown_files(folder: Path) -> list[Path]:
    """At any depth, the nearest first. A linked folder is entered only at the top."""
    inner = (path for path in folder.glob("[!.]*") if os.path.isdir(path))
    found = [*folder.glob("*.md"), *(path for each in inner for path in each.rglob("*.md"))]
    wanted = (path for path in found if path.stem not in _NO_DEFINITIONS)
    return sorted(wanted, key=lambda path: (len(path.parts), path))


def skill_files(folder: Path) -> list[Path]:
    """The folder's own skill, or else those of a collection."""
    for pattern in ("SKILL.md", "*/SKILL.md", "skills/*/SKILL.md"):
        if found := sorted(folder.glob(pattern)):
            return found
    return []


def grouped_skill_files(folder: Path) -> list[Path]:
    """Also the skills one level down, in a folder that is no skill itself."""
    found = skill_files(folder)
    skills = {path.parent for path in found}
    grouped = sorted(folder.glob("*/*/SKILL.md"))
    return found + [path for path in grouped if skills.isdisjoint(path.parents)]


def read_skill(path: Path) -> Definition:
    skill = read_definition(path, path.parent.name)
    skill.flag(MANUAL)
    return skill


def find_skills(context: RunContext) -> dict[str, Definition]:
    given = [SearchFolder(Path(folder)) for folder in context.run.settings.skills]
    found: dict[str, Definition] = {}
    places = given + finder(context, "skills")
    for skill in gather(context, places, grouped_skill_files, lambda path, _: read_skill(path)):
        found.setdefault(skill.name, skill)
    return found
