"""What an agent does next. It reads no clock, file, network or random source.

An agent works in turns. A turn calls the model, settles the tool calls in the reply, and does
so again until a reply has none. Between turns the agent takes queued input, waits, or finishes.

Every text here reaches the model or the log, so changing one changes behaviour: see `Change`.
"""

from playbill_actors.agent import batch_cost, compaction, patience
from playbill_actors.agent.budgets import budget_request, spent_budget
from playbill_actors.agent.calls import decide_calls
from playbill_actors.agent.conversation import Conversation, chained
from playbill_actors.agent.state import AgentState
from playbill_actors.agent.turn import Turn
from playbill_actors.policy.refusals import backend_refusal
from playbill_actors.runtime.actor import Lookup
from playbill_events.agent import (
    AgentFinished,
    AgentSignalled,
    AgentTold,
    ContextCleared,
    ContextCompacted,
    ContextTrimmed,
    InputTaken,
    ModelCalled,
    ModelSwitched,
    ModelWaiting,
    TurnFinished,
)
from playbill_events.base import Event
from playbill_events.behaviour import Change
from playbill_events.classes import frozen
from playbill_events.hooks import HookStarted
from playbill_events.program import CommandStarted
from playbill_events.repairs import RequestRepaired
from playbill_events.requests import RequestClosed, RequestOpened
from playbill_events.tools import PermissionDecided, ToolRefused, ToolStarted
from playbill_projections.answering import BATCH_COST

MAX_OVERFLOWS = 4
MAX_NUDGES = 3
OLD_MAX_FAULTS = 6
OLD_MAX_DELAY = 600.0

_DECISIONS = frozenset(
    {AgentFinished, AgentSignalled, AgentTold, ContextCompacted, InputTaken, ModelCalled}
    | {CommandStarted, HookStarted}
    | {TurnFinished, PermissionDecided, ToolRefused, ToolStarted, ModelWaiting, ModelSwitched}
    | {RequestRepaired, ContextTrimmed, ContextCleared}
)
_INTERRUPTED = (
    "The last attempt was interrupted: outcome unknown. What it was doing may have had all, some "
    "or none of its effect, so check before you repeat anything. Then go on with the task."
)
_RELAPSED = (
    "The server refuses the conversation each time that the model makes its last call, and the "
    "model makes it again after each summary. Resume with a message that steers it away from that "
    "call, or with another --model."
)
_RESUMED = "The run was resumed. Go on with the task."
_TRY_AGAIN = (
    "The run was resumed after you gave up. What stopped you may have been mended since, and any "
    "output above may be out of date, so check again."
)
_CANCELLED = (
    "The user interrupted your last turn. Go on with that work only if the next message calls "
    "for it."
)


@frozen
class Brief(Lookup):
    """Gather the system prompt and the tools."""


@frozen
class CheckAnswer(Lookup):
    """Hold the last reply against the schema."""


def decides(agent: AgentState, event: Event) -> bool:
    """Whether an event at this agent's path must have come from `decide`."""
    if agent.calling:
        return isinstance(event, ModelCalled)
    if isinstance(event, RequestOpened):
        return event.kind != "question"
    if isinstance(event, RequestClosed):
        return event == _unstuck(agent)
    return type(event) in _DECISIONS


def decide(agent: AgentState, *, expecting: bool = False) -> Event | Lookup | None:
    """`expecting` says that a timer or background work has yet to report to this agent."""
    if agent.finished or agent.calling or agent.checking.running or agent.hooks.running:
        return None
    if agent.repairs.untold:
        return RequestRepaired(agent.repairs.untold, kept=True)
    if agent.signals:
        return agent.signals[0]
    if hook := agent.hooks.next_due():
        return hook
    if agent.calls:
        return decide_calls(agent)
    if agent.turn and (agent.turn.must_clear or agent.turn.ending):
        return agent.turn.ending or ContextCleared()
    if agent.turn:
        intent = _in_turn(agent, agent.turn)
        ends_well = isinstance(intent, TurnFinished) and intent == TurnFinished("success")
        return _checked(agent, expecting) if ends_well else intent
    return _between_turns(agent, expecting)


