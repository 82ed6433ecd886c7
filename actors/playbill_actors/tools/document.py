"""A file's bytes as text, and back."""

import codecs
import re
from collections import Counter
from contextlib import suppress

from playbill_events.classes import frozen

_STRAY_BYTE = re.compile("[\udc80-\udcff]")
_BEYOND_ASCII = re.compile("[^\0-\x7f\udc80-\udcff]")
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


def as_shown(text: str) -> str:
    """With U+FFFD for each byte that is not UTF-8, as the model sees it."""
    return text if text.isascii() else _STRAY_BYTE.sub("\ufffd", text)


@frozen
class Document:
    """A file as text, in a form that gives the same bytes back."""

    text: str = ""
    mark: bytes = b""
    exists: bool = False

    @classmethod
    def decode(cls, content: bytes | None) -> "Document":
        if content is None:
            return cls()
        for mark, encoding in _MARKS.items():
            if content.startswith(mark):
                with suppress(UnicodeError):
                    return cls(content[len(mark) :].decode(encoding, "surrogateescape"), mark, True)
        return cls(content.decode("utf-8", "surrogateescape"), b"", True)

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(_MARKS.get(self.mark, "utf-8"), "surrogateescape")

    @property
    def newline(self) -> str:
        return "\r\n" if 2 * self.text.count("\r\n") > self.text.count("\n") else "\n"

    @property
    def lines(self) -> int:
        return self.text.count("\n") + (self.text[-1:] not in ("", "\n"))

    def misfit(self, text: str) -> str:
        """A character that `text` would add, as UTF-8, to a file in some other encoding."""
        if self.mark or not (strays := len(_STRAY_BYTE.findall(self.text))):
            return ""
        # Shift JIS has some valid UTF-8 by chance, and UTF-8 may have a damaged byte.
        held = Counter(_BEYOND_ASCII.findall(self.text))
        if held.total() > strays:
            return ""
        return next(iter(Counter(_BEYOND_ASCII.findall(text)) - held), "")
