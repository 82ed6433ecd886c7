"""A summary for a pull request or a CI job, short enough for a GitHub comment.

The run's text appears only in code spans and blocks, where it cannot link, mention or mark up.
"""

from collections.abc import Iterator, Sequence

from playbill_projections.exports.decisions import Decision, Decisions
from playbill_projections.exports.overview import Overview, change_size
from playbill_projections.exports.subject import Piece, Subject, duration
from playbill_projections.text import (
    code_span,
    count,
    fence_for,
    head_and_tail,
    money,
    printable,
)
from playbill_projections.unmet import unmet_lines

ROWS = 40
_STANDING = ("rule", "--yes", "accept-edits")


def render(subject: Subject) -> Iterator[Piece]:
    overview, fold = Overview(subject), Decisions()
    listed: list[Decision] = []
    decided = routine = 0
    for record in subject.records:
        overview.evolve(record)
        if (decision := fold.evolve(record)) is None:
            continue
        if (decision.kind, decision.outcome) == ("permission", "approved") and (
            decision.by in _STANDING
        ):
            routine += 1
        else:
            decided += 1
            listed = [*listed[1 - ROWS :], decision]
    pending = list(fold.pending())
    title = f"Run {code_span(subject.id)} of {code_span(overview.program)}"
    blocks = [
        f"## {title}: {_word(overview.status)}",
        _block(overview.problem, 2000),
        "\n".join(f"- **{label}:** {_fact(label, value)}" for label, value in overview.facts()),
        _section("Result", _block(overview.result, 6000)),
        _section("Unmet", _block("\n".join(unmet_lines(overview.run.unmet.all, ROWS)), 6000)),
        _section("Steps", _steps(overview)),
        _section("Files changed", _files(overview)),
        _section("Decisions", _decisions(pending + listed, len(pending) + decided, routine)),
        _section("Verification", _block("\n".join(subject.verification().lines), 4000)),
    ]
    yield 0, "\n\n".join(filter(None, blocks)) + "\n\n"


def _fact(label: str, value: str) -> str:
    figures = label in ("Running time", "Work", "Tokens", "Cost")
    return value if figures else code_span(value, 200)


def _steps(overview: Overview) -> str:
    spent = overview.usage_by_step()
    outline = list(overview.steps.walk())
    shown = [step for depth, step in outline if not depth or step.status == "failed"]
    rows = [
        (
            code_span(step.path),
            f"{step.status} {step.progress}".strip(),
            "" if step.seconds is None else duration(step.seconds),
            f"{used.input_tokens + used.output_tokens:,}" if used else "",
            money(used.cost) if used else "",
        )
        for step in (shown if len(outline) > ROWS else [step for _, step in outline])
        for used in [spent.get(step.path)]
    ]
    return _table(("Step", "Status", "Time", "Tokens", "Cost"), rows, len(outline))


def _files(overview: Overview) -> str:
    files = overview.patch().files
    rows = [(code_span(file.path), change_size(file)) for file in files]
    notes = [f"- {code_span(note, 1000)}" for note in overview.changes.caveats()]
    return "\n\n".join(
        filter(None, [_table(("File", "Lines"), rows, len(files)), "\n".join(notes)])
    )


def _decisions(decisions: Sequence[Decision], total: int, routine: int) -> str:
    rows = [
        (
            str(d.seq),
            f"{d.kind} {code_span(d.subject)}",
            f"{d.outcome} {code_span(d.answer)}".strip(),
            f"{code_span(d.by, 60)} {code_span(d.evidence, 200)}".strip(),
        )
        for d in decisions
    ]
    table = _table(("Event", "Request", "Decision", "By"), rows, total)
    granted = f"{count(routine, 'permission')} granted by rule or `--yes`." if routine else ""
    return f"{table}\n\n{granted}".strip()


def _section(title: str, body: str) -> str:
    return body and f"### {title}\n\n{body}"


def _table(heads: Sequence[str], rows: Sequence[Sequence[str]], total: int) -> str:
    if not rows:
        return ""
    shown = rows[:ROWS]
    cells = ([cell.replace("|", "\\|") for cell in row] for row in shown)
    lines = [f"| {' | '.join(row)} |" for row in (heads, ["---"] * len(heads), *cells)]
    more = f"\n\nAnd {total - len(shown):,} more." if total > len(shown) else ""
    return "\n".join(lines) + more


def _word(status: str) -> str:
    return f"**{status}**" if status.isalpha() else code_span(status)


def _block(text: str, limit: int) -> str:
    text = head_and_tail(printable(text.strip()), limit)
    fence = fence_for(text)
    return text and f"{fence}text\n{text}\n{fence}"
