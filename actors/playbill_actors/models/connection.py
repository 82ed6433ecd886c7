"""One HTTP exchange with a model server, over connections that a run shares."""

import json
import ssl
from collections.abc import AsyncIterator, Callable, Mapping
from functools import cache
from urllib.parse import urlsplit

import httpx2
import trio

from playbill_actors.config.reading import seconds_in
from playbill_actors.credentials.addresses import is_loopback, origin
from playbill_actors.models.dialect import ReplyReader
from playbill_actors.models.protocol import ModelError
from playbill_actors.runtime.context import RunContext
from playbill_events.base import Json
from playbill_events.errors import UsageError, pip_install

STALL_VARIABLE = "PLAYBILL_STALL_TIMEOUT"
STALL_SECONDS = 300.0
THINKING = 4
"""Before a reply begins, a server that sends keep-alives may take so many times as long."""
CONNECT_SECONDS = 20.0
IDLE_SECONDS = 50.0
"""Servers commonly drop a connection after a minute."""
LINGER_SECONDS = 1.0
"""How long a finished reply waits for the end of its body, which lets the connection be reused."""
MAX_REPLY = 128 * 1024 * 1024
MAX_BODY = 16 * 1024 * 1024

_KEEP_ALIVES = ("ping", "keepalive")
_MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError, RecursionError)


class Connection:
    """The transport is used without a client: no cookies, and no redirect that a key follows."""

    def __init__(self, url: str, context: RunContext) -> None:
        self._origin = origin(url)
        self._stall = seconds_in(context.environ, STALL_VARIABLE, STALL_SECONDS)
        self._answered = False
        self._proxy = ""
        """For messages; it shows no password."""
        try:
            variable, proxy = proxy_for(url, context.environ)
            self._transport = transport_for(url, proxy, context.environ)
            if proxy:
                self._proxy = f"proxy {origin(proxy)} ({variable})"
        except ImportError:
            way = pip_install("socksio")
            raise UsageError(f"A SOCKS proxy ({variable}) needs `{way}`.") from None
        except (ValueError, OSError, httpx2.InvalidURL) as error:
            raise UsageError(unusable_settings(error)) from None
        context.nursery.start_soon(self._close_with_the_run)

    async def _close_with_the_run(self) -> None:
        try:
            await trio.sleep_forever()
        finally:
            with trio.move_on_after(1, shield=True):
                await self._transport.aclose()

    async def exchange(
        self, url: httpx2.URL, headers: dict[str, str], body: tuple[bytes, ...], reader: ReplyReader
    ) -> None:
        """Post a request and feed the answer to `reader`. Raises ModelError."""
        fixed = {"host": url.netloc.decode(), "content-type": "application/json"}
        fixed |= {"content-length": str(sum(map(len, body))), "user-agent": "playbill"}
        timeouts = {"connect": CONNECT_SECONDS, "read": self._stall, "write": self._stall}
        request = httpx2.Request(
            "POST",
            url,
            headers=fixed | headers,
            stream=_Parts(body),
            extensions={"timeout": timeouts},
        )
        try:
            response = await self._transport.handle_async_request(request)
            response.request = request
            try:
                # Over https the proxy answers only the CONNECT, and the library raises this.
                if self._proxy and url.scheme == "http" and _is_proxys_refusal(response):
                    raise httpx2.ProxyError(f"{response.status_code} {response.reason_phrase}")
                self._answered = True
                await self._read_until_stalled(response, reader)
            finally:
                if not response.is_closed:
                    with trio.CancelScope(shield=True):
                        await response.aclose()
        except (httpx2.HTTPError, OSError) as error:
            if reader.stop is None:
                raise self._lost(error) from None

    async def _read_until_stalled(self, response: httpx2.Response, reader: ReplyReader) -> None:
        """The transport notices silence, but takes a keep-alive for progress."""

        def progress() -> None:
            begun = reader.text or reader.calls
            scope.relative_deadline = self._stall * (1 if begun else THINKING)

        with trio.move_on_after(self._stall * THINKING) as scope:
            await _read(response, reader, progress)
        if scope.cancelled_caught:
            raise httpx2.ReadTimeout("")

    def _lost(self, error: Exception) -> ModelError:
        if isinstance(error, httpx2.ReadTimeout | httpx2.WriteTimeout):
            waited = f"{self._stall:g} seconds ({STALL_VARIABLE})"
            said = f"{self._origin} stalled: none of the reply came for {waited}."
            return ModelError("transient", said, cause="stalled")
        causes: list[BaseException] = [error]
        while (deeper := causes[-1].__cause__ or causes[-1].__context__) and deeper not in causes:
            causes.append(deeper.exceptions[0] if isinstance(deeper, ExceptionGroup) else deeper)
        # The libraries wrap the error that says what happened in ones that say nothing.
        told = [each for each in reversed(causes) if isinstance(each, OSError)] + causes[:1]
        cause = next(filter(None, map(str, told)), type(error).__name__).rstrip(".")
        if isinstance(error, httpx2.ProxyError):
            fix = "Check the proxy, or exempt the host with NO_PROXY."
            if cause.startswith("407"):
                fix = "Check the user:password@ in its address."
            return ModelError(
                "permanent" if cause.startswith(("403", "407")) else "transient",
                f"The {self._proxy} gave no way to {self._origin}: {cause}. {fix}",
                cause="" if self._answered else "unreached",
            )
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            if any(type(each) in (ssl.SSLError, ssl.SSLCertVerificationError) for each in causes):
                return ModelError(
                    "permanent",
                    f"No secure connection to {self._origin} ({cause}). Check that it speaks "
                    "https; SSL_CERT_FILE names a private certificate authority.",
                )
            whom = f"{self._origin} through the {self._proxy}" if self._proxy else self._origin
            return ModelError(
                "transient",
                f"Cannot connect to {whom} ({cause}). Check the address, and that the "
                "server is running.",
                cause="" if self._answered else "unreached",
            )
        return ModelError(
            "transient",
            f"The connection to {self._origin} broke: {cause}.",
            cause="" if self._answered else "unreached",
        )


