"""A lone agent as the program `task`, for what only a program can do."""

from attrs import evolve

from playbill_actors.runs.options import ProgramInput
from playbill_events.agent import AgentPrompted


def as_task(prompted: AgentPrompted, options: ProgramInput) -> ProgramInput:
    """Text goes in as an input or a flag, because an overlay's text is a template."""
    spec = prompted.spec
    flags = {"instructions": spec.instructions} if spec.instructions else {}
    step = {"tools": spec.tools, "schema": spec.schema}
    step["rules"] = "{{ flags.instructions }}" if flags else None
    overlay = {"steps": {"task": {key: value for key, value in step.items() if value is not None}}}
    return evolve(
        options, message=prompted.text, images=prompted.images, overlay=overlay, flags=flags
    )
