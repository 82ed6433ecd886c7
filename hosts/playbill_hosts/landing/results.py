"""What landing or discarding did with one run."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from attrs import frozen

from playbill_events.errors import RunHeld

Outcome: TypeAlias = Literal[
    "landed", "discarded", "already", "unchanged", "skipped", "refused", "held"
]


@frozen
class Result:
    """`already` is a run that an earlier command dealt with. Its text is safe for a terminal."""

    run: str
    title: str
    outcome: Outcome
    message: str
    commit: str | None = None
    obstacle: str | None = None
    """For a refusal that is logged, its kind."""
    paths: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def exit_code(results: Sequence[Result]) -> int:
    outcomes = {result.outcome for result in results}
    return 1 if "refused" in outcomes else RunHeld.exit_code if "held" in outcomes else 0
