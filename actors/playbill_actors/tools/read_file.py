"""The `read_file` tool."""

import base64
import io
import os
import stat
from collections.abc import Iterator
from functools import partial
from typing import TextIO

import trio
from attrs import evolve

from playbill_actors.config.built_in_tools import MAX_LINES, ReadArguments
from playbill_actors.config.reading import encoding_of, image_type
from playbill_actors.tools.paths import Place, locate, relocate
from playbill_actors.tools.protocol import BuiltInTool, ToolContext, ToolError, ToolOutcome
from playbill_actors.tools.seen import exact_digest, stamp
from playbill_events.messages import Image, ToolCall
from playbill_events.tools import FileSeen, Found, ToolInspected

MAX_CHARACTERS = 50_000
MAX_LINE = 4000
MAX_IMAGE = 3_750_000
"""In base64 this is 5 MB, the least that a vendor accepts."""

_QUICK = 256 * 1024
_COUNTED = 4_000_000
_SLACK = 16_384
"""Read this far past a cut, so that a secret which straddles it is still recognised."""


class ReadFile(BuiltInTool[ReadArguments]):
    """`read_file`: gives the model a file, or some of its lines."""

    repeatable = True

    async def inspect(self, call: ToolCall, context: ToolContext) -> ToolInspected:
        place = locate(context, call.name, "read", self.read(call).path)
        return ToolInspected(call.id, accesses=(place.access,))

    async def run(
        self, call: ToolCall, inspected: ToolInspected, context: ToolContext
    ) -> ToolOutcome:
        given = self.read(call)
        name, first, limit = given.path, given.offset or 1, min(given.limit or MAX_LINES, MAX_LINES)
        place = relocate(context, call.name, name, inspected)
        try:
            status = os.stat(place.path)
        except (FileNotFoundError, NotADirectoryError):
            raise ToolError(f"{place.shown} does not exist. Use glob to find files.") from None
        if stat.S_ISDIR(status.st_mode):
            return _list(place, context)
        if not stat.S_ISREG(status.st_mode):
            raise ToolError(f"{place.shown} is a device, pipe or socket, not a file.")

        # Both are taken first, so that a change during the read counts as one that was not seen.
        before, content = stamp(place), place.path.read_bytes() if status.st_size <= _QUICK else b""
        names = {str(place.path), os.path.join(context.directory, name)}
        context.run_context.env_files.learn_read(names, content)
        read = partial(_read, place, content, first, limit, min(MAX_CHARACTERS, context.room))
        if status.st_size <= _QUICK:
            found = read()
        else:
            found = await trio.to_thread.run_sync(read, abandon_on_cancel=True)
        if isinstance(found, Image):
            text, whole = f"{place.shown} ({found.media_type})", True
            outcome = ToolOutcome(text, images=(found,), found=Found(0))
        else:
            lines, total = found
            outcome = ToolOutcome(
                _numbered(place, first, lines, total, context), found=Found(len(lines))
            )
            whole = len(lines) == total and max(map(len, lines), default=0) <= MAX_LINE
        exact = exact_digest(place, content, context) if whole and content else ""
        return evolve(outcome, seen=FileSeen(place.shown, exact, "" if exact else before, whole))


def _numbered(
    place: Place, first: int, lines: list[str], total: int | None, context: ToolContext
) -> str:
    if not lines:
        return f"({place.shown} ends at line {total})" if total else "(empty file)"
    shown = context.run_context.secrets.redact("\n".join(lines)).split("\n")
    text = "\n".join([f"{n}\t{_cut(line)}" for n, line in enumerate(shown, first)])
    if total == first + len(lines) - 1:
        return text
    rest = f"The file has {total} lines" if total else "More follows"
    return f"{text}\n[{rest}. Go on with offset={first + len(lines)}.]"


def _cut(line: str) -> str:
    return line if len(line) <= MAX_LINE else f"{line[:MAX_LINE]}[… the line goes on …]"


def _list(place: Place, context: ToolContext) -> ToolOutcome:
    with os.scandir(place.path) as entries:
        names = sorted(entry.name + "/" * entry.is_dir() for entry in entries)
    more = [f"[… and {len(names) - 500:,} more …]"] if len(names) > 500 else []
    listing = "\n".join([f"{place.shown} is a folder:", *names[:500], *more])
    return ToolOutcome(context.run_context.secrets.redact(listing), found=Found(0))


def _read(
    place: Place, content: bytes, first: int, limit: int, room: int
) -> Image | tuple[list[str], int | None]:
    """An image, or some lines and how many there are, unless too many are left to count.

    `content` is all of a small file. Without it the file is read here.
    """
    with io.BytesIO(content) if content else open(place.path, "rb") as file:
        start = file.read(4096)
        if media_type := image_type(start):
            content = start + file.read(MAX_IMAGE)
            if len(content) > MAX_IMAGE:
                raise ToolError(f"{place.shown} is over {MAX_IMAGE:,} bytes. Make a smaller copy.")
            return Image(media_type, base64.b64encode(content).decode())
        encoding = encoding_of(start)
        if encoding != "utf-16" and start.count(0) > max(len(start) // 100, 8):
            raise ToolError(f"{place.shown} is a binary file. Use a command to look into it.")
        file.seek(0)
        with io.TextIOWrapper(file, encoding, "replace", newline="\n") as text:
            lines: list[str] = []
            size = total = 0
            for total, line in enumerate(_lines(text), 1):
                if total < first:
                    continue
                if len(lines) == limit or size > room:
                    rest = text.read(_COUNTED)
                    total += rest.count("\n") + (rest[-1:] not in ("", "\n"))
                    return lines, total if len(rest) < _COUNTED else None
                lines.append(line)
                size += min(len(line), MAX_LINE) + len(f"{total}\t\n")
            return lines, total


def _lines(text: TextIO) -> Iterator[str]:
    while line := text.readline(MAX_LINE + _SLACK):
        yield line.removesuffix("\n").removesuffix("\r")
        while line and not line.endswith("\n"):
            line = text.readline(1 << 20)
