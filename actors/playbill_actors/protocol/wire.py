"""Frames and commands as JSON: `{"kind": K, "data": D}`.

Reading is strict. Nothing is coerced and no unknown key is dropped, so a client with a typing
mistake hears of it, and the string "false" never grants anything.
"""

import base64
import json
import re
from typing import TypeVar, get_args

from playbill_actors.config.reading import IMAGE_TYPES, refuse_number
from playbill_actors.config.typed import Misfit, Reader
from playbill_actors.protocol import frames
from playbill_actors.protocol.frames import PROTOCOL, Command, Frame, Inject, Reply, Submit
from playbill_actors.protocol.port import Refused
from playbill_events.base import Json, Record
from playbill_events.classes import frozen
from playbill_events.codec import record_data, to_data
from playbill_events.messages import Image
from playbill_events.requests import RequestOpened
from playbill_projections.text import one_line, suggestion

MAX_FRAME = 8 * 1024 * 1024
"""Bytes in one frame from a frontend."""
MAX_TEXT = 1_500_000
"""Characters in any one text."""
MAX_IMAGES = 20
OVERSIZED = f"The frame is larger than the limit of {MAX_FRAME:,} bytes. Send less at once."

FRAME_KINDS: dict[type, str] = {
    frames.Ready: "ready",
    frames.Snapshot: "snapshot",
    Record: "event",
    RequestOpened: "request",
    frames.Error: "error",
}
COMMAND_KINDS: dict[type, str] = {cls: cls.__name__.lower() for cls in get_args(Command)}
_COMMANDS = {kind: cls for cls, kind in COMMAND_KINDS.items()}
_EXAMPLE = '{"kind": "submit", "data": {"text": "Hello"}}'
_SURROGATES = re.compile("[\ud800-\udfff]")
_READER = Reader(suggest=suggestion, keep_nulls=True)
_to_json = json.JSONEncoder(separators=(",", ":")).encode
T = TypeVar("T")


@frozen
class _Envelope:
    kind: str
    data: dict[str, Json] | None = None


@frozen
class _Confirmation:
    confirmed: bool


def frame_data(frame: Frame) -> dict[str, Json]:
    data = record_data(frame) if isinstance(frame, Record) else to_data(frame)
    return {"kind": FRAME_KINDS[type(frame)], "data": data}


def frame_text(frame: Frame) -> str:
    """A frame as one line of ASCII, which no reader can split at a Unicode line separator."""
    return _to_json(frame_data(frame))


def command_data(command: Command) -> dict[str, Json]:
    data = to_data(command)
    if data.get("strict") is False:
        # A writer of an earlier release, which may read this from an inbox, refuses the key.
        del data["strict"]
    return {"kind": COMMAND_KINDS[type(command)], "data": data}


def read_json(raw: bytes | str) -> Json:
    """One frame's worth of JSON from a frontend. Raises Refused."""
    if len(raw) > MAX_FRAME:
        raise Refused(OVERSIZED)
    try:
        text = raw if isinstance(raw, str) else raw.decode()
        return json.loads(text.lstrip("\ufeff"), parse_constant=refuse_number)
    except UnicodeError:
        raise Refused("The frame is not UTF-8 text.") from None
    except (ValueError, RecursionError) as error:
        raise Refused(f"The frame is not valid JSON: {error}.") from None


def read_command(raw: bytes | str) -> Command | None:
    """The command in a line or message, or None for a frontend's own `ready`. Raises Refused."""
    data = read_json(raw)
    _check_protocol(data)
    if isinstance(data, dict) and data.get("kind") == "ready":
        return None
    return parse_command(data)


def parse_command(data: object) -> Command:
    """The command that a frame or a shorthand stands for. Raises Refused."""
    if not isinstance(data, dict):
        raise Refused(f"A command is a JSON object, such as {_EXAMPLE}.")
    _check_protocol(data)
    frame = {key: value for key, value in data.items() if key != "protocol"}
    if "kind" not in frame:
        return _shorthand(frame)
    envelope = _read(_Envelope, frame)
    if (kind := envelope.kind) not in _COMMANDS:
        hint = suggestion(kind[:40], list(_COMMANDS))
        raise Refused(f'Unknown kind "{one_line(kind, 40)}". {hint}')
    return _build(kind, envelope.data or {})


def check_protocol(version: object) -> None:
    if type(version) is not int or version != PROTOCOL:
        raise Refused(
            f"Protocol version {one_line(repr(version), 20)} is not supported. "
            f"This Playbill speaks protocol version {PROTOCOL}."
        )


def _check_protocol(frame: object) -> None:
    if not isinstance(frame, dict):
        return
    check_protocol(frame.get("protocol", PROTOCOL))
    if frame.get("kind") == "ready" and isinstance(frame.get("data"), dict):
        check_protocol(frame["data"].get("protocol", PROTOCOL))


def _shorthand(frame: dict[str, Json]) -> Command:
    if "confirmed" in frame:
        return Reply(None, _read(_Confirmation, frame).confirmed)
    if "text" in frame:
        return _build("submit", frame)
    raise Refused(f'A command needs "kind", "text" or "confirmed", as in {_EXAMPLE}.')


def _read(cls: type[T], data: object, name: str = "") -> T:
    try:
        return _READER.read(cls, data, name)
    except Misfit as misfit:
        raise Refused(str(misfit)) from None


def _build(kind: str, fields: dict[str, Json]) -> Command:
    given = {key: _bounded(value, key) for key, value in fields.items()}
    if kind == "reply":
        given.setdefault("id", None)
    if kind == "submit" and given.get("images") is None:
        given["images"] = []
    command: Command = _read(_COMMANDS[kind], given, kind)
    images = command.images if isinstance(command, Submit) else ()
    for image in images:
        _check_image(image)
    if isinstance(command, Submit | Inject) and not (command.text.strip() or images):
        raise Refused(f"{kind} needs some text.")
    return command


def _bounded(value: Json, name: str, depth: int = 0) -> Json:
    """A field of a command, or a part of an answer, within the limits."""
    if isinstance(value, str):
        if len(value) > MAX_TEXT:
            field = one_line(name, 40)
            raise Refused(f'"{field}" is longer than the limit of {MAX_TEXT:,} characters.')
        # JSON can spell half a character, which UTF-8 cannot store.
        return _SURROGATES.sub("\ufffd", value)
    if name == "images" and isinstance(value, list) and len(value) > MAX_IMAGES:
        raise Refused(f"A submit takes at most {MAX_IMAGES} images.")
    if name != "answer" or not isinstance(value, dict | list):
        return value
    if isinstance(value, dict) and depth == 0:
        return {_bounded(key, name): _bounded(item, name, 1) for key, item in value.items()}
    if isinstance(value, list) and depth < 2:
        return [_bounded(item, name, 2) for item in value]
    raise Refused("The answer to a question is a string, a boolean or an array of strings.")


def _check_image(image: Image) -> None:
    if image.media_type not in IMAGE_TYPES:
        raise Refused(f'An image\'s "media_type" is one of {", ".join(IMAGE_TYPES)}.')
    try:
        content = base64.b64decode(image.data, validate=True)
    except ValueError:
        content = b""
    if not content:
        raise Refused('An image\'s "data" must be base64, without a data: prefix.')
