"""`@playbill.tool`, which describes a function to a model."""

import inspect
import re
import sys
from collections.abc import Callable, Mapping
from functools import partial, wraps
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NewType, TypeVar, cast, overload

from playbill_actors.config.annotations import Describer, Member, Place, Undescribable
from playbill_actors.config.built_in_tools import TOOL_NAMES
from playbill_actors.config.python_tools import MARK, FunctionDescription
from playbill_events.base import Json
from playbill_events.errors import UsageError
from playbill_events.messages import ToolSpec

F = TypeVar("F", bound=Callable[..., Any])

Workspace = NewType("Workspace", Path)
"""A tool's parameter of this type gets the folder that the calling agent works in."""


@overload
def tool(function: F, /, *, read_only: bool = False) -> F: ...
@overload
def tool(*, read_only: bool = False) -> Callable[[F], F]: ...
def tool(function: F | None = None, /, *, read_only: bool = False) -> F | Callable[[F], F]:
    """Make a plain or async function a tool, for `extra_tools`. It can still be called.

    The model sees its name, its docstring, and a schema made from its annotations. A call needs
    permission unless it is `read_only`, which also lets it be made again after a crash.
    Raises UsageError for a function that cannot be described.
    """
    if not isinstance(read_only, bool):
        raise UsageError(f"`read_only` takes True or False, not {read_only!r:.60}.")
    mark = partial(_marked, read_only=read_only, names=sys._getframe(1).f_locals)
    return mark if function is None else mark(function)


def _marked(function: F, *, read_only: bool, names: Mapping[str, Any]) -> F:
    if not inspect.isroutine(function):
        raise UsageError(
            f"playbill.tool takes a function, not {function!r:.60}. Write @playbill.tool or "
            "@playbill.tool(read_only=True) above one."
        )
    try:
        described = _describe(function, read_only, Describer(names))
    except Undescribable as error:
        code = getattr(inspect.unwrap(function), "__code__", None)
        where = f"{code.co_filename}, line {code.co_firstlineno}, " if code else ""
        raise UsageError(f'{where}tool "{function.__name__}": {error}') from None

    def plain(*arguments: Any, **named: Any) -> Any:
        return function(*arguments, **named)

    async def awaiting(*arguments: Any, **named: Any) -> Any:
        return await function(*arguments, **named)

    # The mark goes on a wrapper: a bound method takes none, and a function may be marked twice.
    marked = wraps(function)(awaiting if inspect.iscoroutinefunction(function) else plain)
    setattr(marked, MARK, described)
    return cast(F, marked)


def _describe(
    function: Callable[..., Any], read_only: bool, describer: Describer
) -> FunctionDescription:
    name, inner = function.__name__, inspect.unwrap(function)
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,63}", name):
        raise Undescribable("a tool's name is at most 64 ASCII letters, digits and underscores.")
    if name in TOOL_NAMES or name.startswith(("mcp__", "cli__")):
        whose = "a built-in tool" if name in TOOL_NAMES else "MCP servers and vendor CLIs"
        raise Undescribable(f"that name belongs to {whose}. Rename the function.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise Undescribable("it yields. A tool returns its result.")
    parameters = _parameters(function)
    # Not the return annotation, which may name what only a type checker imports.
    annotated = SimpleNamespace(__annotations__={p.name: p.annotation for p in parameters})
    hints = describer.hints(annotated, getattr(inner, "__globals__", {}))
    folders = [key for key, hint in hints.items() if hint is Workspace]
    members = [
        Member(each.name, hints[each.name], each.default is each.empty, each.default)
        for each in parameters
        if each.name not in folders
    ]
    shape = describer.record(members, dict)

    def read(given: dict[str, Json], directory: Path) -> dict[str, Any]:
        values = cast(dict[str, Any], shape.read(given, Place(directory)))
        return values | dict.fromkeys(folders, directory)

    spec = ToolSpec(name, inspect.getdoc(function) or name, shape.schema)
    return FunctionDescription(spec, read_only, read)


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (ValueError, NameError) as error:
        raise Undescribable(f"its parameters cannot be read: {error}.") from None
    for each in parameters:
        if each.kind not in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY):
            raise Undescribable(
                f'"{each.name}" cannot be given by name. A tool takes no *args, **kwargs or "/".'
            )
        if each.annotation is each.empty:
            fix = f"Write its type, as in `{each.name}: str`."
            if each.name == "self":
                fix = f"For a method, use playbill.tool(instance.{function.__name__})."
            raise Undescribable(f'"{each.name}" has no annotation. {fix}')
    return parameters
