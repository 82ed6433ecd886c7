"""The routes of `playbill serve` alone: listing, starting and resuming runs."""

from functools import partial

import trio
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from playbill_actors.runs.listing import summary_of
from playbill_events.base import Json
from playbill_events.errors import UsageError
from playbill_hosts.fleet.status import glance
from playbill_hosts.web.history_routes import history_routes
from playbill_hosts.web.hub import HostingHub
from playbill_hosts.web.receipts import repeatable
from playbill_hosts.web.responses import fields_of, json_response
from playbill_hosts.web.review_routes import review_routes
from playbill_hosts.web.run_list import NEEDS, Search
from playbill_hosts.web.starting import check_order, for_the_form, program_data

LISTED = 200
"""Runs that `GET /runs` gives, beyond those that wait for a person."""


def hosting_routes(hub: HostingHub) -> list[BaseRoute]:
    served, run_list = hub.served, hub.run_list

    async def about(request: Request) -> Response:
        programs = await trio.to_thread.run_sync(served.programs)
        listed = [program_data(each, served) for each in programs.values()]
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

    async def listed(request: Request) -> Response:
        words, status, batch, before = (
            request.query_params.get(name, "").replace("\0", "")[:500]
            for name in ("words", "status", "batch", "before")
        )
        search = Search(tuple(words.lower().split()[:20]), status, batch)
        found = await trio.to_thread.run_sync(run_list.page, search, before)
        if search == Search() and not before:
            found["needing"] = await trio.to_thread.run_sync(run_list.page, Search(status=NEEDS))
        return json_response(found)

    async def fleet(request: Request) -> Response:
        return json_response(await trio.to_thread.run_sync(glance, hub.store))

    async def commands(request: Request) -> Response:
        from playbill_hosts.web.completions import commands_data

        def listed() -> list[Json]:
            return commands_data(served.settings(), served.home, built_in=False)

        return json_response(await trio.to_thread.run_sync(listed))

    async def start(request: Request) -> Response:
        order = await fields_of(request, program=str, message=str, values=dict, strict=bool)

        async def work() -> Json:
            program, message = await trio.to_thread.run_sync(check_order, served, order)
            try:
                values, strict = order.get("values", {}), order.get("strict", False)
                return {"id": await hub.start(program, message, values, strict=strict)}
            except UsageError as error:
                raise for_the_form(error) from None

        return json_response(await hub.receipts.once(request, work), 201)

    async def resume(request: Request) -> Response:
        info = await hub.find(request)
        await hub.receipts.once(request, partial(hub.go_on, info), info, repeatable)
        return json_response({"ok": True})

    async def budget(request: Request) -> Response:
        info, given = await hub.find(request), await fields_of(request, id=str, limit=str)
        work = partial(hub.raise_budget, info, given.get("id", ""), given.get("limit", ""))
        await hub.receipts.once(request, work, info, repeatable)
        return json_response({"ok": True})

    async def take_over(request: Request) -> Response:
        info = await hub.find(request)
        await hub.receipts.once(request, partial(hub.take_over, info), info, repeatable)
        return json_response({"ok": True})

    return [
        Route("/page/commands", commands),
        Route("/about", about),
        Route("/fleet", fleet),
        Route("/runs", runs),
        Route("/runs", start, methods=["POST"]),
        Route("/runs/{run}/resume", resume, methods=["POST"]),
        Route("/page/runs", listed),
        Route("/page/runs/{run}/budget", budget, methods=["POST"]),
        Route("/page/runs/{run}/take-over", take_over, methods=["POST"]),
        *review_routes(hub),
        *history_routes(hub),
    ]