def _in_turn(agent: AgentState, turn: Turn) -> Event | Lookup | None:
    if turn.cancelled:
        return TurnFinished("cancelled")
    if turn.abort is not None:
        return TurnFinished("aborted", turn.abort)
    if agent.hooks.stopped:
        return TurnFinished("failed", agent.hooks.stopped)
    if agent.budget_request or agent.checking.request:
        return None
    if agent.repetition.request:
        return _unstuck(agent)
    if turn.summary is not None:
        return compaction.after_summary(agent, turn.summary)
    if agent.waiting:
        return patience.while_waiting(agent, turn.outage)
    if step := _after_failure(agent, turn):
        return step
    if error := _hopeless(agent, turn):
        return TurnFinished("failed", error)
    taken = _next_input(agent, ("inject", "compact"))
    # Only somebody's words can stand in for a blocked message, and not the images that it had.
    if turn.blocked and not (taken and any(each.source for each in agent.run.inputs.values())):
        return TurnFinished("failed", turn.blocked)
    if taken:
        return taken
    due = agent.owes_reply or turn.must_compact
    if due and (step := patience.before_call(agent, turn.outage)):
        return step
    if turn.must_nudge:
        return AgentTold(_TRY_AGAIN if turn.gave_up_before else _RESUMED, "resumed")
    if agent.briefed_for != agent.circumstances:
        return Brief()
    if agent.owes_reply or compaction.is_due(agent):
        return _call_model(agent, turn)
    return _conclude(agent, turn)


def _after_failure(agent: AgentState, turn: Turn) -> Event | None:
    if (fault := turn.fault) is None:
        return None
    if agent.run.has(Change.OUTAGES_ARE_OUTLASTED):
        ladder = turn.ladder
        if not fault.repairs or ladder.model != agent.binding.model:
            return patience.after_failure(agent, turn.outage)
        if fault.kind == "permanent" and turn.relapses.hopeless:
            return TurnFinished("failed", f"{_RELAPSED} {fault.message}")
        return ladder.next_repair(fault) or ladder.excused(
            patience.after_failure(agent, turn.outage)
        )
    if fault.kind in ("auth", "permanent") or (fault.retry_after or 0) > OLD_MAX_DELAY:
        return TurnFinished("failed", fault.message)
    if turn.faults >= OLD_MAX_FAULTS:
        many = f"The model failed {turn.faults} times in a row."
        return TurnFinished("failed", f"{many} {fault.message}")
    return None


def _hopeless(agent: AgentState, turn: Turn) -> str:
    fault = turn.fault
    if fault is None:
        return ""
    if fault.kind == "overflow" and (
        turn.overflows >= MAX_OVERFLOWS or not compaction.is_due(agent)
    ):
        return (
            "The conversation is too long for the model, and compaction cannot shorten it. Use a "
            f"model with a larger context window, or a shorter message. {fault.message}"
        )
    return ""


def _call_model(agent: AgentState, turn: Turn) -> Event | Lookup:
    assert agent.brief
    fault, model = turn.fault, agent.binding.model or ""
    if refusal := backend_refusal(agent.run.settings.policies, model):
        return TurnFinished("failed", refusal)
    if fault and fault.kind == "interrupted" and agent.brief.delegated:
        return AgentTold(_INTERRUPTED, "interrupted")
    if agent.owes_reply and agent.notes_seen < len(agent.run.notes):
        return AgentTold(agent.run.notes[agent.notes_seen].text, "note")
    if agent.owes_reply and (step := agent.repetition.decide(agent.run)):
        return step
    if agent.owes_reply and (told := agent.checking.feedback(agent.spec)):
        return told
    if agent.owes_reply and agent.guidance.untold:
        return agent.guidance.untold[0]
    if agent.owes_reply and (told := agent.hooks.told()):
        return told
    if not turn.attempts and (spent := spent_budget(agent)):
        return budget_request(agent.run, *spent)
    if batch_cost.is_capped(agent.run):
        if agent.batch is None:
            return batch_cost.CountBatch()
        if reason := batch_cost.over_cap(agent.batch):
            return budget_request(agent.run, reason, BATCH_COST)
    if not fault and (trimmed := compaction.trim_first(agent)):
        return trimmed
    delay = 0.0
    if agent.run.has(Change.OUTAGES_ARE_OUTLASTED):
        delay = patience.pause(agent, turn.outage) if fault else 0.0
    elif fault and fault.kind in ("rate-limit", "transient"):
        delay = 2.0 ** (turn.faults - 2) if fault.retry_after is None else fault.retry_after
    if compaction.is_due(agent):
        if hook := agent.hooks.before_compacting():
            return hook
        shown = Conversation.of([compaction.summary_request(agent)])
        digest = chained(shown.digest, (model, compaction.SYSTEM))
        return ModelCalled(model, digest, 1, "compact", turn.attempts + 1, delay)
    digest = chained(agent.conversation.digest, (model, agent.brief_digest))
    if repairs := agent.repairs.standing.get(model, ()) + agent.trial:
        digest = chained(digest, [(repair.kind, repair.tools) for repair in repairs])
    length = len(agent.conversation.messages)
    return ModelCalled(model, digest, length, "turn", turn.attempts + 1, delay, agent.effort)