class _Parts(httpx2.AsyncByteStream):
    def __init__(self, parts: tuple[bytes, ...]) -> None:
        self._parts = iter(parts)

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self

    async def __anext__(self) -> bytes:
        if (part := next(self._parts, None)) is None:
            raise StopAsyncIteration
        return part


async def _read(
    response: httpx2.Response, reader: ReplyReader, progress: Callable[[], None]
) -> None:
    status, kind = response.status_code, response.headers.get("content-type", "").lower()
    if status == 200 and kind.startswith("text/event-stream"):
        return await _read_events(response, reader, progress)
    content = bytearray()
    with trio.CancelScope() as scope:
        async for piece in response.aiter_bytes():
            content += piece
            if piece.strip()[:1] not in (b"", b":"):
                progress()
            if len(content) > MAX_BODY:
                scope.cancel()
    text = content.decode("utf-8-sig", "replace")
    if status == 200 and text.lstrip().startswith(("data:", "event:", ":")):
        headers = {"content-type": "text/event-stream"}
        relabelled = httpx2.Response(200, headers=headers, text=text, request=response.request)
        return await _read_events(relabelled, reader, progress)
    try:
        data = json.loads(text)
    except _MISSHAPEN:
        data = text
    if response.is_redirect:
        moved = response.headers.get("location", "elsewhere")
        raise ModelError("permanent", f"HTTP {status}: the server points to {moved}. Use that URL.")
    if status != 200 or _is_error(data):
        from playbill_actors.models.failures import failure

        raise failure(status, data, response.headers)
    try:
        return reader.take_whole(data)
    except _MISSHAPEN:
        cut = not text or (isinstance(data, str) and text.startswith("{"))
        raise ModelError(
            "transient" if cut else "permanent",
            f"Check the base URL and the back end, for this is no model's reply: {text!r}",
        ) from None


