"""A spreadsheet of actions and decisions: a row for each, written when it ends."""

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

from playbill_events.agent import ModelFailed, ModelReplied, PromptExpanded
from playbill_events.base import Json, Record
from playbill_events.files import FilesChanged
from playbill_events.program import StepFinished
from playbill_events.repairs import RequestRepaired
from playbill_events.run import RunFinished, RunForked, RunResumed, RunStarted
from playbill_events.tools import ToolRefused, ToolStarted
from playbill_projections.effects import Effects, Ended
from playbill_projections.exports.decisions import Decision, Decisions
from playbill_projections.exports.subject import Piece, Subject, to_json
from playbill_projections.repairs import describe_repair
from playbill_projections.text import head_and_tail, printable
from playbill_projections.times import seconds_between

CELL = 30_000
"""Spreadsheets cut or refuse a cell of more than 32,767 characters."""

# Where the list separator is a semicolon, a spreadsheet starts a new cell after each one.
_FORMULA = re.compile(r"(?:^|(?<=;))(?=[\s\"]*[=+\-@＝＋－＠])|^(?=\t)")
_DELICATE = re.compile(r"[^\w ./:\[\]()*-]|^[ -]", re.ASCII)


class CsvRow(NamedTuple):
    """The columns, in order."""

    run: str
    seq: int
    time: str
    actor: str
    kind: str
    name: str = ""
    detail: str = ""
    status: str = ""
    by: str = ""
    answer: str = ""
    evidence: str = ""
    exit_code: int | None = None
    seconds: float | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost: float | None = None


HEADER = ",".join(CsvRow._fields) + "\r\n"


def render(subject: Subject) -> Iterator[Piece]:
    """The rows, without HEADER, which several runs share."""
    actions, decisions = _Actions(), Decisions()
    for record in subject.records:
        if decision := decisions.evolve(record):
            yield _line(_decided(subject.id, decision))
        yield from map(_line, actions.evolve(record))
    for began in actions.effects.open.values():
        if began.kind.aim:
            at, (name, detail) = _place(began.record), began.aim
            yield _line(CsvRow(*at, began.kind.name, name, _detail(detail), "unfinished"))
    yield from (_line(_decided(subject.id, decision)) for decision in decisions.pending())


def _decided(run: str, d: Decision) -> CsvRow:
    told = (d.subject, d.outcome, d.by, d.answer, d.evidence)
    return CsvRow(run, d.seq, d.time, d.actor, d.kind, "", *told)


def _line(row: CsvRow) -> Piece:
    return 0, ",".join(map(_cell, row)) + "\r\n"


def _cell(value: str | float | None) -> str:
    if not isinstance(value, str):
        return "" if value is None else f"{value:.8f}".rstrip("0").rstrip(".")
    if len(value) < CELL and not _DELICATE.search(value):
        return value
    text = _FORMULA.sub("'", head_and_tail(printable(value), CELL))
    return '"' + text.replace('"', '""') + '"'


class _Actions:
    """Turns events into the rows that are not decisions."""

    def __init__(self) -> None:
        self.effects = Effects()
        self._asked: dict[str, object] = {}

    def evolve(self, record: Record) -> Iterator[CsvRow]:
        at, actor = _place(record), record.actor
        if isinstance(effect := self.effects.evolve(record), Ended) and effect.kind.aim:
            yield self._ended(record, effect)
        match event := record.event:
            case ModelReplied():
                self._asked.update((call.id, call.arguments) for call in event.message.calls)
            case PromptExpanded():
                self._asked.update((call.id, call.arguments) for call in event.calls)
            case ToolStarted():
                self._asked.pop(event.call_id, None)
            case FilesChanged():
                for change in event.changes:
                    how = "modified" if change.before else "added"
                    how = how if change.after else "deleted"
                    yield CsvRow(*at, "file", change.path, event.cause, how)
            case RequestRepaired(repairs, kept):
                status = "kept" if kept else "tried"
                yield CsvRow(*at, "repair", repairs[-1].kind, describe_repair(event), status)
            case StepFinished():
                yield CsvRow(*at, "step", actor, event.reason, event.status)
            case RunStarted():
                yield CsvRow(*at, "run", event.program, "", "started", event.user)
            case RunResumed():
                yield CsvRow(*at, "run", "", "", "resumed", event.user)
            case RunForked():
                yield CsvRow(*at, "run", event.parent, "", "forked")
            case RunFinished():
                why = event.failure.message if event.failure else event.reason
                yield CsvRow(*at, "run", "", why, event.outcome.value)

    def _ended(self, record: Record, ended: Ended) -> CsvRow:
        began, result = ended.began, ended.result
        name, detail = began.aim if began else ("", "")
        seconds = seconds_between(began.record.time, record.time) if began else None
        row = partial(CsvRow, *_place(record), ended.kind.name, seconds=seconds)
        match result:
            case ModelReplied(message, used):
                tokens: Json = {
                    "input_tokens": used.input_tokens,
                    "output_tokens": used.output_tokens,
                }
                return row(name or message.origin, detail, result.stop, **tokens, cost=used.cost)
            case ModelFailed():
                return row(name, result.message, result.kind)
            case ToolRefused():
                name, detail = result.name, self._asked.pop(result.call_id, None)
        code = getattr(result, "exit_code", None)
        return row(name, _detail(detail), result.status, exit_code=code)


def _place(record: Record) -> tuple[str, int, str, str]:
    return record.run, record.seq, record.time, record.actor


def _detail(detail: object) -> str:
    return detail if isinstance(detail, str) else to_json(detail) if detail else ""
