"""The dashboard's forms: what each asks, and what it then does."""

import asyncio
import math
import os
import shlex
from pathlib import Path

from attrs import evolve
from textual.app import App

from playbill_actors.commands.names import split_call
from playbill_actors.protocol.frames import Abort, Inject
from playbill_actors.runs.options import ProgramInput
from playbill_events.errors import UsageError, quoted
from playbill_events.settings import Binding, Budget
from playbill_events.store.rows import RunInfo
from playbill_hosts.dashboard.form_screen import Field, FormScreen
from playbill_hosts.dashboard.services import DashboardServices
from playbill_projections.text import one_line


def start_form(services: DashboardServices) -> FormScreen[RunInfo]:
    programs = services.programs()

    async def start(given: dict[str, str]) -> RunInfo:
        options = ProgramInput(
            given["folder"] or None,
            _inputs(given["inputs"]),
            Binding(given["model"]) if given["model"] else services.binding,
            message=given["message"] or None,
        )
        if split_call(given["message"]):
            from playbill_hosts.api.serve_options import ServeOptions

            here = evolve(options, home=services.home, environ=services.environ)
            vet = ServeOptions(given["program"], here).calls_a_file
            typed = await asyncio.to_thread(vet, given["message"], strict=True)
            options = evolve(options, typed=typed)
        return await services.host(given["program"], options)

    first = programs.get("chat") or next(iter(programs.values()))
    fields = [
        Field("program", "Program", first, choices=list(programs.items())),
        Field("message", "Message", hint="What to do; a chat can start without one"),
        Field("inputs", "Inputs", hint="NAME=VALUE …"),
        Field("folder", "Folder", hint="The current folder"),
        Field("model", "Model", hint="BACKEND/NAME; by default as in your settings"),
    ]
    return FormScreen("New run", "It runs for as long as this dashboard is open.", fields, start)


def fork_form(services: DashboardServices, info: RunInfo, seq: int) -> FormScreen[RunInfo]:
    async def fork(given: dict[str, str]) -> RunInfo:
        options = ProgramInput(
            given["folder"] or None,
            binding=Binding(given["model"]) if given["model"] else None,
            message=given["message"] or None,
            resume=info.id,
            fork_at=given["at"] or seq,
        )
        return await services.host(None, options)

    fields = [
        Field("message", "Message", hint="What to do differently, if anything"),
        Field("model", "Model", hint="The same"),
        Field("folder", "Folder", hint="A new one, with the files as they were then"),
        Field("at", "At", str(seq), "An event number or a step"),
    ]
    about = f"A new run goes on from there. {info.id} and its files stay as they are."
    return FormScreen("Fork", about, fields, fork)


def export_form(services: DashboardServices, info: RunInfo, app: App[object]) -> FormScreen[None]:
    from playbill_hosts.export.writing import FORMATS, export_run, file_name

    async def export(given: dict[str, str]) -> None:
        name = given["file"] or file_name(info.id, given["format"])
        if os.path.lexists(path := Path(os.path.expanduser(name))):
            raise UsageError(f"{path} exists already. Give another name.")
        latest = await asyncio.to_thread(services.store.run, info.uid) or info
        await asyncio.to_thread(
            export_run, services.home, services.store, latest, given["format"], path
        )
        app.notify(f"Wrote {one_line(str(path.absolute()), 300)}", markup=False)

    fields = [
        Field("format", "Format", "html", choices=[(name, name) for name in FORMATS]),
        Field("file", "File", hint="Named after the run, in the current folder"),
    ]
    return FormScreen("Export", f"Write {info.id} to a file.", fields, export)


def cancel_form(services: DashboardServices, info: RunInfo) -> FormScreen[None]:
    async def cancel(given: dict[str, str]) -> None:
        await services.deliver(info, Abort(given["reason"] or "cancelled"))

    fields = [Field("reason", "Reason", hint="For the log, if you like")]
    return FormScreen("Cancel a run", f"Abort {info.id}? It can be resumed.", fields, cancel)


def follow_up_form(services: DashboardServices, info: RunInfo) -> FormScreen[None]:
    async def send(given: dict[str, str]) -> None:
        await services.deliver(info, Inject(given["message"]))

    fields = [Field("message", "Message", hint="What else it should do")]
    return FormScreen("Follow up", f"The agent of {info.id} goes on with this.", fields, send)


def budget_form(
    services: DashboardServices, info: RunInfo, budget: Budget, why: str
) -> FormScreen[RunInfo]:
    limits = {
        "max_calls": ("Calls", budget.calls),
        "max_tokens": ("Tokens", budget.tokens),
        "max_cost": ("Dollars", budget.cost),
        "timeout": ("Seconds", budget.seconds),
    }

    async def resume(given: dict[str, str]) -> RunInfo:
        def whole(name: str) -> int | None:
            return math.ceil(_number(given[name])) if name in given else None

        cost = _number(given["max_cost"]) if "max_cost" in given else None
        options = ProgramInput(resume=info.id, max_cost=cost, timeout=whole("timeout"))
        options = evolve(options, max_calls=whole("max_calls"), max_tokens=whole("max_tokens"))
        return await services.host(None, options)

    fields = [Field(name, label, str(now)) for name, (label, now) in limits.items() if now]
    fields = fields or [Field("max_calls", "Calls", hint="In all, for the whole run")]
    return FormScreen("Resume with a larger budget", why, fields, resume)


def cap_form(services: DashboardServices, info: RunInfo, why: str) -> FormScreen[RunInfo]:
    async def resume(given: dict[str, str]) -> RunInfo:
        await services.raise_cap(info, _number(given.get("cap", "")))
        return info

    field = Field("cap", "Dollars", hint="In all, for the whole batch")
    return FormScreen("Raise the batch's cap", why, [field], resume)


def go_to_form(head: int) -> FormScreen[int]:
    async def go(given: dict[str, str]) -> int:
        return int(_number(given["event"]))

    return FormScreen("Go to", f"The run has events 1 to {head:,}.", [Field("event", "Event")], go)


def _number(text: str) -> float:
    try:
        number = float(text.replace(",", "").removeprefix("$"))
    except ValueError:
        number = 0
    if not 0 < number < math.inf:
        raise UsageError(f"Give a number above 0, not {quoted(text)}.")
    return number


def _inputs(text: str) -> dict[str, str]:
    try:
        pairs = [word.partition("=") for word in shlex.split(text)]
    except ValueError as error:
        raise UsageError(f"Inputs: {error}.") from None
    if not all(name and equals for name, equals, _ in pairs):
        raise UsageError('Write inputs as NAME=VALUE, such as test="pytest -q".')
    return {name: value for name, _, value in pairs}