async def _read_events(
    response: httpx2.Response, reader: ReplyReader, progress: Callable[[], None]
) -> None:
    # Cancelling unwinds the library's nested generators. Raising in the loop would leave them
    # to the garbage collector.
    problem: ModelError | None = None
    size = 0
    response.encoding = "utf-8"  # An event stream has no other, whatever its header says.
    with trio.CancelScope() as scope:
        async for event in httpx2.EventSource(response, MAX_BODY):
            if problem or reader.done or not event.data.strip():
                continue
            try:
                if (size := size + len(event.data)) > MAX_REPLY:
                    raise ModelError("permanent", "The reply does not end. Try another model.")
                if _take(event, reader):
                    progress()
            except ModelError as error:
                problem = error
                scope.cancel()
            if reader.done:
                scope.relative_deadline = LINGER_SECONDS
    if problem:
        raise problem


def _take(event: httpx2.ServerSentEvent, reader: ReplyReader) -> bool:
    """Whether the event was more than a keep-alive."""
    try:
        data = "[DONE]" if event.data.strip() == "[DONE]" else json.loads(event.data)
        if event.event == "error" or _is_error(data):
            from playbill_actors.models.failures import failure

            raise failure(200, data)
        reader.take(data)
        return event.event not in _KEEP_ALIVES and not _says_nothing(data)
    except _MISSHAPEN:
        if event.event not in _KEEP_ALIVES:
            raise ModelError(
                "transient", f"The server sent an event that cannot be read: {event.data!r}"
            ) from None
        return False


def _says_nothing(data: Json) -> bool:
    """Chat Completions has no ping, so its servers send chunks with nothing in them."""
    match data:
        case {"type": kind}:
            return kind in _KEEP_ALIVES
        case {"choices": [{"delta": dict(delta)}]}:
            return not any(value for key, value in delta.items() if key != "role")
    return data == {} or (isinstance(data, dict) and data.get("choices") == [])


def _is_proxys_refusal(response: httpx2.Response) -> bool:
    """A model server says why it forbids a request in JSON."""
    unexplained = "json" not in response.headers.get("content-type", "")
    return response.status_code == 407 or (response.status_code == 403 and unexplained)


def _is_error(data: Json) -> bool:
    if isinstance(data, list) and data:
        data = data[0]
    return isinstance(data, dict) and bool(
        data.get("error") or "error" in (data.get("type"), data.get("object"))
    )


def transport_for(
    url: str, proxy: str | None = None, environ: Mapping[str, str] = {}
) -> httpx2.AsyncBaseTransport:
    roots = environ.get("SSL_CERT_FILE") or None, environ.get("SSL_CERT_DIR") or None
    # Plain http needs no certificates, and a context that has none is cheap to make.
    tls = _trust(*roots) if url.startswith("https") else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    limits = httpx2.Limits(max_connections=None, keepalive_expiry=IDLE_SECONDS)
    return httpx2.AsyncHTTPTransport(tls, limits=limits, proxy=proxy)


def proxy_for(url: str, environ: Mapping[str, str]) -> tuple[str, str | None]:
    """The variable that names the proxy for `url`, and the proxy, if there is one."""

    def first_set(*names: str) -> str:
        return next((n for name in names for n in (name, name.upper()) if environ.get(n)), "")

    parts = urlsplit(url)
    variable = first_set(f"{parts.scheme}_proxy", "all_proxy")
    if not variable or is_loopback(url):
        return "", None
    from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

    if proxy_bypass_environment(parts.netloc, {"no": environ.get(first_set("no_proxy"), "")}):
        return "", None
    proxy = environ[variable].strip()
    return variable, proxy if "://" in proxy else f"http://{proxy}"


def unusable_settings(error: Exception) -> str:
    """The message for an error of `proxy_for` or `transport_for`."""
    return (
        f"The proxy or certificate settings are unusable: {str(error).rstrip('.')}. "
        "Check HTTPS_PROXY, HTTP_PROXY, ALL_PROXY and SSL_CERT_FILE."
    )


@cache
def _trust(file: str | None, folder: str | None) -> ssl.SSLContext:
    """Loading the system's certificates costs more than ten model calls do."""
    if file or folder:
        return ssl.create_default_context(cafile=file, capath=folder)
    return httpx2.create_ssl_context()
