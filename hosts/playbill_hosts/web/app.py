"""The routes that every web listener has: the page, and what is read of or sent to one run."""

import tempfile
from pathlib import Path

import trio
from starlette.background import BackgroundTask
from starlette.requests import Request
from starlette.responses import FileResponse, Response
from starlette.routing import BaseRoute, Route

from playbill_actors.config.home import Home
from playbill_actors.runs.listing import local_settings
from playbill_events.base import Json
from playbill_events.codec import to_data
from playbill_events.errors import UsageError
from playbill_events.store.rows import RunInfo
from playbill_hosts.web.assets import asset_routes
from playbill_hosts.web.diffs import changed_files
from playbill_hosts.web.hub import Hub
from playbill_hosts.web.page_routes import page_routes
from playbill_hosts.web.responses import json_response
from playbill_hosts.web.run_routes import run_routes
from playbill_projections.marks import MARKS
from playbill_projections.text import suggestion


def client_routes(hub: Hub, home: Home) -> list[BaseRoute]:
    async def about(request: Request) -> Response:
        marks = {status: to_data(mark) for status, mark in MARKS.items()}
        return json_response({"run": hub.only_run, "marks": marks})

    async def commands(request: Request) -> Response:
        from playbill_hosts.web.completions import commands_data

        def listed(info: RunInfo) -> list[Json]:
            return commands_data(local_settings(hub.store, info), home, built_in=True)

        return json_response(await trio.to_thread.run_sync(listed, await hub.find(request)))

    async def changes(request: Request) -> Response:
        info, only = await hub.find(request), request.query_params.get("path")
        return json_response(await trio.to_thread.run_sync(changed_files, hub.store, info, only))

    async def export(request: Request) -> Response:
        from playbill_hosts.export.writing import FORMATS, export_run

        info, name = await hub.find(request), request.query_params.get("format")
        if name is None or name not in FORMATS:
            raise UsageError(f"Give a format. {suggestion(name or '', list(FORMATS))}")
        folder = tempfile.TemporaryDirectory(prefix="playbill-")
        path = Path(folder.name, "export")
        await trio.to_thread.run_sync(export_run, home, hub.store, info, name, path)
        filename = info.id + FORMATS[name].suffix
        return FileResponse(path, filename=filename, background=BackgroundTask(folder.cleanup))

    return [
        *asset_routes(),
        *run_routes("/runs/{run}", hub.reach),
        Route("/runs/{run}/changes", changes),
        Route("/runs/{run}/export", export),
        Route("/page/runs/{run}/commands", commands),
        Route("/page/about", about),
        *page_routes(hub),
    ]


def one_run_routes(run_id: str) -> list[BaseRoute]:
    async def about(request: Request) -> Response:
        return json_response({"run": run_id, "programs": []})

    return [Route("/about", about)]
