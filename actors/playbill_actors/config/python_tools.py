"""Which tools in Python a run has: the caller's, and those of installed packages."""

import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path
from typing import Any

from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.errors import UsageError
from playbill_events.messages import ToolSpec

ENTRY_POINTS = "playbill.tools"
MARK = "__playbill_tool__"
"""The attribute in which `@playbill.tool` leaves a function's description."""

_extra_names = ContextVar[tuple[str, ...]]("extra_names", default=())


@frozen
class FunctionDescription:
    """What `@playbill.tool` has found out about a function."""

    spec: ToolSpec
    read_only: bool
    read: Callable[[dict[str, Json], Path], dict[str, Any]]
    """A model's arguments as the function's own, for an agent in that folder. Raises ValueError."""


@frozen
class ToolFunction:
    """A marked function, with whatever decorators stand above the mark."""

    function: Callable[..., Any]
    description: FunctionDescription
    package: str = ""
    """The one that offers it, unless the caller does."""

    @property
    def name(self) -> str:
        return self.description.spec.name

    @property
    def source(self) -> str:
        return f"the package {self.package}" if self.package else "`extra_tools`"


def python_tools(extra: object = ()) -> dict[str, ToolFunction]:
    """By name. Raises UsageError. The first call imports the packages that offer tools."""
    tools: dict[str, ToolFunction] = {}
    for each in (*_given(extra), *_installed(_search_path())):
        if (first := tools.setdefault(each.name, each)).function is not each.function:
            fix = "Rename one" if not first.package else "Uninstall one of the two"
            raise UsageError(
                f'Two tools have the name "{each.name}": one from {first.source}, and one from '
                f"{each.source}. {fix}."
            )
    return tools


def python_tool_names() -> tuple[str, ...]:
    """What a rule or a list of tools may name, besides the built-in tools. Raises UsageError."""
    return (*_extra_names.get(), *python_tools())


@contextmanager
def naming(extra: object) -> Iterator[None]:
    """Within this, the settings, the program and the options may name a caller's tools."""
    token = _extra_names.set(tuple(each.name for each in _given(extra)))
    try:
        yield
    finally:
        _extra_names.reset(token)


def missing_tools(had: Iterable[str], has: Collection[str]) -> str:
    """What to tell someone who goes on with a run that has lost tools, if it has."""
    if not (lost := [name for name in had if name not in has]):
        return ""
    tools, them = ("tools", "them") if lost[1:] else ("tool", "it")
    return (
        f"This run had the Python {tools} {', '.join(lost)}, and goes on without {them}: a call "
        f"fails. To have {them} back, resume from Python with `extra_tools`, or install the "
        f"package that offers {them}."
    )


def _given(extra: object) -> list[ToolFunction]:
    if not isinstance(extra, list | tuple):
        raise UsageError(f"`extra_tools` takes a list, not one {type(extra).__name__}.")
    for each in extra:
        if not _is_marked(each):
            name = getattr(each, "__name__", None) or f"{each!r:.60}"
            raise UsageError(
                f"`extra_tools` cannot hold {name}. It takes functions marked with @playbill.tool."
            )
    return [ToolFunction(each, getattr(each, MARK)) for each in extra]


def _is_marked(value: object) -> bool:
    return isinstance(getattr(value, MARK, None), FunctionDescription)


def _search_path() -> tuple[tuple[str, int], ...]:
    """Each folder of packages, and when it last changed.

    Not the current folder, where a cloned repository could pose as an installed package.
    """
    found, here = [], None
    with suppress(OSError):
        here = os.stat(".")
    for folder in sys.path:
        with suppress(OSError):
            status = os.stat(folder)
            if not (here and os.path.samestat(here, status)):
                found.append((folder, status.st_mtime_ns))
    return tuple(found)


@lru_cache(maxsize=1)
def _installed(search_path: tuple[tuple[str, int], ...]) -> list[ToolFunction]:
    """An entry point names a tool, or a list of tools."""
    tools: list[ToolFunction] = []
    for metadata in (each for folder, _ in search_path for each in _offering(folder)):
        from importlib.metadata import Distribution

        package = Distribution.at(metadata)
        name, entry = metadata.stem.partition("-")[0], f"in {metadata}"
        try:
            for point in package.entry_points.select(group=ENTRY_POINTS):
                entry = f'"{point.name} = {point.value}"'
                found = point.load()
                listed = found if isinstance(found, list | tuple) else [found]
                if not all(map(_is_marked, listed)):
                    raise UsageError("it must name a @playbill.tool function, or a list of them")
                tools += [ToolFunction(each, getattr(each, MARK), name) for each in listed]
        except (Exception, SystemExit) as error:
            kind = "" if isinstance(error, UsageError) else f"{type(error).__name__}: "
            raise UsageError(
                f"The package {name} has a broken {ENTRY_POINTS} entry point, {entry}: "
                f"{kind}{str(error).rstrip('.')}. Mend the package, or remove it with "
                f"`pip uninstall {name}`."
            ) from None
    return tools


def _offering(folder: str) -> list[Path]:
    """The metadata of the packages here that name our group.

    Every run asks, and `importlib.metadata.entry_points` takes ten times as long to say "none".
    """
    found = []
    with suppress(OSError):
        for name in sorted(os.listdir(folder)):
            if name.endswith((".dist-info", ".egg-info")):
                with suppress(OSError), open(f"{folder}/{name}/entry_points.txt", "rb") as file:
                    if f"[{ENTRY_POINTS}]".encode() in file.read():
                        found.append(Path(folder, name))
    return found
