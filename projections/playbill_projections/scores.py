"""Sums up the tries of an eval: for each contender, its passes with an interval, cost and time."""

import math
from collections.abc import Iterable, Sequence

from attrs import asdict

from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.trials import TrialPlanned, TrialScored
from playbill_projections.text import count, duration, money, one_line

_Z = 1.959964

HEADS = ("Model", "Program", "Passed", "Rate", "95% interval", "Cost", "Cost a try", "Time a try")


@frozen
class Result:
    """One try."""

    run: str
    original: str
    original_passed: bool
    contender: tuple[str, str]
    model: str | None
    program: str
    status: str
    passed: bool | None
    """None if it has no score, as when the batch's money ran out first."""
    reason: str
    cost: float | None
    """None if its model has no price."""
    seconds: float
    files_changed: int


@frozen
class Standing:
    """One contender. Only `cost` and `unscored` count the tries that have no score."""

    results: tuple[Result, ...]

    @property
    def scored(self) -> list[Result]:
        return [each for each in self.results if each.passed is not None]

    @property
    def passed(self) -> int:
        return sum(bool(each.passed) for each in self.results)

    @property
    def model(self) -> str | None:
        return _shared(each.model for each in self.results)

    @property
    def program(self) -> str | None:
        return _shared(each.program for each in self.results)

    @property
    def cost(self) -> float:
        return round(sum(each.cost or 0.0 for each in self.results), 8)

    @property
    def priced(self) -> bool:
        return all(each.cost is not None for each in self.results)

    @property
    def cost_a_try(self) -> float | None:
        costs = [each.cost or 0.0 for each in self.scored]
        return sum(costs) / len(costs) if costs and self.priced else None

    @property
    def interval(self) -> tuple[float, float]:
        by_original: dict[str, list[bool]] = {}
        for each in self.scored:
            by_original.setdefault(each.original, []).append(bool(each.passed))
        return interval([(sum(tries), len(tries)) for tries in by_original.values()])

    def cells(self) -> tuple[str, ...]:
        """One for each of `HEADS`, safe for a terminal."""
        total, (low, high) = len(self.scored), self.interval
        seconds = sum(each.seconds for each in self.scored)
        return (
            one_line(self.model or "each run's own", 200),
            one_line(self.program or "each run's own", 200),
            f"{self.passed}/{total}",
            f"{self.passed / total:.0%}" if total else "-",
            f"{low:.0%} to {high:.0%}" if total else "-",
            money(self.cost) if self.priced else "unknown",
            "-" if self.cost_a_try is None else money(self.cost_a_try),
            duration(seconds / total) if total else "-",
        )


def _shared(values: Iterable[str | None]) -> str | None:
    found = set(values)
    return found.pop() if len(found) == 1 else None


def interval(groups: Sequence[tuple[int, int]]) -> tuple[float, float]:
    """Wilson's 95% interval for a pass rate, from the passes and tries of each original.

    Tries at one original tend to go alike, so they count for less than as many separate ones: the
    size is the one that gives the variance seen between originals, and at least their number.
    """
    total, size = sum(tries for _, tries in groups), float(len(groups))
    if not total:
        return 0.0, 1.0
    rate = sum(passes for passes, _ in groups) / total
    if 0 < rate < 1 and size > 1:
        variance = sum((passes - rate * tries) ** 2 for passes, tries in groups) / total**2
        # Few originals measure that variance badly. Student's t, to two terms, allows for it.
        t = _Z + 2.372 / (size - 1) + 2.823 / (size - 1) ** 2
        variance *= size / (size - 1) * (t / _Z) ** 2
        size = min(max(rate * (1 - rate) / variance if variance else total, size), total)
    elif size == 1:
        size = total
    middle = (rate + _Z**2 / (2 * size)) / (1 + _Z**2 / size)
    half = _Z * math.sqrt(rate * (1 - rate) / size + _Z**2 / (4 * size**2)) / (1 + _Z**2 / size)
    return max(middle - half, 0.0), min(middle + half, 1.0)


def standings(results: Sequence[Result]) -> list[Standing]:
    """In the order in which the contenders were given."""
    grouped: dict[tuple[str, str], list[Result]] = {}
    for each in results:
        grouped.setdefault(each.contender, []).append(each)
    return [Standing(tuple(own)) for own in grouped.values()]


def remarks(results: Sequence[Result]) -> list[str]:
    """What a reader of the table should know."""
    originals = {each.original: each.original_passed for each in results}
    said = [f"Of {count(len(originals), 'original run')}, {sum(originals.values())} had passed."]
    ranked = [each for each in standings(results) if each.scored]
    ranked.sort(key=lambda each: -each.passed / len(each.scored))
    if len(ranked) > 1 and ranked[0].interval[0] <= ranked[1].interval[1]:
        said.append("The intervals of the best two overlap, so the gap may be chance.")
    if idle := sum(bool(each.passed and not each.files_changed) for each in results):
        said.append(f"{idle:,} of the passes changed no file, so their checks may prove little.")
    if unscored := sum(each.passed is None for each in results):
        said.append(f"{unscored:,} of {len(results):,} tries have no score, and are not counted.")
    return said


def scores_data(results: Sequence[Result]) -> dict[str, Json]:
    """As `eval --json` prints them."""
    summary = [
        {
            "model": each.model,
            "program": each.program,
            "passed": each.passed,
            "total": len(each.scored),
            "interval": [round(end, 4) for end in each.interval],
            "cost": each.cost,
            "priced": each.priced,
            "seconds": round(sum(result.seconds for result in each.scored), 3),
            "unscored": len(each.results) - len(each.scored),
        }
        for each in standings(results)
    ]
    rows = [asdict(each, filter=lambda field, _: field.name != "contender") for each in results]
    return {"summary": summary, "results": rows}


def describe_trial(event: TrialPlanned | TrialScored) -> str:
    if isinstance(event, TrialPlanned):
        return f"This is a try of an eval, at the work of run {event.original}."
    return "The eval scored it: passed." if event.passed else f"The eval failed it. {event.reason}"
