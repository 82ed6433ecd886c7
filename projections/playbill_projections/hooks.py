"""What is said of hooks. Decisions hold the words of `objection_of`."""

from playbill_events.hooks import HookFinished, HookStarted
from playbill_projections.entries import call_subject
from playbill_projections.text import one_line, some_names

_AROUND_CALLS = ("before_tool", "after_tool", "after_failure")
_REFUSED = {
    "before_tool": "blocked the call",
    "message": "blocked the message",
    "turn_end": "wants the agent to go on",
    "subagent_end": "wants the agent to go on",
}


def name_of(event: HookStarted | HookFinished) -> str:
    return f"The hook `{one_line(event.command, 120)}`"


def objection_of(event: HookFinished) -> str:
    """Why a hook blocks, stops or asks."""
    did = _REFUSED.get(event.on, "objects")
    if event.failure:
        return f"{name_of(event)} {did}, because it {event.failure}"
    did = {"stop": "stopped the turn", "ask": "wants a person to decide"}.get(event.verdict, did)
    return f"{name_of(event)} {did}" + (f": {event.reason}" if event.reason else ".")


def describe_hook(event: HookStarted | HookFinished) -> str:
    """For a person. Empty for a hook around a call that had nothing to say."""
    if isinstance(event, HookStarted):
        said = f"Running the {event.on} hook `{one_line(event.command, 120)}`."
        return "" if event.on in _AROUND_CALLS else said
    name, lines = name_of(event), []
    if event.verdict not in ("block", "stop"):
        lines += [f"{name} {event.failure}"] * bool(event.failure)
    elif event.on != "before_tool":
        # A blocked call shows the reason itself.
        lines.append(objection_of(event))
    if event.arguments is not None:
        lines.append(f"{name} rewrote the call: {call_subject(event.arguments, 200)}")
    if event.seen:
        lines.append(f"{name} changed {some_names([file.path for file in event.seen])}.")
    if event.message:
        lines.append(f"{name} says: {event.message}")
    return "\n".join(one_line(line, 1000) for line in lines)


def is_trouble(event: HookStarted | HookFinished) -> bool:
    return isinstance(event, HookFinished) and bool(
        event.failure or event.verdict in ("block", "stop")
    )
