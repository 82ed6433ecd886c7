"""Reads the summaries in the catalogue, as `postgres_catalogue.py` does on a fleet."""

from collections.abc import Sequence
from typing import Any

from playbill_events.store.base import Store
from playbill_hosts.background.registry import Registry

_FIELDS = ("batch", "status", "usage.cost", "usage.input_tokens", "usage.output_tokens")
_QUEUED = (
    "SELECT uid, "
    + ", ".join(f"json_extract(summary, '$.{name}')" for name in _FIELDS)
    + " FROM runs"
    """ WHERE imported = 0 AND instr(summary, '"batch":"') AND json_valid(summary)"""
    " ORDER BY created DESC"
)


def shares(store: Store) -> Sequence[Sequence[Any]]:
    return [
        (batch, status, status in ("queued", "running") and store.is_held(uid), 1, cost, sum(used))
        for uid, batch, status, cost, *used in store.query(_QUEUED)
        if batch is not None
    ]


def workers(store: Store) -> list[tuple[str, int]]:
    return [(card.name, card.slots) for card in Registry(store.name).live()]
