"""What the top program decides once its steps are over: follow-ups, reports and its outcome."""

from contextlib import suppress

from playbill_actors.runner import contest
from playbill_actors.runner.node import BAD, StepOutcome
from playbill_actors.runner.scope import Scope, StepError
from playbill_actors.runner.state import ProgramState
from playbill_actors.runtime.actor import Decided
from playbill_events.program import FOLLOW_UP, PROGRAM, ReportStarted, StepStarted
from playbill_events.run import Failure, ProgramFinished, RunOutcome


def close(state: ProgramState) -> Decided:
    root = state.tree.root
    outcome, scope = root.outcome or StepOutcome(), Scope(state, root, root.called)
    program = scope.frame.program
    if outcome.status in BAD:
        # The report of a failed run is worth having, but must not hide why it failed.
        with suppress(StepError):
            if report := _next_report(scope):
                return report
        return failed(outcome, _report_file(state))
    unheard = any(entry.id not in state.followed for entry in state.messages)
    if unheard or state.run.settings.until not in ("", state.until):
        number = 1 + sum(path.startswith(FOLLOW_UP) for path in root.children)
        step = state.follow_up(f"{FOLLOW_UP}{number}")
        started = StepStarted("agent", step.title, attempts=int(step.attempts))
        return Decided(step.id, contest.follow_up(state, started))
    try:
        if report := _next_report(scope):
            return report
        if error := next((each.error for each in state.reports if each.error), ""):
            raise StepError(error)
        finished = ProgramFinished(
            RunOutcome.SUCCESS,
            reason=outcome.reason,
            outputs=scope.data("outputs", program.outputs),
            outro="" if outcome.status == "stopped" else scope.text("outro", program.outro).strip(),
            report_file=_report_file(state),
        )
    except StepError as error:
        return failed(StepOutcome("failed", str(error), seq=root.seq))
    return Decided(PROGRAM, finished)


def failed(outcome: StepOutcome, report_file: str | None = None) -> Decided:
    failure = Failure(outcome.step or None, outcome.seq, outcome.reason)
    finished = ProgramFinished(
        RunOutcome(outcome.status), failure, outcome.reason, report_file=report_file
    )
    return Decided(PROGRAM, finished)


def _next_report(scope: Scope) -> Decided | None:
    """A report whose text comes out blank is not written."""
    filled = ((each, scope.text("report", each.text)) for each in scope.frame.program.reports)
    wanted = [(report, text) for report, text in filled if text.strip()]
    for report, text in wanted[len(scope.state.reports) :]:
        file = scope.text("report", report.file).strip()
        return Decided(PROGRAM, ReportStarted(report.name, text, file))
    return None


def _report_file(state: ProgramState) -> str | None:
    return next((report.file for report in state.reports if not report.error), None)
