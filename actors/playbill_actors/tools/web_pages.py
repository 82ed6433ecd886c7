"""Gets one page from given addresses, and makes it readable. It follows no redirect."""

import re
import ssl
from collections.abc import Mapping, Sequence
from functools import cache

import httpx2
import trio

from playbill_actors.tools.protocol import ToolError
from playbill_events.classes import frozen

MAX_BYTES = 5_000_000
"""Of a page, once it is decompressed."""
CONNECT_SECONDS = 10.0

_PORTS = {"http": 80, "https": 443}
_TEXT = re.compile(r"text/.*|application/(?:.*[+-])?(?:json|xml|yaml|toml|javascript|sh)|")
_HEADERS = {
    "user-agent": "playbill",
    "accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
    "accept-encoding": "gzip",
}
_CLUTTER = "script, style, noscript, template, svg, nav, [role=navigation], a.headerlink"


@frozen
class Address:
    """An http or https URL."""

    url: httpx2.URL

    @classmethod
    def parse(cls, text: str, base: "Address | None" = None) -> "Address":
        text = text.strip()
        try:
            url = base.url.join(text) if base else httpx2.URL(text)
            host = url.raw_host.decode()
        except (httpx2.InvalidURL, ValueError) as error:
            raise ToolError(f"{text[:200]!r} is no URL: {error}") from None
        if url.scheme not in _PORTS or not re.fullmatch(r"[\w.:-]+", host):
            raise ToolError(f"{text[:200]!r} is no URL that starts with https:// or http://.")
        if url.userinfo:
            raise ToolError("A URL cannot hold a user name or a password.")
        if not 0 < (1 if url.port is None else url.port) < 65536:
            raise ToolError(f"{url.port} is no port.")
        return cls(url.copy_with(fragment=None))

    @property
    def host(self) -> str:
        return self.url.raw_host.decode()

    @property
    def port(self) -> int:
        return self.url.port or _PORTS[self.url.scheme]

    def __str__(self) -> str:
        return str(self.url)


@frozen
class Page:
    """What a server answered, as text."""

    status: int
    text: str

    @property
    def failed(self) -> bool:
        return self.status >= 300


async def get(address: Address, ips: Sequence[str], environ: Mapping[str, str]) -> Page | Address:
    """The page, or where it has moved. A proxy would resolve the name again, so none is used."""
    tls = _trust() if address.url.scheme == "https" else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    failure: Exception | None = None
    for ip in ips:
        request = httpx2.Request(
            "GET",
            address.url.copy_with(host=ip),
            headers=_HEADERS | {"host": address.url.netloc.decode()},
            extensions={"sni_hostname": address.host, "timeout": {"connect": CONNECT_SECONDS}},
        )
        try:
            async with httpx2.AsyncHTTPTransport(tls) as transport:
                return await _read(await transport.handle_async_request(request), address)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            failure = error
        except httpx2.HTTPError as error:
            raise ToolError(f"{address} gave no whole page: {_cause(error)}.") from None
    proxied = any(name.lower() in ("http_proxy", "https_proxy", "all_proxy") for name in environ)
    note = " web_fetch uses no proxy." if proxied else ""
    raise ToolError(f"Cannot connect to {address.url.netloc.decode()}: {_cause(failure)}.{note}")


async def _read(response: httpx2.Response, address: Address) -> Page | Address:
    if response.has_redirect_location:
        return Address.parse(response.headers["location"], address)
    kind = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    if not _TEXT.fullmatch(kind):
        raise ToolError(f"{address} is {kind[:80]} (HTTP {response.status_code}), not text.")
    content = bytearray()
    # Cancelling unwinds the library's nested generators, which raising in the loop would not.
    with trio.CancelScope() as scope:
        async for piece in response.aiter_bytes():
            content += piece
            if len(content) > MAX_BYTES:
                scope.cancel()
                await trio.lowlevel.checkpoint()
    if len(content) > MAX_BYTES:
        raise ToolError(f"{address} is over {MAX_BYTES:,} bytes, which is the limit.")
    if "html" not in kind:
        return Page(response.status_code, content.decode(response.encoding or "utf-8", "replace"))
    html = (bytes(content), response.charset_encoding)
    text = await trio.to_thread.run_sync(readable, *html, abandon_on_cancel=True)
    return Page(response.status_code, text)


def readable(html: bytes, encoding: str | None) -> str:
    """The main part of a page as Markdown, with its headings, code, tables and links."""
    from bs4 import BeautifulSoup
    from markdownify import MarkdownConverter

    page = BeautifulSoup(html, "html.parser", from_encoding=encoding)
    for clutter in page.select(_CLUTTER):
        clutter.extract()
    for image in page.select("img"):
        image.replace_with(str(image.get("alt", "")))
    main = page.select_one("main, [role=main]") or page
    converter = MarkdownConverter(
        heading_style="atx", bullets="-", escape_underscores=False, escape_asterisks=False
    )
    try:
        text: str = converter.convert_soup(main)
    except RecursionError:
        # Tags that are never closed nest without end.
        text = main.get_text("\n")
    return re.sub(r"\n{3,}", "\n\n", text).strip()


def _cause(error: BaseException | None) -> str:
    """The libraries wrap the error that says what happened in ones that say nothing."""
    told = "it took too long" if isinstance(error, httpx2.TimeoutException) else ""
    while error and not isinstance(error, TimeoutError | trio.TooSlowError):
        told = str(error) or told
        deeper = error.__cause__ or error.__context__
        error = deeper.exceptions[0] if isinstance(deeper, ExceptionGroup) else deeper
    return told.rstrip(".") or "the connection broke"


@cache
def _trust() -> ssl.SSLContext:
    return httpx2.create_ssl_context()
