"""One self-contained page. It has no script, and its policy forbids loading anything."""

import re
from collections.abc import Iterator
from enum import IntEnum

from playbill_events.agent import AgentFinished, AgentPrompted
from playbill_events.base import Record
from playbill_events.classes import frozen
from playbill_events.messages import Usage
from playbill_events.run import RunFinished, RunForked, RunQueued, RunResumed, RunStarted
from playbill_projections.entries import as_it_stands
from playbill_projections.exports import markup
from playbill_projections.exports.decisions import Decision, Decisions
from playbill_projections.exports.html_style import STYLE
from playbill_projections.exports.html_transcript import entry_html
from playbill_projections.exports.markup import badge, block, row, safe, table_head
from playbill_projections.exports.overview import Overview, change_size
from playbill_projections.exports.subject import (
    Piece,
    Subject,
    Verification,
    duration,
)
from playbill_projections.marks import step_status
from playbill_projections.text import count, moment, money
from playbill_projections.times import seconds_between
from playbill_projections.transcript import Transcript
from playbill_projections.unmet import unmet_lines
from playbill_projections.unrecorded import no_files

POLICY = "default-src 'none'; style-src 'unsafe-inline'; base-uri 'none'; form-action 'none'"
_SECTIONS = ("Summary", "Timeline", "Decisions", "Changes", "Cost", "Transcript", "Verification")
_DRAIN_EVERY = 200


class _Part(IntEnum):
    """The sections of the file, in order."""

    TOP = 0
    MILESTONES = 1
    DECISIONS_HEAD = 2
    DECISIONS = 3
    MIDDLE = 4
    TRANSCRIPT = 5


@frozen
class _Bar:
    """A step or an agent on the time axis."""

    label: str
    depth: int
    status: str
    start: str
    end: str
    note: str = ""


def render(subject: Subject) -> Iterator[Piece]:
    overview, decisions, transcript = Overview(subject), Decisions(), Transcript()
    agents: dict[str, _Bar] = {}
    began, decided = "", 0
    for record in subject.records:
        began = began or record.time
        overview.evolve(record)
        transcript.evolve(record)
        if decision := decisions.evolve(record):
            decided += 1
            yield _Part.DECISIONS, _decision(decision)
        if isinstance(record.event, AgentPrompted | AgentFinished):
            _track(agents, record, record.event)
        elif record.event.TYPE.startswith("run."):
            yield _Part.MILESTONES, _milestone(record)
        if record.seq % _DRAIN_EVERY == 0:
            yield _Part.TRANSCRIPT, "".join(map(entry_html, transcript.drain()))
    last = (as_it_stands(entry, overview.status) for entry in transcript.entries)
    yield _Part.TRANSCRIPT, "".join(map(entry_html, last))
    for decision in decisions.pending():
        decided += 1
        yield _Part.DECISIONS, _decision(decision)

    verification = subject.verification()
    yield _Part.TOP, _top(overview, verification) + _heading("Timeline")
    yield _Part.TOP, _bars(overview, list(agents.values()), began)
    yield _Part.TOP, table_head("milestones", "When", "Event", "The run")
    yield _Part.DECISIONS_HEAD, f"</table></section>{_heading('Decisions')}"
    if decided:
        yield _Part.DECISIONS_HEAD, table_head("decisions", "Event", "Request", "Decision", "By")
        yield _Part.MIDDLE, "</table><p><small>Names are asserted by whoever signed.</small></p>"
    else:
        yield _Part.MIDDLE, "<p>Nothing needed a decision.</p>"
    yield _Part.MIDDLE, f"</section>{_heading('Changes')}"
    yield from ((_Part.MIDDLE, text) for text in _changes(overview))
    yield _Part.MIDDLE, f"</section>{_heading('Cost')}{_costs(overview)}</section>"
    yield _Part.MIDDLE, _heading("Transcript")
    yield _Part.TRANSCRIPT, f"</section>{_verification(verification)}</main></body></html>\n"


def _heading(title: str) -> str:
    return f'<section id="{title.lower()}"><h2>{title}</h2>\n'


def _top(overview: Overview, verification: Verification) -> str:
    name, program = safe(overview.subject.id), safe(overview.program)
    links = "".join(f'<a href="#{title.lower()}">{title}</a>' for title in _SECTIONS)
    facts = "".join(f"<div><dt>{k}</dt><dd>{safe(v)}</dd></div>" for k, v in overview.facts())
    verdict = f'<p class="verdict {"good" if verification.intact else "bad"}">'
    result = overview.result and f"<h3>Result</h3>{block(overview.result, 'prose')}"
    needs = "".join(f"<li>{safe(line)}</li>" for line in unmet_lines(overview.run.unmet.all, 200))
    unmet = needs and f"<h3>Unmet</h3><ul>{needs}</ul>"
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{POLICY}">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{program} · run {name}</title><style>{STYLE}</style></head><body>\n"
        f"<header><small>Playbill run {name}</small><h1>{program} {badge(overview.status)}</h1>"
        f"<p>{safe(overview.steps.description)}</p></header><nav>{links}</nav><main>\n"
        f"{_heading('Summary')}{verdict}{safe(verification.lines[0])}</p>"
        f"{block(overview.problem, f'prose problem {markup.tone(overview.status)}')}"
        f"<dl>{facts}</dl>{result}{unmet}</section>"
    )