def _conclude(agent: AgentState, turn: Turn) -> Event | Lookup:
    """The model has had the last word."""
    tries_left = turn.nudges < MAX_NUDGES
    if turn.stop == "refusal":
        said = "The model refused.", turn.refusal, agent.text
        return TurnFinished("failed", " ".join(filter(None, said)).strip())
    if turn.stop == "length":
        if tries_left:
            return AgentTold("Your reply was cut at the output limit. Go on, briefly.", "length")
        return TurnFinished("failed", "The model's replies keep hitting its output limit.")
    if agent.spec.schema is None:
        return TurnFinished("success")
    if agent.checked is None:
        return CheckAnswer()
    if not (problem := agent.checked.problem):
        return TurnFinished("success")
    if tries_left:
        text = (
            f"Your answer does not fit the schema: {problem}\nReply with the corrected JSON alone."
        )
        return AgentTold(text, "repair")
    return TurnFinished("failed", f"The answer does not fit the schema: {problem}")


def _checked(agent: AgentState, expecting: bool) -> Event:
    """The turn would end well. A task that waits for background work is checked after that."""
    if step := agent.hooks.before_ending():
        return step
    talks_on = agent.spec.converse and agent.run.settings.listening
    if not agent.replies or (expecting and not talks_on):
        return TurnFinished("success")
    return agent.checking.conclude(agent.spec)


def _unstuck(agent: AgentState) -> RequestClosed | None:
    """A message for an agent that is stuck gives it something new to go on."""
    if (request := agent.repetition.request) and _next_input(agent, ("inject",)):
        return RequestClosed(request, "withdrawn")
    return None


def _between_turns(agent: AgentState, expecting: bool) -> Event | Lookup | None:
    last = agent.last_turn or TurnFinished("success")
    settings, spec = agent.run.settings, agent.spec
    steered = last.status == "cancelled" and not (spec.parent or spec.contest)
    if last.status == "success" or steered or spec.converse:
        if taken := _next_input(agent, ("submit", "inject", "compact", "clear")):
            return _meanwhile(agent, last) or taken
        if settings.listening and (spec.converse or (steered and settings.attended)):
            return None
        if expecting and last.status == "success":
            return None
    if last.status == "cancelled" and not spec.converse:
        return AgentFinished("aborted", agent.text, error="The turn was cancelled.")
    if last.status in ("failed", "aborted"):
        return AgentFinished(last.status, agent.text, error=last.error)
    if last.status == "success" and agent.replies and agent.checking.is_owed(spec):
        return agent.checking.start(spec)
    return AgentFinished("success", agent.text, agent.checked.data if agent.checked else None)


def _meanwhile(agent: AgentState, last: TurnFinished) -> AgentTold | None:
    """What the next message may refer to, and so must come before it."""
    if not agent.run.has(Change.NOTES_BEFORE_INPUT):
        return None
    if last.status == "cancelled" and agent.owes_reply:
        return AgentTold(_CANCELLED, "interrupted")
    if agent.notes_seen < len(agent.run.notes):
        return AgentTold(agent.run.notes[agent.notes_seen].text, "note")
    return None


def _next_input(agent: AgentState, modes: tuple[str, ...]) -> InputTaken | Brief | None:
    listens = not (agent.spec.parent or agent.spec.contest)
    for entry in agent.run.inputs.values():
        if entry.mode in modes and (entry.to == agent.path if entry.to else listens):
            # A conversation may be taken up days later, with other project notes and skills.
            stale = agent.brief_is_old and agent.run.has(Change.BRIEF_AGAIN_BEFORE_INPUT)
            return Brief() if stale else InputTaken(entry.id)
    return None
