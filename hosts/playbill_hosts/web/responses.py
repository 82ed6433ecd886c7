"""Request bodies in, JSON and errors out. Every error is an `error` frame."""

import json

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.routing import BaseRoute

from playbill_actors.protocol.frames import Error
from playbill_actors.protocol.port import Refused
from playbill_actors.protocol.wire import MAX_FRAME, OVERSIZED, frame_data, read_json
from playbill_events.base import Json
from playbill_events.errors import PlaybillError, RunHeld, UsageError

_SHAPES = {str: "TEXT", dict: "{…}", list: "[…]", bool: "true"}


def json_response(data: Json, status: int = 200) -> Response:
    return Response(json.dumps(data) + "\n", status, media_type="application/json")


def error_response(status: int, message: str) -> Response:
    return json_response(frame_data(Error(message)), status)


async def json_body(request: Request) -> Json:
    """The body as JSON, whatever its Content-Type says, since `curl -d` calls it a form."""
    if len(body := await request.body()) > MAX_FRAME:
        raise HTTPException(413, OVERSIZED)
    try:
        return read_json(body)
    except Refused as error:
        raise HTTPException(400, str(error)) from None


def number_in(connection: HTTPConnection, name: str, default: int | None) -> int | None:
    text = connection.query_params.get(name)
    if text is None:
        return default
    if not (text.isascii() and text.isdigit() and len(text) < 16):
        raise UsageError(f'"{name}" must be a whole number.')
    return int(text)


async def fields_of(request: Request, **types: type) -> dict[str, Json]:
    """The body as an object with no other keys than these, each of its type."""
    body = await json_body(request)
    if not isinstance(body, dict) or not all(type(v) is types.get(k) for k, v in body.items()):
        shape = ", ".join(f'"{name}": {_SHAPES[kind]}' for name, kind in types.items())
        raise HTTPException(400, f"Send {{{shape}}}.")
    return body


def application(routes: list[BaseRoute]) -> Starlette:
    failures = (HTTPException, PlaybillError)
    return Starlette(routes=routes, exception_handlers=dict.fromkeys(failures, _explain))


async def _explain(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException():
            return error_response(error.status_code, error.detail)
        case Refused() | RunHeld():
            return error_response(409, str(error))
        case UsageError():
            return error_response(400, str(error))
    return error_response(500, str(error))
