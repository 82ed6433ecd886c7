"""A run told in plain lines, for logs, pipes and screen readers."""

from collections.abc import Iterator

from playbill_events import agent, program, requests, run, tools, trials, tries
from playbill_events.base import HOST, Event, Record
from playbill_events.effects import STEP_INTENTS
from playbill_events.erasure import TextErased
from playbill_events.hooks import HookFinished, HookStarted
from playbill_events.repairs import RequestRepaired
from playbill_projections.commands import CLEARED, describe_expansion
from playbill_projections.entries import ToolEntry, call_outcome, describe_call
from playbill_projections.erasure import describe_erasure
from playbill_projections.landing import LANDING_TOLD, describe_landing
from playbill_projections.modes import mode_of
from playbill_projections.repairs import describe_repair, describe_trim
from playbill_projections.scores import describe_trial
from playbill_projections.steps import is_health_check
from playbill_projections.text import as_redrawn, count, one_line, printable, spell_answer
from playbill_projections.transcript import Transcript
from playbill_projections.waits import describe_outage

TAIL_LINES = 8
WORTH_A_HINT = 10


class PlainLog:
    """Turns each event into the lines that tell of it, which may be none."""

    def __init__(self) -> None:
        self._transcript = Transcript(limit=0)

    def lines(self, record: Record) -> list[str]:
        """Safe for a terminal. Other people's text never starts a line, so it can forge none."""
        self._transcript.evolve(record)
        if is_health_check(record.actor) and _is_routine(record.event):
            return []
        place = record.actor.removesuffix("/agent")
        prefix = "  " if place in (HOST, program.PROGRAM) else f"[{one_line(place, 60)}] "
        told = "\n".join(self._tell(record))
        lines = [f"{prefix}{line}".rstrip() for line in printable(told).split("\n")] if told else []
        if isinstance(record.event, run.RunStarted | run.RunResumed):
            return [_heading(record.run, record.event)]
        return lines

    def _tell(self, record: Record) -> Iterator[str]:
        match event := record.event:
            case agent.ModelReplied(message):
                if message.text.strip():
                    yield message.text.strip()
            case tools.ToolStarted(_, name, arguments):
                yield f"> {describe_call(name, arguments)}"
            case _ if self._transcript.ended:
                for call in self._transcript.ended:
                    yield from _tell_of_end(call, record)
            case agent.ModelFailed(kind, message) if kind != "cancelled":
                yield f"The model call failed ({kind}): {one_line(message, 400)}"
            case agent.ModelWaiting(seconds=seconds):
                hint = " Send /retry to try now." if seconds >= WORTH_A_HINT else ""
                yield one_line(describe_outage(event), 400) + hint
            case agent.ModelWoke() | agent.ModelSwitched():
                yield from filter(None, [one_line(describe_outage(event), 400)])
            case agent.ModelCalled(attempt=attempt, delay=delay) if attempt > 1:
                yield f"Trying again{f' in {delay:g} s' if delay else ''} (attempt {attempt})."
            case agent.ModelCalled(purpose="compact"):
                yield "Summarising the conversation:"
            case agent.AgentTold(text, "loop"):
                yield f"Told the model: {one_line(text, 400)}"
            case HookStarted() | HookFinished():
                from playbill_projections.hooks import describe_hook

                yield from filter(None, [describe_hook(event)])
            case RequestRepaired():
                yield "Warning: " * event.kept + one_line(describe_repair(event), 600)
            case agent.PromptExpanded(error=error):
                yield error or describe_expansion(event)
            case agent.ContextCleared():
                yield CLEARED
            case agent.ContextTrimmed():
                yield describe_trim(event)
            case agent.ContextCompacted(excerpt=True):
                yield "No summary could be had, so the conversation was cut to an excerpt."
            case agent.ContextCompacted():
                yield "The conversation was summarised to free context."
            case agent.TurnFinished("cancelled"):
                yield "The turn was cancelled."
            case tools.TasksUpdated(tasks):
                done = sum(task.status == "completed" for task in tasks)
                now = [task.text for task in tasks if task.status == "in_progress"]
                yield f"  {done} of {len(tasks)} done{f'; now: {one_line(now[0])}' if now else ''}"
            case _:
                yield from _tell_of_run(event)


