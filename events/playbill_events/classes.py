"""attrs' `define` and `frozen`, put off until a class is first used.

attrs compiles each class's methods as it is defined. A command defines hundreds of classes and
uses a third of them, and compiling them all was a quarter of its start-up.

A class is finished in place, so it has no slots. To mypy these are attrs' own decorators.
"""

from collections.abc import Callable
from functools import partial
from reprlib import recursive_repr
from threading import RLock
from typing import TYPE_CHECKING, Any

import attrs

__all__ = ["define", "frozen"]

_FIRST_USES = ("__init__", "__setstate__", "__attrs_attrs__")
"""What is looked up to make an instance, to unpickle one, and to list the fields."""

_finishing = RLock()


class _Unfinished:
    """Stands for one of `_FIRST_USES`, until attrs puts the real one in its place."""

    def __init__(self, cls: type, name: str, finish: Callable[[type], object]) -> None:
        self._cls, self._name, self._finish = cls, name, finish

    def __get__(self, instance: object, owner: type) -> Any:
        with _finishing:
            if vars(self._cls)[self._name] is self:
                for base in self._cls.__bases__:
                    attrs.has(base)  # A class inherits whether it is frozen.
                self._finish(self._cls)
        real = vars(self._cls)[self._name]
        return real.__get__(instance, owner) if callable(real) else real


@recursive_repr()
def _repr(self: Any) -> str:
    """What attrs would compile, which is a third of its work on a class."""
    shown = [field.name for field in attrs.fields(type(self)) if field.repr]
    values = ", ".join(f"{name}={getattr(self, name, attrs.NOTHING)!r}" for name in shown)
    return f"{type(self).__qualname__.rpartition('>.')[2]}({values})"


def _when_used(cls: type | None = None, /, **options: Any) -> Any:
    if cls is None:
        return partial(_when_used, **options)
    if not vars(cls).keys().isdisjoint(_FIRST_USES):
        return attrs.define(cls, **options)
    if options.pop("repr", True) and "__repr__" not in vars(cls):
        cls.__repr__ = _repr  # type: ignore[method-assign, assignment]
    finish = attrs.define(slots=False, init=True, getstate_setstate=True, repr=False, **options)
    for name in _FIRST_USES:
        setattr(cls, name, _Unfinished(cls, name, finish))
    return cls


if TYPE_CHECKING:
    from attrs import define, frozen
else:
    define, frozen = _when_used, partial(_when_used, frozen=True)
