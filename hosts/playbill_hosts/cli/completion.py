"""What the shell offers for a run, a program or a file, in every command."""

import glob
import os
from contextlib import suppress
from pathlib import Path

import click
from click.shell_completion import CompletionItem

from playbill_actors.config.home import Home
from playbill_events.errors import PlaybillError

MOST_RUNS = 50


def add_completion(command: click.Command) -> None:
    """A parameter's name in the usage line says what it takes."""
    for parameter in command.params:
        named = (parameter.metavar or parameter.name or "").upper()
        if (command.name, parameter.name) == ("programs", "name"):
            named = "PROGRAM"
        if parameter.type is click.STRING:
            parameter.type = _Text(named)


class _Text(click.types.StringParamType):
    """Text that completes as whatever its name in the usage line says."""

    def __init__(self, named: str) -> None:
        self._named = named

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        named, found = self._named, list[CompletionItem]()
        with suppress(PlaybillError, OSError):
            home = Home.locate(os.environ, ctx.find_root().info_name or "playbill")
            if "RUN" in named:
                found = _runs(home) + (_files(incomplete, ".zip") if "BUNDLE" in named else [])
            elif named == "PROGRAM":
                found = _programs(home, ctx.params.get("folder")) + _files(incomplete, ".toml")
        found = [item for item in found if item.value.startswith(incomplete)]
        # A shell lists either our words or its own files, never both.
        if not found and any(word in named for word in ("FILE", "PATH", "BUNDLE", "PROGRAM")):
            return [CompletionItem(incomplete, type="file")]
        return found


def _runs(home: Home) -> list[CompletionItem]:
    from playbill_events.store.opening import open_store

    # Pressing a key should neither make a store nor wait for a server.
    if not os.path.isfile(home.store):
        return []
    with open_store(home.store) as store:
        latest = store.runs()[:MOST_RUNS]
    return [CompletionItem("last"), *(CompletionItem(info.id) for info in latest)]


def _programs(home: Home, folder: Path | None) -> list[CompletionItem]:
    from playbill_actors.programs.find import ProgramFinder

    names = (found.name for found in ProgramFinder(folder or Path(), home, trusted=False).all())
    return [CompletionItem(name) for name in dict.fromkeys(names) if _is_word(name)]


def _files(start: str, suffix: str) -> list[CompletionItem]:
    if "/" in start:
        return []
    return [CompletionItem(name) for name in sorted(glob.glob(f"*{suffix}")) if _is_word(name)]


def _is_word(name: str) -> bool:
    """bash inserts what we offer unquoted."""
    return all(char.isalnum() or char in "._-" for char in name)
