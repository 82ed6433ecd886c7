"""Reads parsed JSON or TOML into attrs classes, and says where it does not fit.

Nothing is coerced: the string "false" is no flag, and `true` is no number. A field says more
than its type with `Annotated[T, check]`, where `check` takes the value as read and returns the
one to keep, or raises `ValueError("must be ...")`. `Annotated[T, Before(mend)]` does the same
to the raw value. A class checks its fields together by raising `ValueError`, with a whole
sentence, from `__attrs_post_init__`.

This module imports nothing else of Playbill, so that the vendor CLIs can use it.
"""

import json
import re
from collections.abc import Callable
from types import UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import attrs
from cattrs import Converter, transform_error
from cattrs.cols import list_structure_factory, mapping_structure_factory
from cattrs.gen import make_dict_structure_fn, override

T = TypeVar("T")
_Hook = Callable[[Any, Any], Any]
_NOUNS = {
    str: "a string",
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    list: "a list",
    tuple: "a list",
}


@attrs.frozen
class Before:
    """In `Annotated`: changes or refuses the raw value, before its type is checked."""

    mend: Callable[[Any], object]


class Misfit(ValueError):
    """The first place where the data does not fit. Its text names the place and the fix."""

    def __init__(self, message: str, path: str, problem: str | None) -> None:
        super().__init__(message)
        self.path = path
        """As in `options.files[0]`."""
        self.problem = problem
        """As in "must be a string.", or None if a required key is missing."""


class Reader:
    """Reads one family of formats.

    With `suggest`, which points from a wrong word to the right ones, an unknown key is refused;
    without, it is ignored. A null counts as absent unless `keep_nulls`. With `camel_case`, the
    field `session_id` is read from the key `sessionId`.
    """

    def __init__(
        self,
        *,
        suggest: Callable[[str, list[str]], str] | None = None,
        keep_nulls: bool = False,
        camel_case: bool = False,
    ) -> None:
        self._suggest, self._keep_nulls, self._camel_case = suggest, keep_nulls, camel_case
        self._converter = Converter()
        for scalar in (str, bool, int, float):
            self._converter.register_structure_hook(scalar, _checked)
        register = self._converter.register_structure_hook_factory
        register(attrs.has, self._object_hook)
        register(_made_of(list, tuple), self._list_hook)
        register(_made_of(dict), self._mapping_hook)
        register(_made_of(Literal), lambda _: self._choose)
        register(_made_of(Annotated), self._annotated_hook)

    def read(self, cls: type[T], data: object, name: str = "") -> T:
        """Raises Misfit, whose text calls the whole of the data `name`."""
        try:
            return self._converter.structure(data, cls)
        except (ValueError, ExceptionGroup) as error:
            raise self._misfit(error, name) from None

    def _misfit(self, error: Exception, name: str) -> Misfit:
        causes: list[tuple[BaseException, object]] = []

        def note(cause: BaseException, cls: object) -> str:
            causes.append((cause, cls))
            return ""

        path = self._key(transform_error(error, "", note)[0].removeprefix(" @ ").lstrip("."))
        cause, cls = causes[0]
        if not isinstance(cause, KeyError | ValueError):
            raise cause
        # A dot within brackets belongs to a key of the user's.
        holder, dot, key = path.partition("['")[0].rpartition(".")
        key = path[len(holder + dot) :]
        if isinstance(cause, KeyError):
            message = f'{_place(name, holder) or "It"} needs "{key}": {_noun(cls)}.'
            return Misfit(message, path, None)
        if isinstance(cause, _UnknownKey) or (cls is None and not isinstance(cause, _WrongType)):
            place, said = _place(name, path), str(cause)
        elif not key or re.search(r"\[\d+\]$", key):
            place, said = "", f"{_place(name, path) or 'it'} {cause}"
        else:
            place, said = _place(name, holder), f'"{key}" {cause}'
        if not name and not place:
            said = said[:1].upper() + said[1:]
        return Misfit(f"{place}: {said}" if place else said, path, str(cause))

    def _key(self, name: str) -> str:
        return re.sub(r"_(.)", lambda found: found[1].upper(), name) if self._camel_case else name

    def _object_hook(self, cls: type) -> _Hook:
        keys = {name: self._key(name) for name in attrs.fields_dict(cls)}
        renames: dict[str, Any] = {name: override(rename=key) for name, key in keys.items()}
        structure: _Hook = make_dict_structure_fn(cls, self._converter, **renames)
        known = list(keys.values())

        def hook(value: object, _: object) -> object:
            if self._suggest and not isinstance(value, dict):
                raise _WrongType(f"must be an object, with any of: {', '.join(known)}.")
            given = _checked(value, dict)
            for key in given:
                if self._suggest and key not in known:
                    hint = self._suggest(key[:40], known) or "It takes none."
                    raise _UnknownKey(f"unknown key {_quoted(key)}. {hint}")
            if not self._keep_nulls:
                given = {key: item for key, item in given.items() if item is not None}
            return structure(given, cls)

        return hook

    def _list_hook(self, cls: Any) -> _Hook:
        # cattrs takes any iterable for a list, and so would read a string letter by letter.
        structure = list_structure_factory(cls, self._converter)
        return lambda value, _: get_origin(cls)(structure(_checked(value, list), cls))

    def _mapping_hook(self, cls: Any) -> _Hook:
        structure = mapping_structure_factory(cls, self._converter)
        return lambda value, _: structure(_checked(value, dict), cls)

    def _choose(self, value: object, cls: object) -> object:
        if value in get_args(cls):
            return value
        if self._suggest and isinstance(value, str):
            hint = self._suggest(value[:40], list(get_args(cls)))
            raise ValueError(f"cannot be {_quoted(value)}. {hint}")
        raise ValueError(f"must be {_noun(cls)}.")

    def _annotated_hook(self, cls: Any) -> _Hook:
        inner, *notes = get_args(cls)

        def hook(value: object, _: object) -> object:
            for note in notes:
                value = note.mend(value) if isinstance(note, Before) else value
            value = self._converter.structure(value, inner)
            for check in filter(callable, notes):
                value = check(value)
            return value

        return hook


class _WrongType(ValueError):
    pass


class _UnknownKey(ValueError):
    pass


def _made_of(*origins: object) -> Callable[[object], bool]:
    return lambda cls: get_origin(cls) in origins


def _checked(value: Any, cls: type) -> Any:
    if type(value) is not cls and (type(value), cls) != (int, float):
        raise _WrongType(f"must be {_noun(cls)}.")
    return value


def _noun(cls: Any) -> str:
    origin = get_origin(cls)
    if origin in (Annotated, Union, UnionType):
        return _noun(get_args(cls)[0])
    if origin is Literal:
        return f"one of: {', '.join(get_args(cls))}"
    return "any value" if cls is Any else _NOUNS.get(origin or cls, "an object")


def _place(name: str, path: str) -> str:
    """`turns[1].calls[0]` as people count: "turn 2, call 1"."""
    counted = re.sub(r"s?\[(\d+)\]", lambda found: f" {int(found[1]) + 1}", path)
    return ", ".join(filter(None, [name, *counted.split(".")]))


def _quoted(word: str) -> str:
    return json.dumps(word[:40], ensure_ascii=not word.isprintable())
