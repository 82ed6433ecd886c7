"""Linux's word on which folders have had a file written, so that a scan can pass over the rest."""

import ctypes
import os
import struct
import sys
import weakref
from contextlib import suppress

_WRITES = 0x2 | 0x4 | 0x8 | 0x40 | 0x80 | 0x100 | 0x200
"""Modify, attributes, close after writing, moved from, moved to, create and delete."""
_OVERFLOW = 0x4000
_EVENT = struct.Struct("iIII")

_LOCAL = frozenset({0xEF53, 0x58465342, 0x9123683E, 0x01021994, 0x794C7630, 0x2FC12FC1, 0xF2F52010})
"""ext4, XFS, Btrfs, tmpfs, overlayfs, ZFS and F2FS. On others, a write may bypass this kernel."""


class Inotify:
    """Where inotify is missing or used up, no folder gets a watch, and so none is passed over."""

    def __init__(self) -> None:
        self._descriptor = -1
        self._clean: set[int] = set()
        if sys.platform == "linux":
            self._libc = ctypes.CDLL(None)
            self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._descriptor >= 0:
            weakref.finalize(self, os.close, self._descriptor)

    def watch(self, folder: str) -> int | None:
        """Count the folder as clean until its next write. Look at its files after this call."""
        name, details = os.fsencode(folder), (ctypes.c_ulong * 32)()
        if self._descriptor < 0 or self._libc.statfs(name, details) or details[0] not in _LOCAL:
            return None
        watch: int = self._libc.inotify_add_watch(self._descriptor, name, _WRITES)
        if watch < 0:
            return None
        self._clean.add(watch)
        return watch

    def is_clean(self, watch: int | None) -> bool:
        """As of the last `poll`."""
        return watch in self._clean

    def poll(self) -> None:
        with suppress(BlockingIOError):
            while self._descriptor >= 0:
                events, position = os.read(self._descriptor, 1 << 16), 0
                while position < len(events):
                    watch, mask, _, name_length = _EVENT.unpack_from(events, position)
                    position += _EVENT.size + name_length
                    self._clean.discard(watch)
                    if mask & _OVERFLOW:
                        self._clean.clear()
