"""The fleet at a glance: its queue, workers, spend and batches. Hidden where there is none."""

import asyncio
from contextlib import suppress

from textual import work
from textual.content import Content
from textual.widgets import Static

from playbill_events.errors import PlaybillError
from playbill_events.store.base import Store
from playbill_hosts.fleet.status import glance
from playbill_projections.text import one_line


class FleetPanel(Static):
    """The fleet's headlines, on the screen that lists runs."""

    def __init__(self, store: Store) -> None:
        super().__init__(classes="hidden")
        self._store = store

    def on_mount(self) -> None:
        self._watch_fleet()

    @work
    async def _watch_fleet(self) -> None:
        shown = None
        while True:
            with suppress(PlaybillError):
                if (facts := await asyncio.to_thread(glance, self._store)) != shown:
                    shown = facts
                    self.set_class(not facts, "hidden")
                    self.update(Content("\n").join(_line(*fact) for fact in facts))
            await asyncio.sleep(2)


def _line(label: str, value: str) -> Content:
    return Content.assemble((f"{one_line(label, 24):<10} ", "$text-muted"), one_line(value, 200))