def _tell_of_end(call: ToolEntry, record: Record) -> Iterator[str]:
    outcome = call_outcome(call)
    match record.event:
        case tools.ToolRefused():
            yield f"> {describe_call(call.name, call.arguments)}"
            yield f"  {one_line(call.output, 400)}"
        case run.RunFinished():
            yield f"{describe_call(call.name, call.arguments)}: {outcome}"
        case tools.ToolFinished() if record.actor == HOST:
            # Only a command that the person typed is the host's own.
            yield call.output.rstrip()
            yield from [f"  {outcome}"] * bool(outcome)
        case tools.ToolFinished() if outcome:
            yield f"  {call.name}: {outcome}"
            yield from _tail(call.output)
        case event if isinstance(event, program.CommandFinished) or outcome:
            yield from _tail(call.output)
            yield from [f"  {outcome}"] * bool(outcome)


def _is_routine(event: Event) -> bool:
    match event:
        case program.CommandStarted() | program.CommandFinished(exit_code=0):
            return True
        case program.StepStarted() | program.StepFinished("success" | "skipped"):
            return True
    return False


def _tell_of_run(event: Event) -> Iterator[str]:
    match event:
        case program.StepStarted(_, title, items, contest=True):
            yield f"{title or 'Started'}: best of {len(items or ())}"
        case tries.TryMeasured(files, lines, _, ""):
            yield f"Changed {count(lines, 'line')} in {count(len(files), 'file')}."
        case trials.TrialPlanned() | trials.TrialScored():
            yield one_line(describe_trial(event), 600)
        case tries.TryKept(item, _, reason):
            yield f"Keeping {item}. {one_line(reason, 800)}"
        case program.StepStarted(_, title, items) if items is not None:
            yield f"{title or 'Started'}: {count(len(items), 'item')}"
        case program.StepStarted(_, title) if title:
            yield title
        case program.StepRetried(attempt):
            yield f"Attempt {attempt}"
        case program.StepFinished(status, reason):
            word = "Done" if status == "success" else status.capitalize()
            yield f"{word}: {one_line(reason, 300)}" if reason else word
        case program.CommandStarted(command):
            yield f"$ {one_line(command, 200)}"
        case requests.RequestOpened(_, "question" | "gate" | "interrupted" | "stuck", questions):
            yield from (f"? {one_line(question.prompt, 300)}" for question in questions)
        case requests.RequestAnswered(_, values, by):
            said = "; ".join(map(spell_answer, values.values()))
            yield f"  {one_line(by)} answered: {one_line(said)}"
        case run.RunForked(parent=parent, parent_seq=seq):
            yield f"Forked from {parent} at event {seq}."
        case run.RunNoted(text, level):
            yield f"Warning: {text}" if level == "warning" else text
        case run.ActorCrashed(error):
            yield error
        case run.ProgramFinished(outro=outro) if outro:
            yield outro
        case TextErased(by, events, withheld):
            yield describe_erasure(by, events, withheld)
        case _ if isinstance(event, LANDING_TOLD):
            yield one_line(describe_landing(event), 1000)
        case _ if kind := STEP_INTENTS.get(type(event)):
            yield f"> {one_line(kind.aim(event)[0], 200)}"


def _heading(run_id: str, event: run.RunStarted | run.RunResumed) -> str:
    what = (
        f"Run {run_id}: {event.program or 'agent'}"
        if isinstance(event, run.RunStarted)
        else f"Resuming {run_id}"
    )
    model, effort = event.settings.binding.model, event.settings.effort
    model = f"{model} at {effort} effort" if model and effort else model
    mode = mode_of(event.settings.rules)
    how = f", with {model}" * bool(model) + f", in {mode} mode" * (mode != "default")
    return one_line(f"{what} in {event.settings.workspace}{how}", 400)


def _tail(output: str) -> list[str]:
    lines = output[-4000:].strip().split("\n")[-TAIL_LINES:]
    return [f"  | {as_redrawn(line)[:200]}" for line in lines if line.strip()]
