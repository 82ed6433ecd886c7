"""A spreadsheet of actions and decisions: a row for each, written when it ends."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from playbill_events.agent import ModelCalled, ModelFailed, ModelReplied
from playbill_events.base import Record
from playbill_events.files import FilesChanged
from playbill_events.program import (
    CallFinished,
    CallStarted,
    CommandFinished,
    CommandStarted,
    StepFinished,
)
from playbill_events.run import RunFinished, RunForked, RunResumed, RunStarted
from playbill_events.tools import ToolFinished, ToolRefused, ToolStarted
from playbill_projections.exports.decisions import Decision, Decisions
from playbill_projections.exports.subject import Piece, Subject, seconds_between, to_json
from playbill_projections.text import head_and_tail, printable

CELL = 30_000
"""Spreadsheets cut or refuse a cell of more than 32,767 characters."""

# Where the list separator is a semicolon, a spreadsheet starts a new cell after each one.
_FORMULA = re.compile(r"(?:^|(?<=;))(?=[\s\"]*[=+\-@＝＋－＠])|^(?=\t)")
_DELICATE = re.compile(r"[^\w ./:\[\]()*-]|^[ -]", re.ASCII)


class Row(NamedTuple):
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


HEADER = ",".join(Row._fields) + "\r\n"


def render(subject: Subject) -> Iterator[Piece]:
    """The rows, without HEADER, which several runs share."""
    actions, decisions = _Actions(), Decisions()
    for record in subject.records:
        if decision := decisions.evolve(record):
            yield _line(_decided(subject.id, decision))
        yield from map(_line, actions.evolve(record))
    yield from (_line(row._replace(status="unfinished")) for row in actions.begun.values())
    yield from (_line(_decided(subject.id, decision)) for decision in decisions.pending())


def _decided(run: str, d: Decision) -> Row:
    told = (d.subject, d.outcome, d.by, d.answer, d.evidence)
    return Row(run, d.seq, d.time, d.actor, d.kind, "", *told)


def _line(row: Row) -> Piece:
    return 0, ",".join(map(_cell, row)) + "\r\n"


def _cell(value: str | float | None) -> str:
    if not isinstance(value, str):
        return "" if value is None else f"{value:.8f}".rstrip("0").rstrip(".")
    if len(value) < CELL and not _DELICATE.search(value):
        return value
    text = _FORMULA.sub("'", head_and_tail(printable(value), CELL))
    return '"' + text.replace('"', '""') + '"'


class _Actions:
    def __init__(self) -> None:
        self.begun: dict[tuple[str, str], Row] = {}
        self._asked: dict[str, object] = {}

    def evolve(self, record: Record) -> Iterator[Row]:
        at, actor = (record.run, record.seq, record.time, record.actor), record.actor
        match event := record.event:
            case ModelCalled():
                self.begun["model", actor] = Row(*at, "model", event.model, event.purpose)
            case ModelReplied():
                self._asked.update((call.id, call.arguments) for call in event.message.calls)
                used = event.usage
                row = self._end(record, "model", actor, event.stop)
                yield row._replace(
                    name=row.name or event.message.origin,
                    input_tokens=used.input_tokens,
                    output_tokens=used.output_tokens,
                    cost=used.cost,
                )
            case ModelFailed():
                yield self._end(record, "model", actor, event.kind)._replace(detail=event.message)
            case ToolStarted():
                self._asked.pop(event.call_id, None)
                self.begun["tool", event.call_id] = Row(
                    *at, "tool", event.name, _arguments(event.arguments)
                )
            case ToolFinished():
                yield self._end(record, "tool", event.call_id, event.status, event.exit_code)
            case ToolRefused():
                asked = _arguments(self._asked.pop(event.call_id, None))
                yield Row(*at, "tool", event.name, asked, event.status)
            case CommandStarted():
                self.begun["command", actor] = Row(*at, "command", event.purpose, event.command)
            case CommandFinished():
                yield self._end(record, "command", actor, event.status, event.exit_code)
            case CallStarted():
                self.begun["call", actor] = Row(
                    *at, "call", event.target, _arguments(event.arguments)
                )
            case CallFinished():
                yield self._end(record, "call", actor, event.status)
            case FilesChanged():
                for change in event.changes:
                    how = "modified" if change.before else "added"
                    how = how if change.after else "deleted"
                    yield Row(*at, "file", change.path, event.cause, how)
            case StepFinished():
                yield Row(*at, "step", actor, event.reason, event.status)
            case RunStarted():
                yield Row(*at, "run", event.program, "", "started", event.user)
            case RunResumed():
                yield Row(*at, "run", "", "", "resumed", event.user)
            case RunForked():
                yield Row(*at, "run", event.parent, "", "forked")
            case RunFinished():
                why = event.failure.message if event.failure else event.reason
                yield Row(*at, "run", "", why, event.outcome.value)

    def _end(self, at: Record, kind: str, key: str, status: str, code: int | None = None) -> Row:
        begun = self.begun.pop((kind, key), None)
        what = (begun.name, begun.detail) if begun else ("", "")
        seconds = seconds_between(begun.time, at.time) if begun else None
        place = (at.run, at.seq, at.time, at.actor)
        return Row(*place, kind, *what, status, exit_code=code, seconds=seconds)


def _arguments(arguments: object) -> str:
    return to_json(arguments) if arguments else ""
