"""The routes of the morning review. They are the page's own, and change with it."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

import trio
from attrs import asdict
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route

from playbill_events.errors import UsageError
from playbill_hosts.api.abort import AbortSignal
from playbill_hosts.fleet.status import facts_of, survey
from playbill_hosts.landing.discarding import discard
from playbill_hosts.landing.results import Result, totals
from playbill_hosts.web.hub import HostingHub
from playbill_hosts.web.responses import fields_of, json_response
from playbill_hosts.web.reviewing import Desk
from playbill_hosts.web.submitting import read_list, submit_list
from playbill_projections.titles import title_of

T = TypeVar("T")


def review_routes(hub: HostingHub) -> list[BaseRoute]:
    served, in_thread = hub.served, trio.to_thread.run_sync
    desk = Desk(hub.store, served.home, served.workspace, hub.run_list)

    async def fleet(request: Request) -> Response:
        status = await in_thread(survey, hub.store)
        names = [batch.name for batch in status.batches]
        return json_response({"facts": facts_of(status), "batches": names})

    async def batch(request: Request) -> Response:
        try:
            return json_response(await in_thread(desk.batch, request.path_params["name"]))
        except UsageError as error:
            raise HTTPException(404, str(error)) from None

    async def run(request: Request) -> Response:
        return json_response(await in_thread(desk.run, await hub.find(request)))

    async def land(request: Request) -> Response:
        given = await fields_of(request, seen=dict, fix=bool, by_hand=bool)
        seen = given.get("seen", {})
        if not all(type(seq) is int and name.isprintable() for name, seq in seen.items()):
            raise HTTPException(400, '"seen" has the number of an event for each run.')
        how = {name: given.get(name, False) for name in ("fix", "by_hand")}
        return _outcome(await _abortable(partial(desk.land, seen, **how)))

    async def drop(request: Request) -> Response:
        discarding = discard(hub.store, served.home, [await hub.find(request)])
        return _outcome(await in_thread(list, discarding))

    async def preview(request: Request) -> Response:
        found = await in_thread(read_list, (await fields_of(request, tasks=str)).get("tasks", ""))
        return json_response(found | {"tasks": [title_of(task) for task in found["tasks"]]})

    async def submit(request: Request) -> Response:
        names = ("tasks", "program", "batch", "until", "setup", "batch_cost")
        order = await fields_of(request, **dict.fromkeys(names, str))
        warnings: list[str] = []
        work = partial(in_thread, submit_list, served, order, warnings.extend)
        batch = await hub.receipts.once(request, work)
        return json_response({"batch": batch, "warnings": warnings}, 201)

    return [
        Route("/page/fleet", fleet),
        Route("/page/batches/{name}", batch),
        Route("/page/batches", submit, methods=["POST"]),
        Route("/page/tasks", preview, methods=["POST"]),
        Route("/page/runs/{run}/review", run),
        Route("/page/runs/{run}/discard", drop, methods=["POST"]),
        Route("/page/land", land, methods=["POST"]),
    ]


def _outcome(results: list[Result]) -> Response:
    """It needs no receipt: a run is landed or discarded once, however often that is asked for."""
    return json_response({"results": [asdict(each) for each in results], "totals": totals(results)})


async def _abortable(work: Callable[..., T]) -> T:
    """Do blocking work that takes a `signal`, which is aborted if the server stops meanwhile."""
    signal = AbortSignal()

    async def abort_when_cancelled() -> None:
        try:
            await trio.sleep_forever()
        finally:
            signal.abort()

    try:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(abort_when_cancelled)
            result = await trio.to_thread.run_sync(partial(work, signal=signal))
            nursery.cancel_scope.cancel()
    except ExceptionGroup as group:
        raise group.exceptions[0] from None
    return result
