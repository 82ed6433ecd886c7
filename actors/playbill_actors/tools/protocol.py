"""What a tool is, and what it may use."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import ClassVar, Generic, Protocol

from attrs import Factory

from playbill_actors.config.tool_description import A, ToolDescription
from playbill_actors.runtime.context import RunContext
from playbill_actors.tools.services import ToolServices
from playbill_actors.tools.subagents import SubagentKind
from playbill_actors.triggers.background import Job
from playbill_events.base import Blob, Event
from playbill_events.classes import frozen
from playbill_events.messages import Image, ToolCall, ToolSpec
from playbill_events.requests import Question, RequestClosed, RequestOpened, Settlement
from playbill_events.settings import AgentSpec, Rules
from playbill_events.tools import FileSeen, Found, ToolInspected, ToolPrinted, ToolStatus
from playbill_events.triggers import JobEnded


class ToolError(Exception):
    """A call failed in a way that the model can act on. The message is all that it sees."""


@frozen
class ToolOutcome:
    """What a tool's call came to. It is logged as `ToolFinished`."""

    output: str
    status: ToolStatus = "ok"
    images: tuple[Image, ...] = ()
    exit_code: int | None = None
    full: Blob | None = None
    events: tuple[Event, ...] = ()
    """Further facts, which commit together with the result."""
    seen: FileSeen | None = None
    found: Found | None = None


class Subagents(Protocol):
    """How a tool has another agent work. `agent.entry.Agents` does it."""

    async def delegate(
        self,
        parent: "ToolContext",
        call_id: str,
        prompt: str,
        kind: Callable[[], SubagentKind],
        offered: list[str],
        *,
        background: bool,
    ) -> ToolOutcome | None:
        """The child's report, or None if it is left in the background. Raises ToolError.

        `kind` is asked only for a new child: a resumed one may have lost its definition.
        """


@frozen
class ToolContext:
    """What the tools of one agent may use."""

    run_context: RunContext
    services: ToolServices
    subagents: Subagents
    agent: str
    """The path of the agent that calls."""
    spec: AgentSpec
    answered: dict[tuple[str, tuple[Question, ...]], Settlement] = Factory(dict)
    """Answers that interrupted calls had been given, by call id and questions."""
    seen: Mapping[str, FileSeen] = Factory(dict)
    """The files that the agent has read or written, by path, as the log has them."""
    room: int = 1_000_000
    """Characters that one result may take of this model's context."""
    by_vendor_cli: bool = False
    """Whether a vendor CLI will make the calls itself, in a shell whose state is unknown."""
    granted: Callable[[], Rules] = Rules
    """What the typed command of the turn under way allows."""

    @property
    def directory(self) -> Path:
        """The agent's own workspace: where paths start and commands run."""
        return self.run_context.folder(self.spec.dir)

    @property
    def environ(self) -> Mapping[str, str]:
        reveal = self.run_context.secrets.reveal
        return {**self.run_context.environ, **{k: reveal(v) for k, v in self.spec.env.items()}}

    @property
    def sandboxed(self) -> bool:
        return self.spec.sandbox or self.run_context.run.settings.sandbox

    @property
    def rules(self) -> Rules:
        """Those by which a call is judged now."""
        return self.standing_rules + self.granted()

    @property
    def standing_rules(self) -> Rules:
        """Those that outlast the turn."""
        return self.run_context.run.settings.rules + self.spec.rules

    def log(self, *events: Event) -> None:
        self.run_context.journal.append(self.agent, *events)

    def print(self, call: ToolCall, text: str) -> None:
        """Log output of a running call. The caller coalesces and caps it."""
        self.log(ToolPrinted(call.id, text))

    def closing(self, job: Job, outcome: ToolOutcome) -> list[Event]:
        """The events that end a background job and report it."""
        ended = JobEnded(job.started.call_id, outcome.status, outcome.exit_code, outcome.full)
        return self.services.triggers.closing(job, ended, outcome.output)

    async def ask(self, call: ToolCall, questions: tuple[Question, ...]) -> Settlement | None:
        """After a resume, the same questions keep their request, and its answer if it has one."""
        if earlier := self.answered.pop((call.id, questions), None):
            return earlier
        request = self._open_request(call)
        if request is None or request.questions != questions:
            self.withdraw(call)
            request_id = self.run_context.run.next_request_id
            self.log(request := RequestOpened(request_id, "question", questions, call_id=call.id))
        return await self.run_context.settlement(request.id)

    def withdraw(self, call: ToolCall) -> None:
        """Close the call's open request, if it has one."""
        if request := self._open_request(call):
            self.log(RequestClosed(request.id, "withdrawn"))

    def _open_request(self, call: ToolCall) -> RequestOpened | None:
        pending = self.run_context.run.pending.values()
        mine = (held.request for held in pending if held.actor == self.agent)
        return next((request for request in mine if request.call_id == call.id), None)


class Tool(ABC):
    """Any method may raise ToolError or OSError, which becomes an error result.

    `run` and `recover` are cancelled when the turn is, and must leave no process behind.
    """

    spec: ToolSpec
    repeatable: ClassVar[bool] = False
    """Whether a call that a crash interrupted may simply be made again."""

    @abstractmethod
    async def inspect(self, call: ToolCall, context: ToolContext) -> ToolInspected:
        """Check the arguments and say what the call would touch. Changes nothing."""

    @abstractmethod
    async def run(
        self, call: ToolCall, inspected: ToolInspected, context: ToolContext
    ) -> ToolOutcome:
        """Do a permitted call whose start is durable."""

    async def recover(
        self, call: ToolCall, inspected: ToolInspected, printed: str, context: ToolContext
    ) -> ToolOutcome:
        """Settle a call that began in a process that died. Its orphans have been ended."""
        if self.repeatable:
            return await self.run(call, inspected, context)
        return outcome_unknown(printed)


class BuiltInTool(Tool, Generic[A]):
    """The code of a tool that `BUILT_IN_TOOLS` describes. `A` is the class of its arguments."""

    def __init__(self, description: ToolDescription[A], offered: list[str]) -> None:
        """`offered` names all the tools of the same agent."""
        self._description, self.spec, self.offered = description, description.spec, offered

    def is_offered(self, context: ToolContext) -> bool:
        return True

    async def inspect(self, call: ToolCall, context: ToolContext) -> ToolInspected:
        """Unless a tool says otherwise, it touches nothing and runs alone."""
        self.read(call)
        return ToolInspected(call.id, "alone")

    def read(self, call: ToolCall) -> A:
        try:
            return self._description.read(call.arguments)
        except ValueError as misfit:
            raise ToolError(str(misfit)) from None


def outcome_unknown(printed: str = "") -> ToolOutcome:
    text = (
        "Interrupted: outcome unknown. The run stopped while this call was in progress, and it "
        "was not run again. It may have had all, some or none of its effect, so check before you "
        "repeat it."
    )
    return ToolOutcome(f"{text}\nOutput so far:\n{printed}" if printed else text, "unknown")
