"""Searches files, as a script in a process of its own.

A regular expression can take for ever while it holds the interpreter, so no thread would do.
It reads one JSON request and prints one JSON list of `[path, line number, text]`.
"""

import io
import json
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

MAX_LINE = 1 << 20
MAX_TEXT = 16_384


def matches(pattern: re.Pattern[str], paths: list[str]) -> Iterator[tuple[str, int, str]]:
    for path in paths:
        with suppress(OSError, UnicodeError), open(path, "rb") as file:
            start = file.read(4096)
            wide = start.startswith((b"\xff\xfe", b"\xfe\xff"))
            if b"\0" in start and not wide:
                continue
            file.seek(0)
            text = io.TextIOWrapper(file, "utf-16" if wide else "utf-8-sig", "replace", "\n")
            number, first = 1, ""
            while piece := text.readline(MAX_LINE):
                first = first or piece
                if pattern.search(piece.rstrip("\r\n")):
                    yield path, number, first[:MAX_TEXT].rstrip("\r\n")
                if piece[-1] == "\n":
                    number, first = number + 1, ""


def main() -> None:
    request = json.load(sys.stdin)
    # If the run is killed, nobody is left to end this process.
    signal.alarm(request["seconds"])
    found = matches(re.compile(request["pattern"]), request["paths"])
    json.dump(list(islice(found, request["limit"])), sys.stdout)


if __name__ == "__main__":
    main()
