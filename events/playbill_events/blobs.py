"""Large content, stored once under its SHA-256. A packed blob starts with a codec tag."""

import zlib
from hashlib import sha256

from playbill_events.base import Blob
from playbill_events.errors import StoreError

_RAW, _ZLIB = b"r", b"z"
_HUGE = 4 * 1024 * 1024
"""From this size, a run would be held up noticeably by all but the quickest compression."""
_LOOKAHEAD = 262
"""The part of its window that zlib cannot refer back to."""


def name_blob(content: bytes) -> Blob:
    return Blob(sha256(content).hexdigest(), len(content))


def pack(content: bytes) -> bytes:
    # To clear a window that is larger than the content takes time, and saves no space.
    window = min((len(content) + _LOOKAHEAD).bit_length(), zlib.MAX_WBITS)
    squeezed = zlib.compress(content, 1 if len(content) > _HUGE else -1, window)
    return _ZLIB + squeezed if len(squeezed) < len(content) else _RAW + content


def unpack(packed: bytes) -> bytes:
    tag, body = packed[:1], packed[1:]
    if tag == _RAW:
        return body
    if tag != _ZLIB:
        raise StoreError(
            f"A blob has the unknown codec 0x{tag.hex()}. Upgrade Playbill to read it."
        )
    try:
        return zlib.decompress(body)
    except zlib.error as error:
        raise StoreError(f"A blob is damaged ({error}). `playbill verify` names it.") from None
