"""In a fork, a program's own effect waits for a person if it names the parent's folder."""

import json
import posixpath

from playbill_actors.permissions import parent_folders
from playbill_actors.runner import closing
from playbill_actors.runner.node import StepOutcome
from playbill_actors.runner.state import ProgramState
from playbill_actors.runtime.actor import Decided
from playbill_events.base import Json
from playbill_events.effects import STEP_INTENTS
from playbill_events.program import PROGRAM, ReportStarted, StepFinished
from playbill_events.requests import Question, RequestOpened


def guarded(state: ProgramState, decided: Decided) -> Decided:
    """The decision itself, or the request that it needs first, or what follows from a no."""
    data: Json
    event = decided.event
    env, start = getattr(event, "env", {}), getattr(event, "dir", "")
    match event:
        case _ if kind := STEP_INTENTS.get(type(event)):
            name, given = kind.aim(event)
            spelled = f"{name} with {json.dumps(given, ensure_ascii=False)}"
            what, data = given if isinstance(given, str) else spelled, [given, env]
        case ReportStarted() if event.file:
            what, data = f"Write the report {event.file}", event.file
        case _:
            return decided
    run, path = state.run, decided.path
    directory = posixpath.join(run.settings.workspace, start)
    words = [".", *parent_folders.words_in(data)]
    folder = parent_folders.in_text(run, data) or parent_folders.in_paths(run, words, directory)
    if not folder:
        return decided
    why = parent_folders.objection(run, folder)
    setting = [f"{name}={value}" for name, value in env.items()] + [f"In {start}"] * bool(start)
    detail = "\n".join([what, *setting])
    subject = "the report" if path == PROGRAM else f"step {path}"
    allowed = state.consents.get(path, "")
    if allowed == detail:
        return decided
    if allowed is None:
        reason = f"Permission was denied for {subject}: {why}."
        if path == PROGRAM:
            return closing.failed(StepOutcome("aborted", reason, seq=run.seq))
        return Decided(path, StepFinished("aborted", reason))
    question = Question("allow", f"Allow {subject}? ({why})", "confirm")
    request = RequestOpened(run.next_request_id, "permission", (question,), True, detail=detail)
    return Decided(path, request)
