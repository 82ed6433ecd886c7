"""The routes of the web listener."""

import tempfile
from pathlib import Path

import trio
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from playbill_actors.config.home import Home
from playbill_actors.protocol.wire import parse_command
from playbill_actors.runs.listing import summary_of
from playbill_events.base import Json
from playbill_events.errors import UsageError
from playbill_hosts.api.serve_options import Described, ServeOptions
from playbill_hosts.web.hub import HostingHub, Hub
from playbill_hosts.web.responses import json_body, json_response
from playbill_hosts.web.run_routes import run_routes
from playbill_hosts.web.view import changed_files
from playbill_projections.text import suggestion

STATIC = Path(__file__).parent / "static"
LISTED = 200
"""Runs in the list, beyond those that wait for a person."""


def client_routes(hub: Hub, home: Home) -> list[BaseRoute]:
    """The client, and what it reads of a run."""

    async def index(request: Request) -> Response:
        return FileResponse(STATIC / "index.html")

    async def changes(request: Request) -> Response:
        info = await hub.find(request.path_params["run"])
        return json_response(await trio.to_thread.run_sync(changed_files, hub.store, info))

    async def export(request: Request) -> Response:
        from playbill_hosts.export.writing import FORMATS, export_run

        info, name = await hub.find(request.path_params["run"]), request.query_params.get("format")
        if name is None or name not in FORMATS:
            raise UsageError(f"Give a format. {suggestion(name or '', list(FORMATS))}")
        folder = tempfile.TemporaryDirectory(prefix="playbill-")
        path = Path(folder.name, "export")
        await trio.to_thread.run_sync(export_run, home, hub.store, info, name, path)
        filename = info.id + FORMATS[name].suffix
        return FileResponse(path, filename=filename, background=BackgroundTask(folder.cleanup))

    return [
        Route("/", index),
        Mount("/static", StaticFiles(directory=STATIC)),
        *run_routes("/runs/{run}", hub.reach),
        Route("/runs/{run}/changes", changes),
        Route("/runs/{run}/export", export),
    ]


def one_run_routes(run_id: str) -> list[BaseRoute]:
    async def about(request: Request) -> Response:
        return json_response({"run": run_id, "programs": []})

    return [Route("/about", about)]


def hosting_routes(hub: HostingHub) -> list[BaseRoute]:
    """Listing, starting and resuming runs."""

    served = hub.served

    async def about(request: Request) -> Response:
        programs = await trio.to_thread.run_sync(served.programs)
        listed = [_program(each, served) for each in programs.values()]
        folder = str(served.workspace)
        return json_response({"workspace": folder, "program": served.program, "programs": listed})

    def summaries() -> list[Json]:
        return [
            summary_of(hub.store, info)
            for place, info in enumerate(hub.store.runs())
            if place < LISTED or info.summary.get("pending")
        ]

    async def runs(request: Request) -> Response:
        return json_response(await trio.to_thread.run_sync(summaries))

    async def fleet(request: Request) -> Response:
        from playbill_hosts.fleet.status import glance

        return json_response(await trio.to_thread.run_sync(glance, hub.store))

    async def start(request: Request) -> Response:
        program, message, values = _start_request(await json_body(request), served.program)
        # Only names: a path would be trusted, and may be any file that a model has written.
        if program not in (known := await trio.to_thread.run_sync(served.programs)):
            raise UsageError(f"There is no such program. {suggestion(program[:100], list(known))}")
        return json_response({"id": await hub.start(program, message, values)}, 201)

    async def resume(request: Request) -> Response:
        await hub.supervisor.resume(await hub.find(request.path_params["run"]))
        return json_response({"ok": True})

    return [
        Route("/about", about),
        Route("/fleet", fleet),
        Route("/runs", runs),
        Route("/runs", start, methods=["POST"]),
        Route("/runs/{run}/resume", resume, methods=["POST"]),
    ]


def _program(program: Described, served: ServeOptions) -> dict[str, Json]:
    inputs, given = [], served.options.values if program.name == served.program else {}
    for each in program.inputs:
        default = given.get(each.name, each.default)
        hint = " | ".join(map(str, each.choices)) or ("" if default is None else str(default))
        inputs.append(
            {
                "name": each.name,
                "description": each.description,
                "required": default is None,
                "placeholder": "detected" if "{{" in hint else hint,
            }
        )
    return {"name": program.name, "description": program.description, "inputs": inputs}


def _start_request(body: Json, default: str) -> tuple[str, str | None, dict[str, Json]]:
    types = {"program": str, "message": str, "values": dict}
    if not isinstance(body, dict) or not all(type(v) is types.get(k) for k, v in body.items()):
        raise HTTPException(400, 'Send {"program": NAME, "message": TEXT, "values": {…}}.')
    message = None
    if body.get("message", "").strip():
        message = getattr(parse_command({"text": body["message"]}), "text", None)
    return body.get("program", default), message, body.get("values", {})
