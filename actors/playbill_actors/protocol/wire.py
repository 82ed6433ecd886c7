"""Frames and commands as JSON: `{"kind": K, "data": D}`.

Reading is strict. Nothing is coerced and no unknown key is dropped, so a client with a typing
mistake hears of it, and the string "false" never grants anything.
"""

import base64
import json
import re
from collections.abc import Callable, Mapping
from typing import TypeVar

import attrs

from playbill_actors.config.reading import IMAGE_TYPES, refuse_number, suggestion
from playbill_actors.protocol.frames import (
    PROTOCOL,
    Abort,
    Cancel,
    Command,
    Error,
    Frame,
    Inject,
    Ready,
    Reply,
    Shutdown,
    Snapshot,
    Submit,
)
from playbill_actors.protocol.port import Refused
from playbill_events.base import Json, Record
from playbill_events.codec import record_data, to_data
from playbill_events.messages import Image
from playbill_events.requests import RequestOpened
from playbill_projections.text import one_line

MAX_FRAME = 8 * 1024 * 1024
"""Bytes in one frame from a frontend."""
MAX_TEXT = 1_500_000
"""Characters in any one text."""
MAX_IMAGES = 20
OVERSIZED = f"The frame is larger than the limit of {MAX_FRAME:,} bytes. Send less at once."

FRAME_KINDS: dict[type, str] = {
    Ready: "ready",
    Snapshot: "snapshot",
    Record: "event",
    RequestOpened: "request",
    Error: "error",
}
COMMAND_KINDS: dict[type, str] = {
    Submit: "submit",
    Inject: "inject",
    Cancel: "cancel",
    Reply: "reply",
    Shutdown: "shutdown",
    Abort: "abort",
}
_COMMANDS = {kind: cls for cls, kind in COMMAND_KINDS.items()}
_EXAMPLE = '{"kind": "submit", "data": {"text": "Hello"}}'
_SURROGATES = re.compile("[\ud800-\udfff]")
_TYPE_NAMES: dict[type, str] = {
    str: "a string",
    bool: "true or false",
    list: "an array",
    dict: "an object",
}
_to_json = json.JSONEncoder(separators=(",", ":")).encode
T = TypeVar("T")


def frame_data(frame: Frame) -> dict[str, Json]:
    data = record_data(frame) if isinstance(frame, Record) else to_data(frame)
    return {"kind": FRAME_KINDS[type(frame)], "data": data}


def frame_text(frame: Frame) -> str:
    """A frame as one line of ASCII, which no reader can split at a Unicode line separator."""
    return _to_json(frame_data(frame))


def command_data(command: Command) -> dict[str, Json]:
    return {"kind": COMMAND_KINDS[type(command)], "data": to_data(command)}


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
    _only(frame, ["kind", "data"], "a frame")
    kind = _typed(frame["kind"], str, "kind")
    if kind not in _COMMANDS:
        raise Refused(f'Unknown kind "{one_line(kind, 40)}". {_hint(kind, list(_COMMANDS))}')
    fields = {} if frame.get("data") is None else _typed(frame["data"], dict, "data")
    return _build(_COMMANDS[kind], fields, kind)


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
        _only(frame, ["confirmed"], "a confirmation")
        return Reply(None, _typed(frame["confirmed"], bool, "confirmed"))
    if "text" in frame:
        return _build(Submit, frame, "submit")
    raise Refused(f'A command needs "kind", "text" or "confirmed", as in {_EXAMPLE}.')


def _build(cls: type, fields: dict[str, Json], kind: str) -> Command:
    known = attrs.fields_dict(cls)
    _only(fields, list(known), kind)
    given = {"id": None, **fields} if cls is Reply else fields
    for name, field in known.items():
        if name not in given and field.default is attrs.NOTHING:
            raise Refused(f'{kind} needs "{name}" in its data.')
    command: Command = cls(**{k: _READERS.get(k, _text)(v, k) for k, v in given.items()})
    if isinstance(command, Submit | Inject) and not command.text.strip():  # noqa: SIM102
        if not getattr(command, "images", ()):
            raise Refused(f"{kind} needs some text.")
    return command


def _only(fields: Mapping[str, Json], known: list[str], where: str) -> None:
    for key in fields:
        if key not in known:
            raise Refused(f'Unknown key "{one_line(key, 40)}" in {where}. {_hint(key, known)}')


def _hint(word: str, known: list[str]) -> str:
    return suggestion(word[:40], known) or "It takes none."


def _typed(value: object, cls: type[T], name: str) -> T:
    if not isinstance(value, cls):
        raise Refused(f'"{name}" must be {_TYPE_NAMES[cls]}.')
    return value


def _text(value: object, name: str) -> str:
    text = _typed(value, str, name)
    if len(text) > MAX_TEXT:
        raise Refused(f'"{name}" is longer than the limit of {MAX_TEXT:,} characters.')
    # JSON can spell half a character, which UTF-8 cannot store.
    return _SURROGATES.sub("\ufffd", text)


def _answer(value: object, name: str, depth: int = 0) -> Json:
    if isinstance(value, str):
        return _text(value, name)
    if isinstance(value, dict) and depth == 0:
        return {_text(key, name): _answer(item, name, 1) for key, item in value.items()}
    if isinstance(value, list) and depth < 2:
        return [_answer(item, name, 2) for item in value]
    if isinstance(value, dict | list):
        raise Refused("The answer to a question is a string, a boolean or an array of strings.")
    return value


def _images(value: object, name: str) -> tuple[Image, ...]:
    items = [] if value is None else _typed(value, list, name)
    if len(items) > MAX_IMAGES:
        raise Refused(f"A submit takes at most {MAX_IMAGES} images.")
    return tuple(_image(item) for item in items)


def _image(item: object) -> Image:
    if not isinstance(item, dict) or item.keys() != {"media_type", "data"}:
        raise Refused('An image is an object of "media_type" and "data" (base64).')
    if item["media_type"] not in IMAGE_TYPES:
        raise Refused(f'An image\'s "media_type" is one of {", ".join(IMAGE_TYPES)}.')
    try:
        content = base64.b64decode(_typed(item["data"], str, "data"), validate=True)
    except ValueError:
        content = b""
    if not content:
        raise Refused('An image\'s "data" must be base64, without a data: prefix.')
    return Image(item["media_type"], item["data"])


_READERS: dict[str, Callable[[object, str], Json]] = {
    "id": lambda value, name: None if value is None else _text(value, name),
    "answer": _answer,
    "always": lambda value, name: _typed(value, bool, name),
    "images": _images,
}
"""By field name. Every other field is text."""
