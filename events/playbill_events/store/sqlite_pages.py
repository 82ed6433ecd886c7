"""Reads rows straight from the pages of a SQLite file.

SQLite finds a row through the pages above it, and a file that was cut short has often lost those.
"""

from collections.abc import Iterator
from contextlib import suppress
from mmap import mmap
from typing import IO, TypeAlias

Value: TypeAlias = int | str | bytes | None

_MAGIC, _TABLE_LEAF = b"SQLite format 3\0", 0x0D
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {0: None, 8: 0, 9: 1}


def apply_wal(log: IO[bytes], file: IO[bytes]) -> None:
    """Write a write-ahead log's committed pages into its file. SQLite will not, if that is cut."""
    header, pages = log.read(32), {}
    size, salt = int.from_bytes(header[8:12]), header[16:24]
    while 0 < size <= 65536 and len(frame := log.read(24 + size)) == 24 + size:
        if frame[8:16] != salt or not (number := int.from_bytes(frame[:4])):
            return
        pages[number] = frame[24:]
        if length := int.from_bytes(frame[4:8]):
            for number in (number for number in pages if number <= length):
                file.seek((number - 1) * size)
                file.write(pages[number])
            pages.clear()


def rows_in(file: mmap, usual_page_bytes: int) -> Iterator[list[Value]]:
    """Every row that is whole, of whichever table. Some may be stale, or hold noise."""
    size = int.from_bytes(file[16:18]) if file[:16] == _MAGIC else 0
    size = size if size >= 512 and size.bit_count() == 1 else usual_page_bytes
    for start in range(size, len(file), size):
        page = file[start : start + size]
        if page[0] != _TABLE_LEAF:
            continue
        for cell in range(min(int.from_bytes(page[3:5]), size // 2)):
            offset = int.from_bytes(page[8 + 2 * cell : 10 + 2 * cell])
            with suppress(LookupError, ValueError):
                yield _values(_payload(file, size, page, offset))


def _varint(data: bytes, at: int) -> tuple[int, int]:
    """The number, and where it ends. None of ours takes the ninth byte, which has other rules."""
    number = 0
    for place in range(at, at + 8):
        number = number << 7 | data[place] & 0x7F
        if data[place] < 0x80:
            return number, place + 1
    raise ValueError("too long a number")


def _payload(file: mmap, size: int, page: bytes, offset: int) -> bytes:
    length, at = _varint(page, offset)
    _, at = _varint(page, at)
    if length > len(file):
        raise ValueError("too long a row")
    most, least = size - 35, (size - 12) * 32 // 255 - 23
    local = length if length <= most else least + (length - least) % (size - 4)
    local = local if local <= most else least
    payload, link = bytearray(page[at : at + local]), page[at + local : at + local + 4]
    while len(payload) < length:
        start = (int.from_bytes(link) - 1) * size
        if not 0 < start < len(file) - 4:
            raise ValueError("the rest of the row is lost")
        link = file[start : start + 4]
        payload += file[start + 4 : start + size]
    return bytes(payload[:length])


def _values(payload: bytes) -> list[Value]:
    header_end, at = _varint(payload, 0)
    values, start = list[Value](), header_end
    while at < header_end:
        kind, at = _varint(payload, at)
        if kind in _CONSTANTS:
            values.append(_CONSTANTS[kind])
            continue
        length = (kind - 12) // 2 if kind >= 12 else _INTEGER_BYTES[kind]
        data, start = payload[start : start + length], start + length
        if kind < 12:
            values.append(int.from_bytes(data, signed=True))
        else:
            values.append(data.decode() if kind % 2 else data)
    if start != len(payload):
        raise ValueError("not a row")
    return values
