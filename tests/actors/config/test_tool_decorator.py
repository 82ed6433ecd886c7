from __future__ import annotations

import asyncio
import dataclasses
import enum
import inspect
from collections.abc import Callable, Sequence
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Literal, NewType, NotRequired, TypedDict

import attrs
import jsonschema
import pytest

from playbill import UsageError, Workspace, tool
from playbill_actors.config.python_tools import python_tools

Id = NewType("Id", int)


class Colour(enum.Enum):
    RED = "red"
    MIXED = (1, 2)


@dataclasses.dataclass
class Point:
    x: int
    tags: list[str] = dataclasses.field(default_factory=list)


@attrs.frozen
class Line:
    _start: Point
    width: int = attrs.field(default=1, validator=attrs.validators.gt(0))


class Row(TypedDict):
    id: Id
    note: NotRequired[str]


@dataclasses.dataclass
class Tree:
    children: list[Tree]


def described(function):
    return python_tools([function])[function.__name__].description


def taking(annotation):
    def f(value): ...

    f.__annotations__ = {"value": annotation}
    return described(tool(f))


def test_the_schema_comes_from_the_annotations_and_the_purpose_from_the_docstring():
    @dataclasses.dataclass
    class Local:
        colour: Colour = Colour.RED

    @tool
    def paint(
        what: Annotated[str, "A wall."], here: Workspace, how: Local, coats: int | None = 2
    ) -> OnlyForTypeCheckers:  # noqa: F821
        """Paint it.

        Twice.
        """

    spec = described(paint).spec
    assert (spec.name, spec.description) == ("paint", "Paint it.\n\nTwice.")
    colour = {"type": "string", "enum": ["red", "MIXED"], "default": "red"}
    assert spec.parameters == {
        "type": "object",
        "properties": {
            "what": {"type": "string", "description": "A wall."},
            "how": {"type": "object", "properties": {"colour": colour}, "required": []},
            "coats": {"anyOf": [{"type": "integer"}, {"type": "null"}], "default": 2},
        },
        "required": ["what", "how"],
    }
    read = described(paint).read({"what": "", "how": {"colour": None}}, Path("/w"))
    assert read == {"what": "", "how": Local(), "here": Path("/w")}


@pytest.mark.parametrize(
    ("annotation", "sent", "value"),
    [
        (float, 2, 2.0),
        (int, 2.0, 2),
        (int | str, "5", "5"),
        (str | None, None, None),
        (Literal["a", 1], 1, 1),
        (Colour, "MIXED", Colour.MIXED),
        (tuple[Id, ...], [1], (1,)),
        (set[Colour], ["red"], {Colour.RED}),
        (Sequence[date], ["2030-01-31"], [date(2030, 1, 31)]),
        (dict[str, Path], {"a": "b", "c": "/d"}, {"a": Path("/w/b"), "c": Path("/d")}),
        (dict, {"a": [None]}, {"a": [None]}),
        (Any, None, None),
        (Line, {"start": {"x": 1}}, Line(Point(1))),
        (Point | Row, {"id": 1}, {"id": 1}),
    ],
)
def test_what_fits_the_schema_is_read_as_the_annotation_says(annotation, sent, value):
    description = taking(annotation)
    jsonschema.validate({"value": sent}, description.spec.parameters)
    read = description.read({"value": sent}, Path("/w"))["value"]
    assert (read, type(read)) == (value, type(value))


@pytest.mark.parametrize(
    ("annotation", "sent", "value"),
    [(int, "5", 5), (bool | None, "false", False), (list[Point], '[{"x": "1"}]', [Point(1)])],
)
def test_a_value_may_come_as_a_string(annotation, sent, value):
    assert taking(annotation).read({"value": sent}, Path())["value"] == value


@pytest.mark.parametrize(
    ("annotation", "sent", "said"),
    [
        (int, True, '"value" must be a whole number.'),
        (int, 1.5, '"value" must be a whole number.'),
        (int, None, 'the call needs "value": a whole number.'),
        (str | None, 5, '"value" must be a string or null.'),
        (list[str], "abc", '"value" must be a list.'),
        (Literal["a", "b"], "c", '"value" must be one of: "a", "b".'),
        (date, "soon", '"value" must be a date, such as 2030-01-31.'),
        (list[Line], [{"start": {"x": "?"}}], '"value[0].start.x" must be a whole number.'),
        (Point, {"x": 1, "tag": []}, '"value" has the unknown key "tag". Did you mean "tags"?'),
        (Line, {"start": {"x": 1}, "width": 0}, "\"value\" is not valid: 'width' must be > 0: 0"),
    ],
)
def test_what_does_not_fit_is_refused_with_its_place(annotation, sent, said):
    with pytest.raises(ValueError) as raised:
        taking(annotation).read({"value": sent}, Path())
    assert str(raised.value) == said


@pytest.mark.parametrize(
    ("annotation", "said"),
    [
        (bytes, '"value": bytes cannot be described'),
        (list[Callable[[], int]], "Callable.* cannot be described"),
        (dict[int, str], r"dict\[int, str\] cannot"),
        (tuple[int, str], r"tuple\[int, str\] cannot"),
        (Tree, '"value": "children": Tree holds itself'),
        ("Nowhere", "'Nowhere' is not defined. Define or import"),
    ],
)
def test_what_cannot_be_described_is_refused_with_file_tool_and_parameter(annotation, said):
    with pytest.raises(UsageError, match=rf'test_tool_decorator.py, line \d+, tool "f": .*{said}'):
        taking(annotation)


def test_a_function_that_can_be_no_tool_is_refused():
    def bare(value): ...
    def spread(*values: int): ...
    def shell(): ...
    def method(self): ...
    def stream():
        yield

    for function, said in [
        (bare, '"value" has no annotation'),
        (spread, '"values" cannot be given by name'),
        (shell, "belongs to a built-in tool"),
        (method, r"playbill.tool\(instance.method\)"),
        (stream, "it yields"),
        (lambda: None, "ASCII letters"),
        ("name", "takes a function"),
    ]:
        with pytest.raises(UsageError, match=said):
            tool(function)


def test_a_marked_function_or_method_is_called_as_before():
    class Counter:
        async def add(self, n: int = 1):
            return n + 1

    def double(n: int):
        return 2 * n

    add, reading, writing = tool(Counter().add), tool(read_only=True)(double), tool(double)
    assert inspect.iscoroutinefunction(add) and asyncio.run(add()) == reading(1) == 2
    assert described(reading).read_only and not described(writing).read_only
