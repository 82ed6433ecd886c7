"""Sends a run's spans to an OpenTelemetry collector."""

import json
import time
from collections.abc import Iterable, Mapping
from urllib.parse import unquote, urlsplit

from playbill_events.errors import PlaybillError, UsageError

_RETRIED = (429, 502, 503, 504)
_ATTEMPTS = 3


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
                        f"Cannot reach the collector {self.name}: {error}. "
                        "Check --endpoint, and that the collector is running."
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
