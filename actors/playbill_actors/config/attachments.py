"""Turns `@file` in typed text into that file's content."""

import base64
import re
from collections.abc import Callable, Sequence
from os import PathLike
from pathlib import Path

from playbill_actors.config.reading import encoding_of, image_type, read_start
from playbill_events.errors import UsageError
from playbill_events.messages import Image
from playbill_projections.text import head_and_tail

MAX_TEXT = 100_000
MAX_IMAGE = 5 * 1024 * 1024

_MENTION = re.compile(r'(?<!\S)@(?:"([^"\n]+)"|(\S+))')


def read_image(path: Path) -> Image:
    content = read_start(path, MAX_IMAGE + 1)
    if len(content) > MAX_IMAGE or not (media_type := image_type(content)):
        raise UsageError(
            f"{path} is not a PNG, JPEG, GIF or WebP image of up to 5 MB. Convert or shrink it."
        )
    return Image(media_type, base64.b64encode(content).decode())


class Pictures(tuple[Image, ...]):
    """Images that know the files which they were read from, since a policy may deny one."""

    files: tuple[Path, ...] = ()

    @classmethod
    def of(cls, given: Sequence[Image | str | PathLike[str]]) -> "Pictures":
        if isinstance(given, Pictures):
            return given
        made = cls(read_image(Path(i)) if isinstance(i, str | PathLike) else i for i in given)
        made.files = tuple(Path(i).absolute() for i in given if isinstance(i, str | PathLike))
        return made


def mentions_in(text: str) -> list[str]:
    names = (quoted or bare.rstrip(".,;:!?)") for quoted, bare in _MENTION.findall(text))
    return list(dict.fromkeys(names))


def attach(
    text: str, workspace: Path, check: Callable[[str], object] = str
) -> tuple[str, tuple[Image, ...], tuple[str, ...]]:
    """The whole text, the pictures, and the names of the files that are in the text.

    A mention of anything but a file in the workspace stays as it is. `check` may refuse a name.
    """
    parts, images = dict[str, str](), list[Image]()
    for name in mentions_in(text):
        try:
            path = (workspace / name).resolve()
            if not (path.is_relative_to(workspace) and path.is_file()):
                continue
            content = read_start(path, MAX_IMAGE)
        except (UsageError, OSError, ValueError, RuntimeError):
            continue
        check(name)
        if image_type(content):
            images.append(read_image(path))
            continue
        decoded = content.decode(encoding_of(content), "replace")
        if "\0" in decoded:
            raise UsageError(f"{name} is neither text nor a picture. Name it without the @.")
        parts[name] = f'<file path="{name}">\n{head_and_tail(decoded, MAX_TEXT)}\n</file>'
    return "\n\n".join([text, *parts.values()]), tuple(images), tuple(parts)
