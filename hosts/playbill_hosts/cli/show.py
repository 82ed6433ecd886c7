"""`playbill show`."""

import json
from collections.abc import Iterator
from pathlib import Path

import click

from playbill_actors.runs.listing import UpToDamage, status_of
from playbill_events.base import Json
from playbill_events.codec import to_data
from playbill_events.errors import UsageError
from playbill_events.messages import AssistantMessage, ToolResult
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.cli.context import folder_option, stored_run
from playbill_hosts.cli.saying import say_next, say_next_for
from playbill_hosts.terminal.hints import hint
from playbill_projections.checks import Check, check_lines
from playbill_projections.landing import landing_words
from playbill_projections.run_state import RunState
from playbill_projections.run_summary import describe
from playbill_projections.steps import StepTree, steps_data
from playbill_projections.text import count, moment, money, one_line, printable
from playbill_projections.unmet import Unmet, unmet_lines
from playbill_projections.unrecorded import no_files

SHOWN_STEPS = 60
SHOWN_UNMET = 40


@click.command("show")
@click.argument("run")
@click.option("--at", type=int, metavar="SEQ", help="At this event, with what the model saw.")
@click.option("--json", "as_json", is_flag=True, help="Print one object.")
@folder_option
def command(run: str, at: int | None, as_json: bool, folder: Path | None) -> None:
    """Show the state of RUN: its steps, what it spent and changed, and what it waits for.

    \b
    Examples:
      playbill show last
      playbill show last --at 42
    """
    with stored_run(run, folder=folder) as (store, info):
        if at is not None and not 1 <= at <= info.head:
            raise UsageError(
                f"Run {info.id} has events 1 to {info.head}, so none at {at}. Give one of those."
            )
        state, steps, actor = RunState(), StepTree(), ""
        sound = UpToDamage()
        for record in sound(store.records(info, upto=at)):
            state.evolve(record)
            steps.evolve(record)
            actor = record.actor
        shown = describe(state) | {"id": info.id, "steps": steps_data(steps)}
        if sound.damage:
            shown["damage"] = {"seq": sound.damage.seq, "problem": sound.damage.problem}
        elif at is not None:
            shown["model_saw"] = _model_saw(store, info, at, actor)
        elif state.status == "running" and status_of(store, info) == "crashed":
            shown["status"] = "crashed"
    print(json.dumps(shown) if as_json else printable("\n".join(_lines(shown))))
    sound.report()
    if at is None or not info.workspace:
        say_next_for(info.id)
    else:
        say_next(hint("fork", info.id, "--at", at, does="goes on from there, as a new run"))


def _model_saw(store: Store, info: RunInfo, at: int, actor: str) -> Json:
    from playbill_actors.runs.model_view import model_view

    view = model_view(store, info, at, actor)
    if view is None:
        return None
    roles: dict[type, str] = {AssistantMessage: "assistant", ToolResult: "tool"}
    return {
        "seq": view.seq,
        "actor": view.actor,
        "model": view.model,
        "system": view.system,
        "tools": [to_data(tool) for tool in view.tools],
        "messages": [{"role": roles.get(type(m), "user"), **to_data(m)} for m in view.messages],
    }


def _lines(run: dict[str, Json]) -> Iterator[str]:
    usage, failure = run["usage"], run["failure"]
    why = f"{failure['message']} (event {failure['seq']})" if failure else run["reason"]
    others = run["usage_by_model"]
    fell_back = any(model in others for model in run["settings"]["fallbacks"])
    policies = dict.fromkeys(each["file"] for each in run["settings"]["policies"])
    rows = {
        "Run": run["id"] + (f", forked from {run['parent']}" if run["parent"] else ""),
        "Title": run["title"],
        "Program": run["program"] or "none (a lone agent)",
        "Status": f"{run['status']}: {why}" if why else run["status"],
        **({"Landing": landing_words(run["landing"])} if run["landing"] else {}),
        "Workspace": run["workspace"],
        **({"Branch": run["branch"]} if run["branch"] else {}),
        **({"Pull": run["pull_request"]} if run.get("pull_request") else {}),
        "Model": run["model"] or "none",
        **({"Effort": effort} if (effort := run["settings"]["effort"]) else {}),
        **({"Policy": ", ".join(policies)} if policies else {}),
        **({"Used": ", ".join(others)} if fell_back else {}),
        **({"Wakes": moment(run["wakes_at"])} if run["wakes_at"] else {}),
        "Started": f"{run['created']}; {count(run['events'], 'event')} in {run['seconds']:.1f} s",
        "Tokens": f"{usage['input_tokens']:,} in, {usage['output_tokens']:,} out, "
        f"over {count(run['calls'], 'model call')}",
        "Cost": money(usage["cost"]) if usage["priced"] or not others else "unknown",
        "Changed": ", ".join(run["files"]) or no_files(run["file_notes"]),
    }
    yield from (f"{name + ':':<11}{one_line(text, 2000)}" for name, text in rows.items())
    yield from (f"{'':<11}{one_line(note, 2000)}" for note in run["file_notes"])
    checks = [Check(**check) for check in run["checks"]]
    yield from (f"{'Check:':<11}{line}" for line in check_lines(checks, SHOWN_STEPS))
    if steps := run["steps"]:
        yield "\nSteps"
        for step in steps[:SHOWN_STEPS]:
            name = "  " * (step["depth"] + 1) + step["path"].rpartition("/")[2]
            yield f"{name:<30} {step['status']}  {one_line(step['reason'])}".rstrip()
        if len(steps) > SHOWN_STEPS:
            yield f"  and {len(steps) - SHOWN_STEPS} more; --json has them all"
    if unmet := [Unmet(**need) for need in run["unmet"]]:
        yield "\nUnmet"
        yield from (f"  {line}" for line in unmet_lines(unmet, SHOWN_UNMET))
    for request in run["pending"]:
        yield f"\nWaiting for {request['id']} ({request['kind']})"
        for question in request["questions"]:
            options = f" [{', '.join(question['options'])}]" if question["options"] else ""
            # It may be the model's text, which must not pass for a line of ours.
            yield f"  {question['id']}: {question['prompt']}{options}".replace("\n", "\n    ")
        yield from (f"  | {line}" for line in request["detail"].splitlines())
    if saw := run.get("model_saw"):
        yield from _request_lines(saw)


def _request_lines(saw: dict[str, Json]) -> Iterator[str]:
    yield f"\nWhat {saw['model']} saw at event {saw['seq']} ({saw['actor']})"
    yield f"\n--- system\n{saw['system']}"
    yield f"\n--- tools\n{', '.join(tool['name'] for tool in saw['tools'])}"
    for message in saw["messages"]:
        yield f"\n--- {message['role']} {message.get('name', '')}".rstrip()
        yield from filter(None, [message["text"]])
        yield from (f"{c['name']} {json.dumps(c['arguments'])}" for c in message.get("calls", ()))
        yield from (f"({image['media_type']})" for image in message.get("images", ()))
