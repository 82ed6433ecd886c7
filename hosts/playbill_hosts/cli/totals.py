"""Adds up what runs have spent, for `runs --by`."""

import os
from collections.abc import Iterable
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import Literal, TypeAlias, get_args

from attrs import evolve

from playbill_events.base import Json
from playbill_events.classes import define
from playbill_events.store.rows import RunInfo

Grouping: TypeAlias = Literal["program", "model", "day", "week", "tag", "repository", "user"]
GROUPINGS = get_args(Grouping)


@define
class Total:
    """What the runs that share one key have spent."""

    key: str
    runs: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0.0
    unpriced: int = 0
    """How many of the runs used a model whose price is unknown, and so is not in `cost`."""


def totals(runs: Iterable[RunInfo], by: Grouping) -> list[Total]:
    """Sorted by key. A run counts on the day that it started, and a fork only for its own part."""
    found: dict[str, Total] = {}
    for info in runs:
        for key, usages in _shares(info, by):
            total = found.setdefault(key, Total(key))
            total.runs += 1
            total.input_tokens += sum(usage["input_tokens"] for usage in usages)
            total.output_tokens += sum(usage["output_tokens"] for usage in usages)
            total.cost += sum(usage["cost"] for usage in usages)
            total.unpriced += any(not usage["priced"] for usage in usages)
    return [evolve(total, cost=round(total.cost, 8)) for _, total in sorted(found.items())]


def _shares(info: RunInfo, by: Grouping) -> list[tuple[str, list[Json]]]:
    by_model = info.summary["usage_by_model"]
    if by == "model":
        return [(model, [usage]) for model, usage in by_model.items()]
    return [(key, list(by_model.values())) for key in _keys(info, by)]


def _keys(info: RunInfo, by: Grouping) -> list[str]:
    match by:
        case "day":
            return [info.created[:10]]
        case "week":
            return [f"{date.fromisoformat(info.created[:10]):%G-W%V}"]
        case "tag":
            return info.summary["tags"] or [""]
        case "repository":
            folder = info.summary["started_in"]
            return [folder if info.imported else _repository_of(folder)]
    return [info.summary[by]]


@lru_cache(maxsize=1024)
def _repository_of(place: str) -> str:
    """The top of the repository that has a folder; or else the folder, or the bare URL."""
    if not os.path.isabs(place):
        return place.partition("#")[0]
    folders = (Path(place), *Path(place).parents)
    tops = (f for f in folders if os.path.isfile(f / ".git/HEAD") or os.path.isfile(f / ".git"))
    return str(next(tops, place))
