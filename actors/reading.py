"""Reads text files as people really save them, and says plainly what is wrong with one."""

import codecs
import json
import tomllib
from pathlib import Path

from playbill.events.base import Json
from playbill.events.errors import UsageError

MAX_BYTES = 4 * 1024 * 1024


def decode_text(content: bytes, name: object) -> str:
    """UTF-8, or UTF-16 with a byte order mark, with any line ends."""
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeError:
        raise UsageError(f"{name} is not UTF-8 text. Save it as UTF-8.") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: Path, limit: int = MAX_BYTES) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    if len(content) > limit:
        raise UsageError(f"{path} is larger than the limit of {limit:,} bytes.")
    return decode_text(content, path)


def parse_toml(text: str, name: object) -> dict[str, Json]:
    try:
        return tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{name} is not valid TOML: {error}.") from None


def parse_json(text: str, name: object) -> Json:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name} is not valid JSON: {error}.") from None


def suggestion(word: str, known: list[str]) -> str:
    """A sentence that points from a wrong name to the right ones."""
    from difflib import get_close_matches

    if close := get_close_matches(word, known, n=1):
        return f'Did you mean "{close[0]}"?'
    return f"Choose from: {', '.join(sorted(known))}." if known else ""
