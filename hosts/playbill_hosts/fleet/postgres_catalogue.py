"""SQL that reads the summaries in the catalogue, so that the database can choose and add up."""

from collections.abc import Sequence
from typing import Any

from playbill_events.store.base import Store
from playbill_events.store.postgres_leases import LIVE

WORKER = "worker "
"""A worker holds a lease named by this, its slots, a random word and its name."""

_HELD = f"SELECT uid FROM leases WHERE {LIVE}"


def _field(name: str, value: str) -> str:
    # As text, since PostgreSQL's JSON types refuse a \u0000 anywhere in the summary.
    return f"""substring(summary FROM '"{name}": *{value}')"""


STATUS, BATCH = _field("status", '"([a-z]+)"'), _field("batch", '"([^"]*)"')
"""For a row of `runs`. The batch is NULL if it was never queued, and empty for a lone run."""

UPDATED, WAKES_AT = (_field(name, '"([0-9T:-]+)') for name in ("updated", "wakes_at"))

_COST, _INPUT, _OUTPUT = (
    f"sum({_field(name, '([0-9.e+-]+)')}::float8)"
    for name in ("cost", "input_tokens", "output_tokens")
)


def shares(store: Store) -> Sequence[Sequence[Any]]:
    """Batch, status, whether held, runs, cost and tokens; the newest first."""
    return store.query(
        f"SELECT {BATCH}, {STATUS}, uid IN ({_HELD}), count(*), {_COST}, {_INPUT} + {_OUTPUT}"
        f" FROM runs WHERE imported = 0 AND {BATCH} IS NOT NULL"
        " GROUP BY 1, 2, 3 ORDER BY max(created) DESC"
    )


def workers(store: Store) -> list[tuple[str, int]]:
    """The name and the slots of each."""
    names = store.query(f"{_HELD} AND starts_with(uid, ?)", WORKER)
    return [(word[3], int(word[1])) for word in (name.split(" ", 3) for (name,) in names)]
