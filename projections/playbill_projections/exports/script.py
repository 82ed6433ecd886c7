"""A run's model turns, as the file that `--model script/FILE` plays back."""

from collections.abc import Iterator

from playbill_events.agent import ModelCalled, ModelReplied
from playbill_events.base import Json
from playbill_events.classes import define
from playbill_events.codec import to_data
from playbill_projections.exports.subject import Piece, Subject, to_json


@define
class _Agent:
    section: int
    turns: int = 0
    compacting: bool = False
    said: str = ""
    """A vendor CLI's remark in mid-turn. As a turn of its own it would end the agent's work."""


def render(subject: Subject) -> Iterator[Piece]:
    description = to_json(f"The model turns of run {subject.id}.")
    yield 0, f'{{\n  "description": {description},\n  "turns": [],\n  "agents": ['
    agents: dict[str, _Agent] = {}
    for record in subject.records:
        event = record.event
        if not isinstance(event, ModelCalled | ModelReplied):
            continue
        if (agent := agents.get(record.actor)) is None:
            agent = agents[record.actor] = _Agent(len(agents))
            comma, path = "," * (agent.section > 0), to_json(record.actor)
            yield agent.section, f'{comma}\n    {{"path": {path}, "turns": ['
        if isinstance(event, ModelCalled):
            agent.compacting = event.purpose == "compact"
        elif event.stop == "partial" and not event.message.calls:
            agent.said += event.message.text and f"{event.message.text}\n\n"
        elif not agent.compacting:
            turn = _turn(event, agent.said if event.message.calls else "")
            yield agent.section, f"{',' * (agent.turns > 0)}\n      {to_json(turn)}"
            agent.turns, agent.said = agent.turns + 1, ""
    yield from ((agent.section, "\n    ]}") for agent in agents.values())
    yield len(agents), "\n  ]\n}\n"


def _turn(reply: ModelReplied, said: str) -> dict[str, Json]:
    message = reply.message
    # The ids stay, because a subagent's path holds the id of the call that started it.
    calls = [
        {"id": c.id, "name": c.name, "arguments": c.arguments if c.broken is None else c.broken}
        for c in message.calls
    ]
    turn = {
        "text": said + message.text,
        "thinking": message.thinking,
        "calls": calls,
        "stop": "" if reply.stop in ("end", "partial") else reply.stop,
        # Playing a script costs nothing, and totals must not say that it did.
        "usage": {key: n for key, n in to_data(reply.usage).items() if n and key != "cost"},
    }
    return {key: value for key, value in turn.items() if value}
