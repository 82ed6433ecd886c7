"""The modes that a person switches between. Each is a state of the run's rules."""

from attrs import evolve

from playbill_events.classes import frozen
from playbill_events.settings import Rules


@frozen
class Mode:
    """How every frontend names and explains one mode."""

    title: str
    description: str


MODES = {
    "default": Mode("Default", "the rules decide what needs permission"),
    "accept-edits": Mode("Accept edits", "edits in the workspace need no permission"),
    "plan": Mode("Plan", "the agent can only read"),
}


def mode_of(rules: Rules) -> str:
    return "plan" if rules.read_only else "accept-edits" if rules.accept_edits else "default"


def in_mode(rules: Rules, mode: str) -> Rules:
    return evolve(rules, read_only=mode == "plan", accept_edits=mode == "accept-edits")
