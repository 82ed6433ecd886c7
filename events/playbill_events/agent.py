"""The life of an agent: prompts, model calls and turns."""

from typing import Literal, TypeAlias

from playbill_events.base import Event, Json, stored_as
from playbill_events.classes import frozen
from playbill_events.messages import AssistantMessage, Image, ToolCall, ToolSpec, Usage
from playbill_events.repairs import Repair
from playbill_events.settings import AgentSpec, Binding

FaultKind: TypeAlias = Literal[
    "auth", "rate-limit", "overflow", "transient", "permanent", "interrupted", "cancelled"
]
FaultCause: TypeAlias = Literal["", "credit", "unreached", "stalled", "recurring", "held"]
SwitchReason: TypeAlias = Literal["failing", "credit", "limit", "resting", "back"]
Ending: TypeAlias = Literal["success", "failed", "aborted"]
Stop: TypeAlias = Literal["end", "length", "refusal", "partial"]


@stored_as("agent.prompted")
@frozen
class AgentPrompted(Event):
    """An agent was given work; one `AgentFinished` answers it.

    With no text it goes on where it was, or takes its work from the input queue.
    """

    text: str
    spec: AgentSpec = AgentSpec()
    images: tuple[Image, ...] = ()
    step: str = ""
    """The path of the step that prompts, if a program does."""
    check: str = ""
    """The command that the step holds this work to, if it can be known beforehand."""
    test_command: str = ""
    """The project's, if the program has one."""
    like: str = ""
    """For a new agent, another whose conversation so far it starts with."""


@stored_as("agent.briefed")
@frozen
class AgentBriefed(Event):
    """What goes with every model call from here on."""

    system: str
    tools: tuple[ToolSpec, ...]
    context_window: int
    delegated: bool = False
    """The back end runs its own tools, so a model call is a whole turn."""
    guides: tuple[str, ...] = ()
    """The paths of the guides and imports that `system` holds."""


@stored_as("agent.told")
@frozen
class AgentTold(Event):
    """Playbill itself said something to the model."""

    text: str
    why: Literal[
        "note", "guide", "repair", "length", "interrupted", "resumed", "loop", "check", "hook"
    ]


@stored_as("input.taken")
@frozen
class InputTaken(Event):
    """The queued input with this id joined the agent's conversation."""

    id: str


@stored_as("prompt.expanded")
@frozen
class PromptExpanded(Event):
    """The agent's latest message called a command, such as `/review 12`. This takes its place.

    The agent makes the `calls` before the model sees anything. The outputs of the first ones go
    between the `texts`, and the rest, which read files, go after them.
    """

    name: str
    file: str = ""
    texts: tuple[str, ...] = ()
    calls: tuple[ToolCall, ...] = ()
    allow: tuple[str, ...] = ()
    """Rules that hold until the turn ends, as does the `binding`."""
    binding: Binding | None = None
    error: str = ""
    """What is wrong with the command's file. The turn fails with it."""

    @property
    def outline(self) -> str:
        """The message, with a mark in place of each output."""
        return "[…]".join(self.texts)


@stored_as("model.called")
@frozen
class ModelCalled(Event):
    """The intent of a model call. `ModelReplied` or `ModelFailed` answers."""

    model: str
    digest: str
    """Covers the model, the brief and every message."""
    messages: int
    purpose: Literal["turn", "compact"] = "turn"
    attempt: int = 1
    delay: float = 0.0
    """Seconds to wait first, on a retry. A wait of over a second is a `ModelWaiting`."""
    effort: str = ""
    """The reasoning effort that is asked for, if any is."""


@stored_as("model.streamed")
@frozen
class ModelStreamed(Event):
    """More of a reply that is still arriving. The reply itself replaces these pieces."""

    text: str = ""
    thinking: str = ""


@stored_as("model.linked")
@frozen
class ModelLinked(Event):
    """A vendor CLI named the conversation that it keeps."""

    conversation: str


