"""Searches files, as a script in a process of its own.

A regular expression can take for ever while it holds the interpreter, so no thread would do.
It reads one JSON request and prints one JSON list of `[path, line number, text, is a match]`.
"""

import io
import json
import re
import signal
import sys
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

MAX_LINE = 1 << 20
MAX_TEXT = 16_384

Line = tuple[str, int, str, bool]


def matches(pattern: re.Pattern[str], path: str, around: int) -> Iterator[Line]:
    with suppress(OSError, UnicodeError), open(path, "rb") as file:
        start = file.read(4096)
        wide = start.startswith((b"\xff\xfe", b"\xfe\xff"))
        if b"\0" in start and not wide:
            return
        file.seek(0)
        text = io.TextIOWrapper(file, "utf-16" if wide else "utf-8-sig", "replace", "\n")
        before, owed, number = deque[Line](maxlen=around), 0, 0
        while piece := text.readline(MAX_LINE):
            first, hit, number = piece, pattern.search(piece.rstrip("\r\n")), number + 1
            while piece[-1] != "\n" and (piece := text.readline(MAX_LINE)):
                hit = hit or pattern.search(piece.rstrip("\r\n"))
            if hit or around:
                before_owed, owed = owed, around if hit else max(owed - 1, 0)
                line = path, number, first[:MAX_TEXT].rstrip("\r\n"), bool(hit)
                if hit or before_owed:
                    yield from (*before, line)
                    before.clear()
                else:
                    before.append(line)


def main() -> None:
    request = json.load(sys.stdin)
    # If the run is killed, nobody is left to end this process.
    signal.alarm(request["seconds"])
    pattern = re.compile(request["pattern"], request["flags"])
    each = (matches(pattern, path, request["context"]) for path in request["paths"])
    found = (line for lines in each for line in islice(lines, request["each"]))
    json.dump(list(islice(found, request["limit"])), sys.stdout)


if __name__ == "__main__":
    main()
