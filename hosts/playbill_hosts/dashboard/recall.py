"""What was typed before this launch. It is read from the logs, where secrets are redacted."""

from collections.abc import Iterator
from contextlib import suppress

from playbill_events.base import HOST
from playbill_events.errors import PlaybillError
from playbill_events.run import InputReceived
from playbill_events.store.base import Store
from playbill_events.store.picking import Picker
from playbill_events.store.rows import RunInfo
from playbill_events.tools import ToolStarted

EVENTS = 5000
RUNS = 20


def typed_before(store: Store, shown: RunInfo) -> list[str]:
    """Messages and `!commands` of this run and the workspace's latest, oldest first. Blocks."""
    newest_first, left = list[str](), EVENTS
    with suppress(PlaybillError):
        runs = [r for r in store.runs() if r.workspace == shown.workspace and not r.imported]
        runs.sort(key=lambda run: run.uid != shown.uid)
        for run in runs[:RUNS]:
            newest_first += reversed(list(_typed(store, run, max(run.head - left, 0))))
            if (left := left - run.head) <= 0:
                break
    return list(dict.fromkeys(newest_first))[::-1]


def _typed(store: Store, run: RunInfo, after: int) -> Iterator[str]:
    for record in Picker(store, run).of([InputReceived, ToolStarted], after, run.head, HOST):
        match record.event:
            case InputReceived(mode="submit" | "inject", to="") as said if said.text.strip():
                yield said.as_typed
            case ToolStarted(arguments={"command": command}):
                yield f"!{command}"
