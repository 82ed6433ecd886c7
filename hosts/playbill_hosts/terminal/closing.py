"""How a run ended, in the plain lines that close its log."""

from playbill_hosts.api.results import ProgramOutcome
from playbill_hosts.terminal.hints import Hint, hint_lines
from playbill_projections.answering import how_to_answer, how_to_raise
from playbill_projections.checks import check_lines
from playbill_projections.text import count, money, one_line
from playbill_projections.unmet import unmet_lines
from playbill_projections.unrecorded import no_files

NAMED_FILES = 12
NAMED_UNMET = 8


def closing(outcome: ProgramOutcome, command: str = "playbill") -> list[str]:
    """The last words: outcome, changed files, tokens, cost and run id, and how to go on."""
    snapshot, failure = outcome.snapshot, outcome.failure
    why = failure.message if failure else outcome.reason
    where = f" in step {failure.step}" if failure and failure.step else ""
    files, notes, usage = snapshot.changed_files, snapshot.file_notes, snapshot.usage
    more = f", and {len(files) - NAMED_FILES} more" if len(files) > NAMED_FILES else ""
    spent = f"{usage.input_tokens:,} in, {usage.output_tokens:,} out"
    rows = [
        ("Outcome", f"{outcome.outcome}{where}{f': {why}' if why else ''}"),
        ("Changed", f"{', '.join(files[:NAMED_FILES])}{more}" if files else no_files(notes)),
        *(("Note", note) for note in notes),
        *(("Check", line) for line in check_lines(snapshot.checks)),
        *(("Unmet", line) for line in unmet_lines(snapshot.unmet, NAMED_UNMET)),
        ("Report", str(outcome.artifacts.report_file or "")),
        ("Tokens", f"{spent}, over {count(snapshot.calls, 'model call')}"),
        ("Cost", money(usage.cost if snapshot.calls else 0.0).removeprefix("cost ")),
        ("Run", outcome.run_id),
    ]
    lines = [f"{name + ':':<9}{one_line(text, 1000)}" for name, text in rows if text]
    return [
        "",
        *lines,
        *hint_lines((Hint(one_line(s, 1000)) for s in next_steps(outcome)), command),
    ]


def next_steps(outcome: ProgramOutcome) -> list[str]:
    if outcome.outcome == "success":
        return []
    hints, resume = [], f"resume {outcome.run_id}"
    for request in outcome.snapshot.pending:
        if request.kind == "budget":
            resume = f"resume {outcome.run_id} {how_to_raise(request.option, request.policy)}"
        elif any(question.sensitive for question in request.questions):
            resume = resume.removesuffix(" --answers FILE") + " --answers FILE"
        else:
            hints.append(how_to_answer(outcome.run_id, request, outcome.snapshot.pending))
    return [*hints[:5], resume]
