"""Finds the commands that files define. All of it blocks."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from attrs import Factory

from playbill_actors.commands.names import COMMANDS, NAME, RESERVED, CommandHelp
from playbill_actors.config.home import Home
from playbill_actors.tools import definitions
from playbill_actors.tools.definitions import Definition, SearchFolder
from playbill_events.classes import define, frozen
from playbill_events.errors import UsageError
from playbill_events.settings import Settings
from playbill_projections.text import one_line

MOST_FILES = 2000
"""From one folder."""


@frozen
class CommandFile:
    """A command's Markdown file, or a skill's."""

    path: Path
    search: SearchFolder
    is_skill: bool = False

    @property
    def trusted(self) -> bool:
        return self.search.boundary is None

    def read(self) -> Definition:
        """Raises UsageError, naming the file and the cause."""
        self.search.check(self.path)
        return (definitions.read_skill if self.is_skill else definitions.read_command)(self.path)


@define
class Catalogue:
    """The commands of one workspace, by `/name`."""

    files: dict[str, CommandFile] = Factory(dict)
    hidden: dict[str, Path] = Factory(dict)
    """Files whose name is a built-in command's."""

    @classmethod
    def of(cls, settings: Settings, home: Home, environ: Mapping[str, str]) -> "Catalogue":
        found = [
            (f"/{name}", file)
            for search, is_skill in _folders(settings, home, environ.get("HOME", ""))
            for name, file in (_skills if is_skill else _commands)(search)
            if re.fullmatch(NAME, name)
        ]
        catalogue = cls()
        # What a stranger's repository ships may not take the place of the user's own.
        for name, file in sorted(found, key=lambda each: not each[1].trusted):
            if name in RESERVED:
                catalogue.hidden.setdefault(name, file.path)
            else:
                catalogue.files.setdefault(name, file)
        return catalogue

    def find(self, name: str) -> CommandFile | None:
        """`/web:build` is also `/build`, if no other command could be meant."""
        if name in self.files or name in RESERVED:
            return self.files.get(name)
        fitting = [file for full, file in self.files.items() if full.endswith(f":{name[1:]}")]
        return fitting[0] if len(fitting) == 1 else None

    def listing(self) -> dict[str, CommandHelp]:
        """Every command, the built-in ones first, in words that are safe for a terminal."""
        return COMMANDS | {name: _help(self.files[name]) for name in sorted(self.files)}


def _help(file: CommandFile) -> CommandHelp:
    try:
        read = file.read()
    except UsageError as error:
        return CommandHelp("", one_line(f"Cannot be used: {error}", 400))
    hint = read.header.get("argument-hint", "")
    # YAML takes `[message]` for a list.
    hint = f"[{', '.join(map(str, hint))}]" if isinstance(hint, list) else str(hint)
    return CommandHelp(one_line(hint, 80), one_line(read.description, 120))


def _folders(settings: Settings, home: Home, user: str) -> list[tuple[SearchFolder, bool]]:
    """A run's own worktree lacks what is not committed, so the folder that it came from counts."""
    workspaces = [Path(each) for each in (settings.workspace, settings.origin) if each]
    folders = [
        (search, kind == "skills")
        for workspace in workspaces
        for kind in ("commands", "skills")
        for search in definitions.usual_folders(workspace, settings.trusted, home, user, kind)
    ]
    folders[:0] = [(SearchFolder(Path(given)), True) for given in settings.skills]
    return [each for each in dict.fromkeys(folders) if os.path.isdir(each[0].folder)]


def _commands(search: SearchFolder) -> Iterator[tuple[str, CommandFile]]:
    for path in definitions.markdown_files(search.folder)[:MOST_FILES]:
        name = ":".join(path.relative_to(search.folder).with_suffix("").parts)
        yield name.replace(" ", "-"), CommandFile(path, search)


def _skills(search: SearchFolder) -> Iterator[tuple[str, CommandFile]]:
    for path in definitions.grouped_skill_files(search.folder)[:MOST_FILES]:
        file = CommandFile(path, search, is_skill=True)
        try:
            skill = file.read()
            if "user-invocable" not in skill.header or skill.flag("user-invocable"):
                yield skill.name.replace(" ", "-"), file
        except UsageError:
            # Whoever types its name then hears what is wrong with it.
            yield path.parent.name, file
