"""attrs' `define` and `frozen`, put off until a class is first used.

attrs compiles each class's methods as it is defined. A command defines hundreds of classes and
uses half of them, and compiling them all would be a quarter of its start-up. Here attrs compiles
only `__init__`, and all classes share one `__repr__`, `__eq__` and `__hash__`.

A class is finished in place, so it has no slots. One with other options than `eq` and `kw_only`,
or with its own version of one of these methods, is left to attrs. So are all, in mypy's eyes.
"""

from collections.abc import Callable
from functools import cache, partial
from operator import attrgetter
from reprlib import recursive_repr
from threading import RLock
from typing import TYPE_CHECKING, Any

import attrs

__all__ = ["define", "frozen"]

_FIRST_USES = ("__init__", "__setstate__", "__attrs_attrs__")
"""What is looked up to make an instance, to unpickle one, and to list the fields."""

_FINISHING = {"slots": False, "init": True, "getstate_setstate": True, "repr": False, "eq": False}

_lock = RLock()


class _Unfinished:
    """Stands for one of `_FIRST_USES`, until attrs puts the real one in its place."""

    def __init__(self, cls: type, name: str, finish: Callable[[type], object]) -> None:
        self._cls, self._name, self._finish = cls, name, finish

    def __get__(self, instance: object, owner: type) -> Any:
        with _lock:
            if vars(self._cls)[self._name] is self:
                for base in self._cls.__bases__:
                    attrs.has(base)  # A class inherits whether it is frozen.
                self._finish(self._cls)
        real = vars(self._cls)[self._name]
        return real.__get__(instance, owner) if callable(real) else real


@cache
def _compared(cls: type) -> Callable[[object], object]:
    return attrgetter("__class__", *(field.name for field in attrs.fields(cls) if field.eq))


def _eq(self: Any, other: Any) -> object:
    if type(other) is not type(self):
        return NotImplemented
    values = _compared(self.__class__)
    return values(self) == values(other)


def _hash(self: Any) -> int:
    return hash(_compared(self.__class__)(self))


@recursive_repr()
def _repr(self: Any) -> str:
    shown = [field.name for field in attrs.fields(type(self)) if field.repr]
    values = ", ".join(f"{name}={getattr(self, name, attrs.NOTHING)!r}" for name in shown)
    return f"{type(self).__qualname__.rpartition('>.')[2]}({values})"


def _when_used(cls: type | None = None, /, *, eq: bool = True, **options: Any) -> Any:
    if cls is None:
        return partial(_when_used, eq=eq, **options)
    methods: dict[str, object] = {"__repr__": _repr}
    if eq:
        is_frozen = options.get("frozen") or vars(cls.__mro__[1]).get("__hash__") is _hash
        methods |= {"__eq__": _eq, "__hash__": _hash if is_frozen else None}
    if options.keys() - {"frozen", "kw_only"} or vars(cls).keys() & {*methods, *_FIRST_USES}:
        return attrs.define(cls, eq=None if eq else False, **options)
    finish = partial(attrs.define, **_FINISHING, **options)
    methods |= {name: _Unfinished(cls, name, finish) for name in _FIRST_USES}
    for name, method in methods.items():
        setattr(cls, name, method)
    return cls


if TYPE_CHECKING:
    from attrs import define, frozen
else:
    define, frozen = _when_used, partial(_when_used, frozen=True)
