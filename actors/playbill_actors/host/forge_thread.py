"""The host's side of a run's forge: it posts the requests that nobody here can answer, and hears
the replies.
"""

from contextlib import suppress

import trio

from playbill_actors.forge.actions import forge_of, perform_logged, settle
from playbill_actors.forge.asking import awaited, find_replies
from playbill_actors.forge.errand import Sender
from playbill_actors.forge.pull_folders import bring_back
from playbill_actors.host.broker import Broker
from playbill_actors.protocol.port import Refused
from playbill_events.base import HOST
from playbill_events.errors import Fenced, PlaybillError, StoreError
from playbill_events.forge import ForgeCalled
from playbill_events.run import RunNoted

LOOK_SECONDS = 20.0
"""For a run that waits and keeps its process."""
PATIENCE = 90.0
"""The longest that a run which is stopping waits for the forge."""


async def post_requests(sender: Sender, requests: list[str]) -> str:
    """Post those that are not posted yet. Returns why one could not be."""
    state = sender.run.forge
    for request in requests:
        if request in sender.run.pending and request not in state.asked:
            called = ForgeCalled("ask", {"number": state.thread, "request": request})
            if error := (await perform_logged(sender, called, patience=PATIENCE / 3)).error:
                return f"{request} is not posted in #{state.thread}. {error}"
    return ""


class ForgeThread:
    """Nothing that goes wrong here ends the run: it is a warning, given once."""

    def __init__(self, sender: Sender, broker: Broker) -> None:
        self._sender, self._broker = sender, broker
        self._warned: set[str] = set()

    async def catch_up(self) -> None:
        """On a resume. A request that was being posted at a crash may have its reply by now."""
        if unsettled := self._sender.run.forge.unsettled:
            await self.post([unsettled.arguments["request"]] if unsettled.action == "ask" else [])
        await self.hear()
        try:
            await trio.to_thread.run_sync(bring_back, self._sender)
        except (PlaybillError, OSError) as error:
            self._warn(str(error))

    async def attend(self) -> None:
        while True:
            await trio.sleep(LOOK_SECONDS)
            await self.post([request.id for request in self._broker.parked])
            await self.hear()

    async def post(self, requests: list[str]) -> None:
        settle(self._sender.journal)
        if self._sender.run.forge.thread:
            with trio.move_on_after(PATIENCE):
                self._warn(await post_requests(self._sender, requests))

    async def hear(self) -> None:
        if not awaited(run := self._sender.run):
            return
        try:
            async with forge_of(self._sender, self._warn, PATIENCE) as forge:
                replies = await find_replies(forge, run)
        except (StoreError, Fenced):
            raise
        except PlaybillError as error:
            self._warn(f"The replies in #{run.forge.thread} are not read. {error}")
            return
        for reply in replies:
            with suppress(Refused):
                self._broker.log(reply, reply.by)

    def _warn(self, text: str) -> None:
        if text and text not in self._warned:
            self._warned.add(text)
            self._sender.journal.append(HOST, RunNoted(text, "warning"))
