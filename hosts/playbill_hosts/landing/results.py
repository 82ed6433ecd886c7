"""What landing or discarding did with one run."""

from collections import Counter
from collections.abc import Sequence
from typing import Literal, TypeAlias

from playbill_events.classes import frozen
from playbill_events.errors import RunHeld
from playbill_projections.text import count, tallied

Outcome: TypeAlias = Literal[
    "landed", "proposed", "discarded", "already", "unchanged", "skipped", "refused", "held"
]
MENDABLE = ("conflict", "check", "setup")
"""The obstacles that an agent can clear."""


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
    pull_request: str | None = None

    @property
    def is_fixable(self) -> bool:
        """Whether `land --fix` hands it back to its agent."""
        return self.obstacle in MENDABLE


def totals(results: Sequence[Result]) -> str:
    words = {"already": "done already", "held": "live"}
    outcomes = Counter(words.get(result.outcome, result.outcome) for result in results)
    return f"{count(len(results), 'run')}: {tallied(outcomes) or 'nothing was done'}."


def exit_code(results: Sequence[Result]) -> int:
    outcomes = {result.outcome for result in results}
    return 1 if "refused" in outcomes else RunHeld.exit_code if "held" in outcomes else 0