def _track(agents: dict[str, _Bar], record: Record, event: AgentPrompted | AgentFinished) -> None:
    actor, known = record.actor, agents.get(record.actor)
    start = known.start if known else record.time
    status, end = (event.status, record.time) if isinstance(event, AgentFinished) else ("", "")
    agents[actor] = _Bar(actor, actor.count("/"), status, start, end)


def _bars(overview: Overview, agents: list[_Bar], began: str) -> str:
    """The steps, or for a run without a program its agents, on one time axis."""
    steps = [
        _Bar(s.label, depth, s.status, s.started, s.finished, f"{s.progress} {s.reason}".strip())
        for depth, s in overview.steps.walk()
    ]
    now = overview.run.updated
    whole = seconds_between(began, now) or 1.0
    rows = []
    for bar in steps or agents:
        status = step_status(bar.status or "running", overview.status)
        took = drawn = ""
        if bar.start:
            seconds = seconds_between(bar.start, bar.end or now)
            left = seconds_between(began, bar.start) / whole
            place = f"margin-left:{left * 99:.1f}%;width:{seconds / whole * 99:.1f}%"
            took = duration(seconds)
            drawn = f'<i class="{markup.tone(status)}" style="{place}"></i>'
        label = f'<div style="padding-left:{min(bar.depth, 8)}em">{safe(bar.label)}'
        rows.append(
            row(f"{label} <small>{safe(bar.note[:200])}</small></div>", badge(status), took, drawn)
        )
    head = table_head("bars", "Step" if steps else "Agent", "Status", "Time", "")
    return f"{head}{''.join(rows)}</table>" if rows else ""


def _milestone(record: Record) -> str:
    match event := record.event:
        case RunStarted() | RunResumed():
            what = "started" if isinstance(event, RunStarted) else "resumed"
            said = safe(f"{what} by {event.user}" if event.user else what)
        case RunForked():
            said = safe(f"forked from {event.parent}")
        case RunQueued():
            said = "queued"
        case RunFinished():
            said = f"stopped {badge(event.outcome.value)}"
        case _:
            return ""
    return row(safe(moment(record.time)), f"#{record.seq}", said)


def _decision(d: Decision) -> str:
    return row(
        f"#{d.seq}<small>{safe(d.time[11:19])}</small>",
        f"{safe(d.subject)}<small>{safe(d.kind)} · {safe(d.actor)}</small>",
        f"{badge(d.outcome)}<small>{safe(d.answer)}</small>",
        f"{safe(d.by)}<small>{safe(d.evidence)}</small>",
    )


def _changes(overview: Overview) -> Iterator[str]:
    patch = overview.patch()
    notes = [f"<p><small>{safe(note)}</small></p>" for note in patch.notes]
    if not patch.files:
        yield f"<p>The run changed {no_files(patch.notes)}.</p>"
        yield from notes
        return
    yield table_head("files", count(len(patch.files), "file"), "Lines")
    yield from (row(f"<code>{safe(file.path)}</code>", change_size(file)) for file in patch.files)
    yield "</table>"
    yield from notes
    for part in re.split(r"(?:^|\n)diff --git ", patch.text)[1:]:
        names, *lines = part.removesuffix("\n").split("\n")
        name = names[len(names) // 2 + 1 :].replace("b/", "", 1)
        first = next((n for n, line in enumerate(lines) if line.startswith("@@")), len(lines))
        about = [line for line in lines[:first] if not line.startswith(("index", "---", "+++"))]
        shown = " open" * (len(lines) < 500)
        yield f'<details class="file"{shown}><summary><code>{safe(name)}</code> '
        yield f"<small>{safe(', '.join(about))}</small></summary>"
        yield from markup.diff(line.removesuffix("\r") for line in lines[first:])
        yield "</details>\n"


def _costs(overview: Overview) -> str:
    def line(name: str, used: Usage) -> str:
        tokens = (used.input_tokens, used.cache_read_tokens, used.output_tokens)
        return row(safe(name), *(f"{n:,}" for n in tokens), money(used.cost))

    def table(title: str, usages: dict[str, Usage]) -> str:
        head = table_head("costs", title, "Tokens in", "of them cached", "Tokens out", "Cost")
        rows = "".join(line(name, used) for name, used in usages.items())
        return rows and f"{head}{rows}</table>"

    spent = overview.usage_by_step()
    by_step = {s.path: spent[s.path] for _, s in overview.steps.walk() if s.path in spent}
    tables = table("Step", by_step) or table("Agent", overview.usage.by_actor)
    tables += table("Model", overview.run.usage_by_model)
    inherited = " What the parent run spent is not counted." if overview.run.parent else ""
    return f"{tables}<p>In all: <b>{overview.cost}</b>.{inherited}</p>"


def _verification(verification: Verification) -> str:
    lines = "".join(f"<li>{safe(line)}</li>" for line in verification.lines)
    return (
        f"{_heading('Verification')}<ul>{lines}</ul><p><small>Checked when this page was made. "
        "The page itself is not signed: the evidence is the run's bundle, which "
        "<code>playbill verify</code> checks.</small></p></section>"
    )
