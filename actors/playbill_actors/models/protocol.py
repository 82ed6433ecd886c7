"""What a back end is. It makes one attempt at a call; retries are the agent's decision."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Hashable, Sequence
from typing import Literal

from playbill_actors.hooks.rounds import Round
from playbill_actors.tools.protocol import ToolContext
from playbill_events.agent import FaultCause, FaultKind, ModelReplied
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.messages import Message, ToolCall, ToolSpec
from playbill_events.repairs import Repair
from playbill_events.tools import PermissionDecided, ToolFinished


class ModelError(Exception):
    """A call failed. `rate-limit` and `transient` are retried; `overflow` leads to compaction."""

    status = 0
    """The HTTP status, if a server reported the error."""
    clues = ""
    """That server's words, with its codes."""
    repairs: tuple[Repair, ...] = ()

    def __init__(
        self,
        kind: FaultKind,
        message: str,
        retry_after: float | None = None,
        cause: FaultCause = "",
        seconds: float | None = None,
    ) -> None:
        super().__init__(message)
        self.kind, self.retry_after, self.cause = kind, retry_after, cause
        self.seconds = seconds
        """The time that was lost, if part of the call's was well spent."""


class EmptyReply(ModelError):
    """A reply had neither an answer nor a call, where one was due."""

    def __init__(self, message: str) -> None:
        super().__init__("transient", message, cause="recurring")


@frozen
class ModelRequest:
    """Between two calls of a turn `messages` mostly just grows, and keeps the same objects.

    So a back end can encode each message once.
    """

    model: str
    """The whole `BACKEND/NAME`."""
    system: str
    tools: tuple[ToolSpec, ...]
    messages: Sequence[Message]
    purpose: Literal["turn", "compact"] = "turn"
    replies: int = 0
    """How many replies this agent has had, for turns."""
    schema: Json = None
    conversation: str | None = None
    """The vendor's own conversation to continue; it has seen the first `seen` messages."""
    seen: int = 0
    repairs: tuple[Repair, ...] = ()
    """Those that this model needs. The back end makes them, and then those of `trial`."""
    trial: tuple[Repair, ...] = ()
    effort: str = ""


@frozen
class CallContext:
    """What the agent lends a back end for one call."""

    tools: ToolContext
    stream: Callable[[str, str], None]
    """Takes each piece of text and of thinking as it arrives. It coalesces and redacts them."""
    permit: Callable[[ToolCall], Awaitable[PermissionDecided]]
    """For a delegating back end: judge a call, put in terms of our tools, and log the decision."""
    forget: Callable[[], None] = lambda: None
    """Drop streamed pieces that are not logged yet. Call it before logging a partial reply."""
    finish: Callable[[ToolFinished], Awaitable[None]] | None = None
    """For a delegating back end: log the end of a call, together with what it changed."""
    spent: Callable[[], str] = lambda: ""
    """Why a delegated turn must stop for its budget, if it must. Raise it as `interrupted`."""
    caller: Hashable = None
    """Tells this agent from the others that call the same model in this process."""
    insists: bool = False
    """Whether to send the call even while those others back off."""
    has_fallback: bool = False
    failed: int = 0
    """For a worker's run, which stops while it waits: how often this model has failed the call."""
    needs_effort: bool = True
    """Whether a model that lacks the request's effort fails the call, or goes on without it."""
    run_hooks: Callable[[str], Awaitable[Round | None]] | None = None
    """For a delegating back end: run the hooks that are due, and the guards of this call id."""

    def lacks_effort(self, request: ModelRequest, why: str) -> None:
        """Raises ModelError, unless the call may go on at the model's default effort."""
        said = f"{request.model} does not take the effort {request.effort}. {why}"
        if self.needs_effort:
            fix = "Choose another level, or `default`"
            where = "where the step or the subagent sets it"
            where = where if self.tools.spec.effort else "with --effort or /effort"
            raise ModelError("permanent", f"{said} {fix}, {where}.")
        self.tools.run_context.warn_once(f"{said} It goes on at its default.")


class Backend(ABC):
    """One instance serves one agent."""

    delegated = False
    """Whether the back end runs tools itself, so that one call is a whole turn.

    It then logs, through `context.tools.log`, a `ModelLinked`, a `ModelReplied(stop="partial")`
    for each message but the last, and a `ToolStarted` and a `ToolFinished` for each of its calls.
    """

    @property
    def native_tools(self) -> tuple[str, ...]:
        """The built-in tools that only some models are trained on, and this one is."""
        return ()

    @abstractmethod
    def context_window(self) -> int: ...

    @abstractmethod
    async def call(self, request: ModelRequest, context: CallContext) -> ModelReplied:
        """Return a whole reply with its priced usage, or raise ModelError.

        The agent sets `origin`, and replaces call ids that are empty or used before.
        """
