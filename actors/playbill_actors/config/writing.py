"""Writes a file so that it appears whole or not at all."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_BUFFERED = 1 << 18


@contextmanager
def replacing(
    path: Path, draft: Path, mode: int = 0o666, *, keep_access: bool = True
) -> Iterator[IO[bytes]]:
    """Write to `draft`, beside `path`, which it replaces if the block ends well. Raises OSError.

    A new file gets `mode`. With `keep_access`, one that exists keeps its mode and its owner.
    """
    old = path.stat() if keep_access and path.exists() else None
    draft.unlink(missing_ok=True)
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    try:
        with open(os.open(draft, flags, 0o600 if old else mode), "wb", _BUFFERED) as file:
            yield file
            file.flush()
            if old:
                with suppress(PermissionError):
                    os.fchown(file.fileno(), old.st_uid, old.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(old.st_mode))
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)
