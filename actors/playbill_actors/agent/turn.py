"""How far an agent's turn has got, and each of its tool calls. `state.py` folds both."""

from attrs import Factory

from playbill_actors.agent.ladder import Ladder, Relapses
from playbill_actors.agent.outages import Outage
from playbill_events.agent import (
    ModelFailed,
    ModelReplied,
    PromptExpanded,
    Stop,
    TurnFinished,
)
from playbill_events.classes import define
from playbill_events.messages import ToolCall, ToolResult, UserMessage
from playbill_events.requests import RequestOpened, Settlement
from playbill_events.settings import Binding, Rules
from playbill_events.tools import (
    PermissionDecided,
    ToolInspected,
)


@define
class CallState:
    """How far one tool call has got: inspected, asked about, permitted, started, finished."""

    call: ToolCall
    inspected: ToolInspected | None = None
    request: RequestOpened | None = None
    settlement: Settlement | None = None
    settled_in: int = 0
    """The epoch of the settlement. A secret answer is known only to the writer of that epoch."""
    permission: PermissionDecided | None = None
    started: bool = False
    imported: bool = False
    printed: str = ""
    result: ToolResult | None = None


@define
class Turn:
    """From a prompt to the reply that ends the work on it."""

    cancelled: bool = False
    abort: str | None = None
    stop: Stop = "end"
    refusal: str = ""
    fault: ModelFailed | None = None
    attempts: int = 0
    """Calls made for the reply that is owed."""
    faults: int = 0
    outage: Outage = Factory(Outage)
    overflows: int = 0
    nudges: int = 0
    must_nudge: bool = False
    gave_up_before: bool = False
    must_compact: bool = False
    summary: ModelReplied | None = None
    bad_summaries: int = 0
    compactions: int = 0
    """Since the model last answered the conversation."""
    ladder: Ladder = Factory(Ladder)
    relapses: Relapses = Factory(Relapses)
    unexpanded: UserMessage | None = None
    """A person's message that may call a command, until the model has seen it."""
    expanding: tuple[PromptExpanded, UserMessage] | None = None
    """The command whose calls are being made, and the message that called it."""
    granted: Rules = Rules()
    """By the turn's command, as is the `binding`."""
    binding: Binding | None = None
    must_clear: bool = False
    ending: TurnFinished | None = None
    """Of a turn that has nothing for the model."""
    blocked: str = ""
    """Why the message that began it was taken back."""
