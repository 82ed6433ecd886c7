"""Two runs side by side: where they part, and how their results differ."""

import json
from collections.abc import Iterable, Iterator
from itertools import zip_longest

from attrs import Factory

from playbill_events.agent import AgentPrompted, ModelFailed, ModelReplied
from playbill_events.base import Event, Record
from playbill_events.classes import define
from playbill_events.effects import STEP_RESULTS
from playbill_events.program import CommandFinished, CommandStarted, StepFinished
from playbill_events.requests import RequestAnswered
from playbill_events.run import InputReceived, RunFinished, RunForked
from playbill_events.tools import ToolFinished, ToolRefused
from playbill_projections.changes import Changes, Load
from playbill_projections.patches import Edit, Patch, render
from playbill_projections.run_state import RunState
from playbill_projections.text import money, one_line


@define
class _Side:
    """One of the two runs that are compared."""

    run: RunState = Factory(RunState)
    changes: Changes = Factory(Changes)
    forks: dict[str, int] = Factory(dict)
    """For each ancestor's uid, the last event that the run has from it."""
    answer: str = ""

    def gists(self, records: Iterable[Record]) -> Iterator[tuple[int, str, str]]:
        for record in records:
            self.run.evolve(record)
            self.changes.evolve(record)
            event = record.event
            if isinstance(event, RunForked):
                self.forks[event.parent_uid] = event.parent_seq
            elif isinstance(event, ModelReplied):
                self.answer = event.message.text or self.answer
            if gist := _gist(event):
                yield record.seq, record.actor, gist

    def results(self) -> dict[str, str]:
        run = self.run
        return {
            "": run.id,
            "status": run.status,
            "program": run.program or "-",
            "model": run.settings.binding.model or "-",
            "model calls": f"{run.calls:,}",
            "tokens": f"{run.usage.input_tokens + run.usage.output_tokens:,}",
            "cost": money(run.usage.cost),
            "files changed": f"{len(run.changes):,}",
            "last reply": self.answer or "-",
        }


def _gist(event: Event) -> str:
    """What an event says, without the ids and figures that differ between any two runs."""
    match event:
        case InputReceived(mode="note", source="fork"):
            return ""  # Every fork is told that its folder has moved.
        case InputReceived() | AgentPrompted() if event.text:
            return f"was told: {event.text}"
        case ModelReplied(message=message):
            calls = (f"{call.name} {json.dumps(call.arguments)}" for call in message.calls)
            return f"the model replied: {' '.join((message.text, *calls))}"
        case ModelFailed():
            return f"the model failed: {event.message}"
        case ToolFinished() | ToolRefused():
            return f"{event.name} ended {event.status}: {event.output}"
        case CommandStarted():
            return f"ran: {event.command}"
        case CommandFinished():
            return f"the command ended {event.status}, code {event.exit_code}: {event.output}"
        case RequestAnswered():
            return f"was answered: {json.dumps(event.values)}"
        case StepFinished():
            return f"the step ended: {event.status}"
        case RunFinished():
            return f"the run ended: {event.outcome.value}"
        case _ if kind := STEP_RESULTS.get(type(event)):
            return f"the {kind.name} ended {kind.status(event)}: {kind.output(event)}"
    return ""


def compare(first: Iterable[Record], second: Iterable[Record], load: Load) -> tuple[str, Patch]:
    """A summary that is safe to print, and the patch from the first's files to the second's."""
    one, two = _Side(), _Side()
    parting = None
    for pair in zip_longest(one.gists(first), two.gists(second)):
        if parting is None and (None in pair or pair[0][1:] != pair[1][1:]):
            parting = pair
    lines = []
    if shared := _shared_events(one, two):
        lines.append(f"{one.run.id} and {two.run.id} share events 1 to {shared}.")
    if parting is None:
        lines.append("The runs do not part: the same was said, called and answered.")
    else:
        lines.append("They part at:")
        texts = _from_difference(*(gist[2] if gist else "" for gist in parting))
        for side, gist, text in zip((one, two), parting, texts, strict=True):
            where = f"event {gist[0]}, {one_line(gist[1])}: {text}" if gist else "no further event"
            lines.append(f"  {side.run.id}, {where}")
    left, right = ({k: one_line(v, 50) for k, v in s.results().items()} for s in (one, two))
    width = max(map(len, left.values()))
    lines += ["", *(f"  {key:<14} {left[key]:<{width}}  {right[key]}" for key in left), ""]
    notes = [f"{side.run.id}: {note}" for side in (one, two) for note in side.changes.caveats()]
    patch = _between(one.changes, two.changes, load, notes, related=bool(shared))
    same = "Their recorded files are the same." if patch.notes else "They left the same files."
    lines.append("Their files differ:" if patch.files else same)
    return "\n".join(lines) + "\n", patch


def _shared_events(one: _Side, two: _Side) -> int:
    left, right = ({**side.forks, side.run.uid: side.run.seq} for side in (one, two))
    return max((min(left[uid], right[uid]) for uid in left.keys() & right.keys()), default=0)


def _from_difference(one: str, two: str) -> list[str]:
    """Both texts on a line each, cut so that the place where they differ shows."""
    same = next((i for i, (a, b) in enumerate(zip_longest(one, two)) if a != b), 0)
    cut = [text if same < 80 else f"{text[:30]}…{text[same - 20 :]}" for text in (one, two)]
    return [one_line(text, 120) for text in cut]


def _between(one: Changes, two: Changes, load: Load, notes: list[str], *, related: bool) -> Patch:
    left, right = ({edit.path: edit for edit in side.net(load)} for side in (one, two))
    edits = []
    for path in sorted(left.keys() | right.keys()):
        before = left[path].after if path in left else right[path].before
        after = right[path].after if path in right else left[path].before
        reasons = (side[path].withheld for side in (left, right) if path in side)
        if withheld := next(filter(None, reasons), None):
            edits.append(Edit(path, None, None, withheld))
        elif before != after:
            edits.append(Edit(path, before, after))
    if one.base and two.base and one.base != two.base and not related:
        notes.append("The runs began with different files. Only those that they changed are shown.")
    return render(edits, notes, one.base or two.base)
