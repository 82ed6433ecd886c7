"""Pairs each request with its answer. Silence never counts as approval."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from typing import Literal, TypeAlias

import trio

from playbill_actors.host import replies
from playbill_actors.host.meaning import event_for
from playbill_actors.protocol.frames import Inject, Reply, Submit
from playbill_actors.protocol.port import Refused
from playbill_actors.runs.names import new_id
from playbill_actors.runtime.journal import Journal
from playbill_actors.runtime.mailboxes import Asked
from playbill_actors.secrets.known import Secrets
from playbill_events.base import HOST, Json
from playbill_events.classes import define
from playbill_events.requests import (
    ANSWERS_FILE,
    RequestAnswered,
    RequestClosed,
    RequestKind,
    RequestOpened,
    Settlement,
)
from playbill_events.run import RunNoted
from playbill_projections.run_state import RunState

Answerer: TypeAlias = Callable[[RequestOpened], Callable[[], Awaitable[Reply | None]] | None]
"""The caller's own code: how it would answer a request, or None if it takes no such requests."""


def waits_for(run: RunState, kind: RequestKind) -> bool:
    """Whether an agent's request of this kind stays open when nobody is there to answer it."""
    if run.settings.when_asked:
        return run.settings.when_asked == "wait"
    if run.queued is None or run.imported:
        return False
    return kind == "question" or run.queued.detached


@define
class _Waiting:
    """An open request: where its answer goes, and how far the search for one has got."""

    reply: trio.MemorySendChannel[Settlement]
    state: Literal["new", "offered", "parked"] = "new"
    asking: trio.CancelScope | None = None


class Broker:
    """Finds someone to answer each open request, and hands the answer to the actor that asked."""

    def __init__(
        self,
        journal: Journal,
        secrets: Secrets,
        answers: Mapping[str, Json],
        answerer: Answerer | None,
    ) -> None:
        self._journal, self._secrets = journal, secrets
        self._answers, self._answerer = answers, answerer
        self._waiting: dict[str, _Waiting] = {}
        self._early: dict[str, Settlement] = {}
        """Answers that came before their actor had begun to wait."""
        self.present = False
        """Whether a frontend is there to answer."""
        self.suspended = False
        """Whether a signal has sent the frontends away, so that their absence refuses nothing."""

    @property
    def offered(self) -> list[RequestOpened]:
        """The requests that wait for the live frontend."""
        return self._in_state("offered")

    @property
    def parked(self) -> list[RequestOpened]:
        """The requests that nobody here can answer."""
        return self._in_state("parked")

    @property
    def busy(self) -> bool:
        """Whether some open request may yet be answered."""
        return len(self._journal.run.pending) > len(self.parked)

    def refuses(self, kind: RequestKind) -> bool:
        """Whether an agent's request of this kind would reach nobody, now or later."""
        caller = self._answerer and self._answerer(RequestOpened("", kind, ()))
        return not (self.present or self.suspended or caller or waits_for(self._journal.run, kind))

    def _in_state(self, state: str) -> list[RequestOpened]:
        pending = self._journal.run.pending
        return [
            held.request
            for request_id, held in pending.items()
            if request_id in self._waiting and self._waiting[request_id].state == state
        ]

    def ask(self, asked: Asked, nursery: trio.Nursery) -> None:
        """Try the scripted answers, then the caller's code, then a frontend."""
        pending = self._journal.run.pending.get(asked.request_id)
        if pending is None:
            with asked.reply:
                if early := self._early.pop(asked.request_id, None):
                    asked.reply.send_nowait(early)
            return
        request = pending.request
        waiting = self._waiting[request.id] = _Waiting(asked.reply)
        if request.kind == "budget":
            waiting.state = "parked"
        elif self._try(replies.scripted(request, self._answers), ANSWERS_FILE):
            return
        elif self._answerer and (answer := self._answerer(request)):
            waiting.asking = trio.CancelScope()
            nursery.start_soon(self._consult, request, answer, waiting.asking)
        else:
            self._offer(request)

    async def _consult(
        self,
        request: RequestOpened,
        answer: Callable[[], Awaitable[Reply | None]],
        scope: trio.CancelScope,
    ) -> None:
        with scope:
            try:
                reply = await answer()
            except Exception as error:
                reply = None
                self._warn(f"The caller's answerer raised {type(error).__name__}: {error}")
            if request.id in self._waiting and not self._try(reply, "caller"):
                self._offer(request, refused=True)

    def _try(self, reply: Reply | None, by: str) -> bool:
        if reply is None:
            return False
        try:
            self.log(reply, by)
        except Refused as refusal:
            self._warn(f"Ignored an answer from the {by}: {refusal}")
            return False
        return True

    def _warn(self, text: str) -> None:
        self._journal.append(HOST, RunNoted(text, "warning"))

    def _offer(self, request: RequestOpened, *, refused: bool = False) -> None:
        if self.present:
            self._waiting[request.id].state = "offered"
            self._journal.announce()
        else:
            # A gate that was put to someone, who failed to answer, must not pass as skipped.
            self._give_up(
                request, "cancelled" if refused and request.kind == "gate" else "unanswered"
            )

    def _give_up(self, request: RequestOpened, reason: Literal["unanswered", "cancelled"]) -> None:
        by_agent = bool(request.call_id) or request.kind == "permission"
        waits = by_agent and waits_for(self._journal.run, request.kind)
        if request.parks or waits or self.suspended:
            self._waiting[request.id].state = "parked"
        else:
            self._settle(RequestClosed(request.id, reason))

    def log(self, command: Submit | Inject | Reply, source: str) -> None:
        """Log a message, or an answer, which goes to whoever waits for it. Raises Refused."""
        actor, event = event_for(command, source, self._journal.run, self._secrets, new_id())
        self._journal.append(actor, event)
        if isinstance(event, RequestAnswered):
            if event.id not in self._waiting:
                self._early[event.id] = event
            self._release(event.id, event)

    def park_offered(self) -> None:
        """The last frontend is given up by a timeout, which answers nothing."""
        for request in self.offered:
            self._waiting[request.id].state = "parked"

    def deserted(self) -> None:
        """The last frontend has left."""
        self.present = False
        for request in self.offered:
            self._give_up(request, "cancelled")

    def withdraw(self, keep: Collection[str]) -> None:
        """The run is stopping: what is not kept open is asked again after a resume."""
        for held in list(self._journal.run.pending.values()):
            if held.request.id not in keep:
                self._settle(RequestClosed(held.request.id, "withdrawn"))

    def tidy(self) -> None:
        """Stop seeking answers to requests that their own actor has closed."""
        for request_id in self._waiting.keys() - self._journal.run.pending.keys():
            self._release(request_id, None)

    def _settle(self, event: Settlement) -> None:
        self._journal.append(self._journal.run.pending[event.id].actor, event)
        self._release(event.id, event)

    def _release(self, request_id: str, event: Settlement | None) -> None:
        if waiting := self._waiting.pop(request_id, None):
            if waiting.asking:
                waiting.asking.cancel()
            with waiting.reply:
                if event:
                    waiting.reply.send_nowait(event)
