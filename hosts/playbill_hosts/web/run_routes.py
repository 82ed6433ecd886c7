"""The routes about one run, which the control socket and the web listener share."""

from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import BaseRoute, Route, WebSocketRoute
from starlette.websockets import WebSocket

from playbill_actors.protocol.frames import Command, Reply
from playbill_actors.protocol.port import Link, Refused
from playbill_actors.protocol.wire import parse_command
from playbill_hosts.web.responses import json_body, json_response
from playbill_hosts.web.sockets import converse
from playbill_hosts.web.target import Reach, Target


def control_routes(link: Link, steers: bool) -> list[BaseRoute]:
    """The control socket's routes. Unless it `steers`, it takes only replies."""

    async def send(command: Command) -> None:
        if not (steers or isinstance(command, Reply)):
            raise HTTPException(403, "Partial control takes replies only. Use --full-control.")
        await link.send(command)

    async def reach(connection: HTTPConnection) -> Target:
        return Target(link, link.frames, send)

    return run_routes("", reach)


def run_routes(prefix: str, reach: Reach) -> list[BaseRoute]:
    async def state(request: Request) -> Response:
        target = await reach(request)
        return json_response((await target.link.snapshot()).state)

    async def command(request: Request) -> Response:
        try:
            given = parse_command(await json_body(request))
        except Refused as error:
            raise HTTPException(400, str(error)) from None
        await (await reach(request)).send(given)
        return json_response({"ok": True})

    async def socket(websocket: WebSocket) -> None:
        await converse(websocket, reach)

    return [
        Route(f"{prefix}/state", state),
        Route(f"{prefix}/command", command, methods=["POST"]),
        WebSocketRoute(f"{prefix}/ws", socket),
    ]
