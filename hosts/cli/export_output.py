"""Where an export goes: a file that appears whole or not at all, or a collector."""

import json
import os
import stat
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO
from urllib.parse import unquote, urlsplit

from playbill.events.errors import PlaybillError, UsageError
from playbill.projections.exports.subject import Piece

_BUFFERED = 1 << 18
_RETRIED = (429, 502, 503, 504)
_ATTEMPTS = 3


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
            try:
                with draft.open("xb", buffering=_BUFFERED) as file:
                    yield file
                if path.exists():
                    draft.chmod(stat.S_IMODE(path.stat().st_mode))
                draft.replace(path)
            finally:
                draft.unlink(missing_ok=True)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise UsageError(f"Cannot write {path or 'the export'}: {error.strerror}.") from None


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


class Collector:
    """An OTLP/HTTP endpoint that takes JSON. No message shows its headers or its query."""

    def __init__(self, url: str, environ: Mapping[str, str]) -> None:
        try:
            parts = urlsplit(url.strip())
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            usable = False
        if not usable:
            raise UsageError("--endpoint takes a collector's URL, such as http://localhost:4318.")
        path = parts.path.rstrip("/")
        path += "" if path.endswith("/v1/traces") else "/v1/traces"
        self._url = parts._replace(path=path).geturl()
        self.name = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{path}"
        self._headers = _headers(environ) | {"Content-Type": "application/json"}

    def send(self, requests: Iterable[tuple[str, int]]) -> int:
        """Return the number of spans. Raises PlaybillError unless all were accepted."""
        import httpx2

        sent = 0
        with httpx2.Client(headers=self._headers, timeout=30) as client:
            for body, spans in requests:
                try:
                    for attempt in range(1, _ATTEMPTS + 1):
                        response = client.post(self._url, content=body.encode())
                        if response.status_code not in _RETRIED or attempt == _ATTEMPTS:
                            break
                        wait = response.headers.get("Retry-After", "")
                        time.sleep(min(int(wait), 30) if wait.isdecimal() else attempt)
                except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                    raise PlaybillError(
                        f"Cannot reach the collector {self.name}: {error}."
                    ) from None
                if not response.is_success:
                    raise PlaybillError(
                        f"The collector {self.name} answered {response.status_code} after taking "
                        f"{sent} spans. It must accept OTLP as JSON over HTTP; credentials go in "
                        "OTEL_EXPORTER_OTLP_HEADERS."
                    )
                if rejected := _rejected(response.content):
                    raise PlaybillError(f"The collector {self.name} rejected {rejected} spans.")
                sent += spans
        return sent


def _headers(environ: Mapping[str, str]) -> dict[str, str]:
    names = ("OTEL_EXPORTER_OTLP_TRACES_HEADERS", "OTEL_EXPORTER_OTLP_HEADERS")
    name = next((name for name in names if environ.get(name)), names[1])
    headers = {}
    for pair in filter(str.strip, environ.get(name, "").split(",")):
        key, equals, value = (unquote(part).strip() for part in pair.partition("="))
        if not (key and equals and pair.isascii() and f"{key}{value}".isprintable()):
            raise UsageError(f"{name} must have the form name=value,name=value.")
        headers[key] = value
    return headers


def _rejected(body: bytes) -> int:
    try:
        return int(json.loads(body)["partialSuccess"]["rejectedSpans"])
    except (ValueError, LookupError, TypeError):
        return 0
