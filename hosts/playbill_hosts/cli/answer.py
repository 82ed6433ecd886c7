"""`playbill answer`."""

from pathlib import Path

import click
from attrs import evolve

from playbill_actors.host import replies
from playbill_actors.protocol.frames import Reply
from playbill_actors.runs.listing import fold_run
from playbill_actors.secrets.known import Secrets
from playbill_events.errors import UsageError, quoted
from playbill_events.requests import RequestOpened
from playbill_hosts.cli.context import folder_option, stored_run
from playbill_hosts.cli.options import pairs
from playbill_hosts.cli.steering import acknowledge, deliver


@click.command("answer")
@click.argument("run")
@click.argument("answers", nargs=-1, required=True, metavar="ID=VALUE...")
@click.option("--by", default="", metavar="NAME", help="Who answers; by default your user name.")
@click.option("--evidence", default="", metavar="URL", help="Where the decision was made.")
@folder_option
def command(
    run: str, answers: tuple[str, ...], by: str, evidence: str, folder: Path | None
) -> None:
    """Answer what RUN waits for. ID is a request, question or step id.

    A gate or a permission takes true or false; a multiple choice, values with commas between.
    Where two requests have a question of the same id, name it as REQUEST.QUESTION.

    \b
    Example:
      playbill answer last ship=true --by maintainer
    """
    given = pairs(answers, "answer")
    with stored_run(run, anywhere=False, folder=folder) as (store, info):
        requests = [held.request for held in fold_run(store, info).pending.values()]
        obstacle, *_ = (
            deliver(store, info, evolve(reply, by=by, evidence=evidence))
            for reply in _replies(requests, given, info.id)
        )
        acknowledge(store, info, "Answered.", obstacle)


def _replies(requests: list[RequestOpened], given: dict[str, str], run_id: str) -> list[Reply]:
    """Check every answer before any is sent."""
    chosen: dict[str, RequestOpened] = {}
    for name in given:
        fitting = [r for r in requests if name in (r.id, r.step) or _question(r, name)]
        if len(fitting) != 1:
            listed = "; ".join(map(_names, fitting or requests)) or "nothing"
            problem = "fits several requests, so use a request id" if fitting else "is not open"
            raise UsageError(f"{quoted(name)} {problem}. Run {run_id} waits for: {listed}.")
        chosen[fitting[0].id] = fitting[0]
    found = []
    for request in chosen.values():
        own = {_question(request, name) or name: value for name, value in given.items()}
        reply = replies.scripted(request, own)
        if reply is None:
            needed = " ".join(f"{question.id}=VALUE" for question in request.questions)
            raise UsageError(f"Answer the questions of {request.id} together: {needed}.")
        replies.accept(request, reply, "", Secrets())
        found.append(reply)
    return found


def _question(request: RequestOpened, name: str) -> str:
    """The id of the question that `name` stands for in this request, if it stands for one."""
    return next((q.id for q in request.questions if name in (q.id, f"{request.id}.{q.id}")), "")


def _names(request: RequestOpened) -> str:
    questions = ", ".join(question.id for question in request.questions)
    return f"{request.id} ({request.kind} {request.step or questions})"
