"""Reads files as people really save them, and says plainly what is wrong with one."""

import codecs
import json
import sys
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Literal, NoReturn

from playbill_actors.config.nesting import TOO_DEEP, check_depth, check_toml_keys
from playbill_events.base import Json
from playbill_events.errors import UsageError, cannot

MAX_BYTES = 4 * 1024 * 1024
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")

_MAGIC = {b"\x89PNG\r\n\x1a\n": "png", b"\xff\xd8\xff": "jpeg", b"GIF87a": "gif", b"GIF89a": "gif"}


def image_type(start: bytes) -> str | None:
    """Which of `IMAGE_TYPES` a file that begins with these bytes is."""
    if start.startswith(b"RIFF") and start[8:12] == b"WEBP":
        return "image/webp"
    return next((f"image/{kind}" for mark, kind in _MAGIC.items() if start.startswith(mark)), None)


def encoding_of(start: bytes) -> Literal["utf-16", "utf-8-sig"]:
    """The codec for text that begins with these bytes. Either one drops a byte order mark."""
    return "utf-16" if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8-sig"


def decode_text(content: bytes, name: object) -> str:
    """UTF-8, or UTF-16 with a byte order mark, with any line ends."""
    try:
        text = content.decode(encoding_of(content))
    except UnicodeError:
        raise UsageError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_start(path: Path, size: int) -> bytes:
    """Up to `size` bytes, so that a huge file is never held in memory."""
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError as error:
        raise UsageError(cannot(f"read {path}", error)) from None


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    return decode_text(_within(limit, read_start(path, limit + 1), path), path)


def read_stdin(what: str) -> str:
    content = _within(MAX_BYTES, sys.stdin.buffer.read(MAX_BYTES + 1), what)
    return decode_text(content, f"{what} on stdin")


def _within(limit: int, content: bytes, name: object) -> bytes:
    if len(content) > limit:
        raise UsageError(f"{name} is larger than the limit of {limit:,} bytes.")
    return content


def seconds_in(environ: Mapping[str, str], variable: str, default: float) -> float:
    with suppress(ValueError):
        if (seconds := float(environ.get(variable, "").strip() or default)) > 0:
            return seconds
    raise UsageError(f"{variable} must be a positive number of seconds.")


def parse_toml(text: str, name: object) -> dict[str, Json]:
    with _parsing(name, "TOML"):
        check_toml_keys(text)
        check_depth(data := tomllib.loads(text))
        return data


def parse_json(text: str, name: object) -> Json:
    with _parsing(name, "JSON"):
        check_depth(data := json.loads(text))
        return data


@contextmanager
def _parsing(name: object, language: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError) as error:
        cause = TOO_DEEP if isinstance(error, RecursionError) else error
        raise UsageError(f"{name} is not valid {language}: {cause}.") from None


def refuse_number(literal: str) -> NoReturn:
    """A `parse_constant` for the json module, which otherwise accepts NaN and Infinity."""
    raise ValueError(f"{literal} is no JSON value")
