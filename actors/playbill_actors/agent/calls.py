"""Decides what happens to the tool calls of one reply."""

import shlex

from playbill_actors.agent.state import AgentState
from playbill_actors.agent.turn import CallState
from playbill_actors.permissions import parent_folders
from playbill_actors.permissions.judging import Verdict, judge
from playbill_actors.policy.refusals import call_refusal
from playbill_actors.runtime.actor import Lookup
from playbill_events.base import Event
from playbill_events.behaviour import Change
from playbill_events.classes import frozen
from playbill_events.messages import ToolCall
from playbill_events.requests import Question, RequestAnswered, RequestOpened
from playbill_events.settings import Rules
from playbill_events.tools import PermissionDecided, ToolRefused, ToolStarted
from playbill_projections.text import some_names

MAX_PARALLEL = 16


@frozen
class Inspect(Lookup):
    """Ask a call's tool what the call would touch."""

    call: ToolCall


def decide_calls(agent: AgentState) -> Event | Lookup | None:
    """Take calls in order. Reads and subagents run side by side; any other call runs alone."""
    assert agent.turn
    running = 0
    for state in agent.calls.values():
        call, inspected = state.call, state.inspected
        if state.result:
            continue
        shares = inspected is not None and inspected.mode in ("read", "agent")
        if state.started:
            running += 1
            if shares and running < MAX_PARALLEL:
                continue
            return None
        if agent.turn.cancelled:
            return ToolRefused(call.id, call.name, "cancelled", "The user cancelled the turn.")
        if agent.hooks.stopped:
            return ToolRefused(call.id, call.name, "cancelled", agent.hooks.stopped)
        if inspected is None:
            return Inspect(call)
        if inspected.error:
            return ToolRefused(call.id, call.name, "invalid", inspected.error)
        return _start(agent, state) if shares or not running else None
    return None


def _start(agent: AgentState, state: CallState) -> Event | None:
    call = state.call
    if state.request and not state.settlement:
        return None
    if hook := agent.hooks.next_guard(call.id):
        return hook
    if state.permission is None and (step := decide_permission(agent, state)):
        return step
    if state.permission and not state.permission.granted:
        return ToolRefused(call.id, call.name, "denied", state.permission.reason)
    return ToolStarted(call.id, call.name, call.arguments)


def decide_permission(
    agent: AgentState, state: CallState
) -> PermissionDecided | RequestOpened | None:
    """The decision on an inspected call, or the request that it needs; None if the call is free."""
    assert state.inspected
    call, accesses = state.call, state.inspected.accesses
    verdict = judge(call.name, accesses, agent.rules, agent.run.behaviour)
    if verdict.outcome == "ask" and _is_check_of_task(agent, call):
        verdict = Verdict("allow", "rule", "the --until command of a task", verdict.subject)
    verdict = _after_hooks(agent, state, verdict)
    if (folder := state.inspected.parent_folder) and verdict.outcome != "deny":
        verdict = Verdict(
            "ask", reason=parent_folders.objection(agent.run, folder), subject=verdict.subject
        )
    if refusal := call_refusal(agent.run.settings.policies, call.name, accesses):
        verdict = Verdict("deny", "policy", refusal, verdict.subject)

    def decided(granted: bool, by: str, reason: str) -> PermissionDecided:
        return PermissionDecided(call.id, granted, by, verdict.subject, reason)

    if verdict.outcome == "free":
        return None
    if verdict.outcome == "deny":
        return decided(False, verdict.by, f"Permission denied: {verdict.reason}.")
    if isinstance(answer := state.settlement, RequestAnswered):
        if answer.approved:
            return decided(True, answer.by, answer.reason)
        return decided(False, answer.by, f"The user denied permission. {answer.reason}".strip())
    if verdict.outcome == "allow":
        return decided(True, verdict.by, verdict.reason)
    doubt = f" ({verdict.reason})" if verdict.reason else ""
    if answer is not None and folder:
        way_out = "Only a person can allow that. Use paths in your own working directory."
        return decided(False, "nobody", f"Permission denied: nobody answered{doubt}. {way_out}")
    if answer is not None and verdict.by == "hook":
        return decided(False, "nobody", f"Permission denied: nobody answered{doubt}.")
    if answer is not None:
        flags = [" ".join(f"--allow {shlex.quote(rule)}" for rule in verdict.always)]
        with_yes = agent.rules + Rules(yes=True)
        if judge(call.name, accesses, with_yes, agent.run.behaviour).outcome == "allow":
            flags.append("--yes")
        way_out = f" {named} would allow it." if (named := " or ".join(filter(None, flags))) else ""
        way_out += _commands_allowed(agent) if call.name == "shell" else ""
        return decided(False, "nobody", f"Permission denied: nobody answered{doubt}.{way_out}")
    subject, line = verdict.subject, state.inspected.preview
    if (
        agent.run.has(Change.REQUEST_QUOTES_COMMAND)
        and call.name == "shell"
        and 0 < len(line) <= 400
    ):
        subject = subject if "\n" in line else f"shell({line})"
    return RequestOpened(
        agent.run.next_request_id,
        "permission",
        (Question("allow", f"Allow {subject}?{doubt}", "confirm"),),
        call_id=call.id,
        detail=state.inspected.preview,
        always=tuple(verdict.always),
    )


def _after_hooks(agent: AgentState, state: CallState, verdict: Verdict) -> Verdict:
    """A hook may refuse or ask about anything. It can allow only what `--yes` would."""
    assert state.inspected
    guard, subject = agent.hooks.guards.get(state.call.id), verdict.subject
    if guard is None or verdict.outcome == "deny":
        return verdict
    if blocked := guard.blocked or agent.hooks.stopped:
        return Verdict("deny", "hook", blocked.removesuffix("."), subject)
    if guard.asked:
        return Verdict("ask", "hook", guard.asked.removesuffix("."), subject)
    if guard.allowed and verdict.outcome == "ask":
        rules, accesses = agent.rules + Rules(yes=True), state.inspected.accesses
        if judge(state.call.name, accesses, rules, agent.run.behaviour).outcome == "allow":
            return Verdict("allow", "hook", guard.allowed, subject)
    return verdict


def _is_check_of_task(agent: AgentState, call: ToolCall) -> bool:
    """No rule can spell every command, such as one with a substitution or a redirection."""
    queued, check = agent.run.queued, agent.run.settings.until.strip()
    is_task = bool(queued and queued.branch_from and check) and not agent.run.imported
    return is_task and call.name == "shell" and str(call.arguments.get("command")).strip() == check


def _commands_allowed(agent: AgentState) -> str:
    """Often the model has only dressed up a command that it may run."""
    rules = [rule for rule in dict.fromkeys(agent.rules.allow) if rule.startswith("shell(")]
    if not agent.run.has(Change.DENIAL_NAMES_ALLOWED_COMMANDS) or not rules:
        return ""
    return f" You may run these, with no redirection or substitution: {some_names(rules, 20)}."
