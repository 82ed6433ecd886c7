"""Who may reach the web listener: with the token or a key, by a known name, from our own page."""

import hmac
import secrets
from urllib.parse import urlsplit

import trio
from attrs import field
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from playbill_events.classes import frozen
from playbill_events.errors import UsageError, quoted
from playbill_hosts.web.responses import error_response
from playbill_hosts.web.sign_ins import SignIns

RECHECK = 0.5
LOOPBACK = ("127.0.0.1", "localhost", "::1")
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


@frozen
class Origin:
    """A scheme, host and port, compared as a browser compares origins."""

    scheme: str
    host: str
    port: int

    @classmethod
    def of(cls, url: str) -> "Origin | None":
        try:
            parts = urlsplit(url)
            port = parts.port or (443 if parts.scheme == "https" else 80)
        except ValueError:
            return None
        if parts.scheme not in ("http", "https") or not parts.hostname or "@" in parts.netloc:
            return None
        return cls(parts.scheme, parts.hostname, port)


def check_public_url(url: str) -> str:
    """The address of a tunnel or proxy, ending in a slash."""
    url = url.strip()
    if Origin.of(url) is None or "?" in url or "#" in url:
        raise UsageError(
            f"--public-url {quoted(url)} is no web address. Give one such as https://box.example.net."
        )
    return url.rstrip("/") + "/"


@frozen
class AccessPolicy:
    """The token or a browser's key, and the addresses, that a request must come with."""

    sign_ins: SignIns
    public: Origin | None = None
    token: str = field(factory=lambda: secrets.token_urlsafe(24), repr=False)

    def refusal(self, connection: HTTPConnection) -> tuple[int, str] | None:
        """The status and the reason, unless the request may pass."""
        headers, path = connection.headers, connection.scope["path"]
        host = Origin.of(f"http://{headers.get('host', '')}")
        # Any port will do: a tunnel may change it, and only the name can be rebound.
        if not host or host.host not in (*LOOPBACK, self.public and self.public.host):
            return 403, "This Host is not served. Behind a proxy, start with --public-url."
        if "origin" in headers:
            own = [self.public, host if host.host in LOOPBACK else None]
            if Origin.of(headers["origin"]) not in [place for place in own if place]:
                return 403, "This Origin is not served. Behind a proxy, start with --public-url."
        # A bookmark can send no key, so the empty page is open to a browser, as its scripts are.
        if path.startswith("/static/") or (path == "/" and "html" in headers.get("accept", "")):
            return None
        if not (self.has_token(connection) or self.sign_ins.admits(key_of(connection))):
            return 401, "The token is missing or wrong. Open the URL that Playbill printed."
        return None

    def has_token(self, connection: HTTPConnection) -> bool:
        given = connection.query_params.get("token", key_of(connection))
        return hmac.compare_digest(given.encode(errors="replace"), self.token.encode())


def key_of(connection: HTTPConnection) -> str:
    """The page leaves `Authorization` to a proxy. On a WebSocket it can set only a subprotocol."""
    headers, offered = connection.headers, connection.scope.get("subprotocols", ())
    keys = (name.removeprefix("key.") for name in offered if name.startswith("key."))
    bearer = headers.get("authorization", "").removeprefix("Bearer ")
    return next(keys, headers.get("playbill-key", bearer))


@frozen
class Guard:
    """ASGI middleware that turns away what `policy` refuses."""

    app: ASGIApp
    policy: AccessPolicy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(HEADERS)
                headers.setdefault("Cache-Control", "no-store")
            await send(message)

        connection = HTTPConnection(scope)
        refusal = self.policy.refusal(connection)
        if scope["type"] == "http":
            await (error_response(*refusal) if refusal else self.app)(scope, receive, send_guarded)
        elif refusal:
            await send({"type": "websocket.close"})
        elif self.policy.has_token(connection):
            await self.app(scope, receive, send)
        else:
            await self._while_signed_in(connection, receive, send)

    async def _while_signed_in(
        self, connection: HTTPConnection, receive: Receive, send: Send
    ) -> None:
        """A socket that is open ends with the sign-in that opened it."""

        async def converse() -> None:
            await self.app(connection.scope, receive, send)
            nursery.cancel_scope.cancel()

        async with trio.open_nursery() as nursery:
            nursery.start_soon(converse)
            while self.policy.sign_ins.admits(key_of(connection)):
                await trio.sleep(RECHECK)
            nursery.cancel_scope.cancel()
