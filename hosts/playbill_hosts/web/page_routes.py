"""What the page reads of one run. These routes are its own, and change with it."""

import json
from contextlib import suppress
from functools import partial

import trio
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket, WebSocketDisconnect

from playbill_actors.runs.listing import UpToDamage
from playbill_events.codec import record_data
from playbill_events.errors import PlaybillError
from playbill_hosts.web.hub import Hub
from playbill_hosts.web.request_cards import what_became_of
from playbill_hosts.web.responses import fields_of, json_response, number_in
from playbill_hosts.web.view import RunView

VIEW_PERIOD = 0.08
QUIET_PERIOD = 0.5
"""Neither a crash nor a change of frontend logs anything, so a view looks again this often."""
EVENTS = 100
COLOURED = 1000
"""Lines in one request for colours."""


def page_routes(hub: Hub) -> list[BaseRoute]:
    async def entries(request: Request) -> Response:
        view = RunView(hub.store, await hub.find(request))
        after, upto = (number_in(request, name, None) for name in ("after", "upto"))
        return json_response(await trio.to_thread.run_sync(view.stretch, after, upto))

    async def events(request: Request) -> Response:
        info = await hub.find(request)
        upto = min(number_in(request, "upto", None) or info.head, info.head)
        records = UpToDamage()(hub.store.records(info, max(upto - EVENTS, 0), upto))
        return json_response(await trio.to_thread.run_sync(list, map(record_data, records)))

    async def settlement(request: Request) -> Response:
        asked = await hub.find(request), request.path_params["id"]
        after = number_in(request, "after", None) or 0
        return json_response(
            await trio.to_thread.run_sync(what_became_of, hub.store, *asked, after)
        )

    async def colours(request: Request) -> Response:
        from playbill_hosts.web.colours import colour

        given = await fields_of(request, path=str, text=str)
        lines = given.get("text", "").split("\n")[:COLOURED]
        return json_response(await trio.to_thread.run_sync(colour, given.get("path", ""), lines))

    return [
        WebSocketRoute("/page/runs/{run}/view", partial(_follow, hub)),
        Route("/page/runs/{run}/entries", entries),
        Route("/page/runs/{run}/events", events),
        Route("/page/runs/{run}/requests/{id}", settlement),
        Route("/page/colours", colours, methods=["POST"]),
    ]


async def _follow(hub: Hub, websocket: WebSocket) -> None:
    """Send a view whenever it changes, or else why there can be none. Nothing comes back."""
    await websocket.accept("playbill" if "playbill" in websocket.scope["subprotocols"] else None)

    async def listen() -> None:
        while (await websocket.receive())["type"] == "websocket.receive":
            pass
        nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(listen)
        with suppress(WebSocketDisconnect, RuntimeError):
            try:
                await _show(hub, websocket)
            except (PlaybillError, HTTPException) as error:
                missing = isinstance(error, HTTPException)
                problem = error.detail if isinstance(error, HTTPException) else str(error)
                await websocket.send_text(json.dumps({"problem": problem, "missing": missing}))
            await websocket.close()
        nursery.cancel_scope.deadline = trio.current_time() + 1


async def _show(hub: Hub, websocket: WebSocket) -> None:
    info = await hub.find(websocket)
    view = RunView(hub.store, info)
    # Its own limiter, so that many open tabs cannot keep a commit from its thread.
    in_thread = partial(trio.to_thread.run_sync, limiter=trio.CapacityLimiter(1))
    try:
        while True:
            last = hub.closing
            if data := await in_thread(view.update, await hub.standing(info)):
                await websocket.send_text(json.dumps(data))
            if last:
                return
            await trio.sleep(VIEW_PERIOD)
            if view.exact and not hub.closing:
                await in_thread(hub.store.wait, info.uid, view.seq, QUIET_PERIOD)
    finally:
        with trio.CancelScope(shield=True):
            await in_thread(view.close)