@stored_as("model.replied")
@frozen
class ModelReplied(Event):
    """With `stop="partial"`, one message of a delegated turn that goes on."""

    message: AssistantMessage
    usage: Usage = Usage()
    stop: Stop = "end"
    refusal: str = ""
    """Why the vendor refused, if it said."""


@stored_as("model.failed")
@frozen
class ModelFailed(Event):
    """A model call gave no whole reply. Its kind decides whether it is tried again."""

    kind: FaultKind
    message: str
    retry_after: float | None = None
    """The seconds that the vendor asked to be left alone."""
    cause: FaultCause = ""
    """What bears on waiting: `credit` is out, the address was `unreached`, the reply `stalled`,
    the fault is a `recurring` one that time does not cure, or the call was `held` back unsent
    because another to the same endpoint had just failed."""
    seconds: float = 0.0
    """How long the attempt took."""
    repairs: tuple[Repair, ...] = ()
    """What may cure the request, in the order to try. One that is listed twice gets two tries."""


@stored_as("model.waiting")
@frozen
class ModelWaiting(Event):
    """A failed call will be tried again at `until`, in this process or after a resume.

    The wait ends with `ModelWoke`, or with the agent's next call, switch or end of turn.
    """

    model: str
    seconds: float
    until: str
    kind: FaultKind = "transient"
    """Of the failure that led to it."""


@stored_as("model.woke")
@frozen
class ModelWoke(Event):
    """A wait ran out, or `by` cut it short with `early` seconds left."""

    by: str = ""
    early: float = 0.0


@stored_as("model.switched")
@frozen
class ModelSwitched(Event):
    """The agent goes on with `model`, which is its first choice or one of the run's fallbacks.

    `previous` kept `failing`, is out of `credit`, has hit a `limit`, or is `resting` after it
    failed another call. Or else the agent goes `back` to a model whose rest is over.
    """

    model: str
    previous: str
    why: SwitchReason
    until: str = ""
    """When `previous` is worth another try."""
    stated: bool = False
    """Whether its vendor named that time."""
    lost: bool = False
    """Whether the call in hand has given up on `previous`."""


@stored_as("context.compacted")
@frozen
class ContextCompacted(Event):
    """The model now sees `summary` and the last `kept` messages. The log keeps everything."""

    summary: str
    kept: int
    excerpt: bool = False
    """The model gave no usable summary, so a part of the transcript stands in for one."""


@stored_as("context.cleared")
@frozen
class ContextCleared(Event):
    """The model sees none of the conversation so far. The log keeps everything."""


@stored_as("context.trimmed")
@frozen
class ContextTrimmed(Event):
    """The model now sees `stub` in place of the results of these calls. The log keeps them."""

    calls: tuple[str, ...]
    stub: str
    tokens: int
    """About how many that frees."""


@stored_as("agent.signalled")
@frozen
class AgentSignalled(Event):
    """A marker line in a reply, such as `[STATUS] Reading the tests`."""

    kind: Literal["status", "task", "notice", "abort"]
    text: str


@stored_as("answer.checked")
@frozen
class AnswerChecked(Event):
    """The agent's last reply was held against its schema."""

    data: Json = None
    problem: str = ""


@stored_as("turn.cancelled")
@frozen
class TurnCancelled(Event):
    """Someone asked for the running turn to end."""

    by: str


@stored_as("turn.finished")
@frozen
class TurnFinished(Event):
    """The agent has done with one prompt or message."""

    status: Literal["success", "failed", "aborted", "cancelled"]
    error: str = ""


@stored_as("agent.finished")
@frozen
class AgentFinished(Event):
    """The agent's answer to its latest `AgentPrompted`."""

    status: Ending
    text: str = ""
    data: Json = None
    error: str = ""
    """Why it failed; when aborted by a marker, the marker's text."""


@stored_as("batch.counted")
@frozen
class BatchCounted(Event):
    """What the runs of a batch with a cap had spent, just before a model call of this one."""

    spent: float
    cap: float
