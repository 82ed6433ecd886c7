"""The file of an export, which appears whole or not at all."""

import os
import stat
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from playbill_actors.config.writing import replacing
from playbill_events.errors import UsageError, cannot
from playbill_projections.exports.subject import Piece

_BUFFERED = 1 << 18


@contextmanager
def destination(path: Path | None) -> Iterator[IO[bytes]]:
    """Standard output for None. A failed export leaves an existing file as it was."""
    try:
        if path is None:
            yield sys.stdout.buffer
            sys.stdout.buffer.flush()
        elif os.path.lexists(path) and not stat.S_ISREG(path.lstat().st_mode):
            # A device, a pipe or a link, such as /dev/stdout, must not be replaced.
            with path.open("wb") as file:
                yield file
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(f".playbill-{os.urandom(6).hex()}.part")
            with replacing(path, draft) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UsageError(cannot(f"write {path or 'the export'}", error)) from None


def assemble(pieces: Iterable[Piece], file: IO[bytes]) -> None:
    """Write section 0 as it comes, and the others after it, in order. They wait on disk."""
    held: dict[int, list[str]] = {}
    extents: dict[int, list[tuple[int, int]]] = {}
    size = 0
    with tempfile.SpooledTemporaryFile(_BUFFERED) as spool:

        def spill() -> None:
            for section, texts in held.items():
                content = "".join(texts).encode(errors="replace")
                if section:
                    extents.setdefault(section, []).append((spool.tell(), len(content)))
                (spool if section else file).write(content)
            held.clear()

        for section, text in pieces:
            held.setdefault(section, []).append(text)
            size += len(text)
            if size > _BUFFERED:
                spill()
                size = 0
        spill()
        for section in sorted(extents):
            for offset, length in extents[section]:
                spool.seek(offset)
                file.write(spool.read(length))
