"""Finds the methods of a fold by the events that they take, so that no table has to list them."""

from collections.abc import Callable
from typing import get_args


def folds_of(cls: type) -> dict[type, Callable[..., None]]:
    """For each type of event, the class's `_on_` method whose `event` is annotated with it.

    Looking an event up here is much quicker than a long `match`.
    """
    folds = {}
    for name, method in vars(cls).items():
        if name.startswith("_on_"):
            taken = method.__annotations__["event"]
            for event_type in get_args(taken) or (taken,):
                assert event_type not in folds, f"{cls.__name__} folds {event_type} twice"
                folds[event_type] = method
    return folds
