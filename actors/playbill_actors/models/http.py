"""A back end behind an HTTP API: its key, its request, its reply and the price."""

import re
from functools import cached_property
from pkgutil import resolve_name
from urllib.parse import urlsplit

import httpx2
from attrs import evolve

from playbill_actors.clouds.headers import headers_of
from playbill_actors.credentials.addresses import origin
from playbill_actors.credentials.vendors import Vendor, is_added
from playbill_actors.models.connection import Connection
from playbill_actors.models.dialect import Dialect
from playbill_actors.models.draft import Gauge
from playbill_actors.models.empty_replies import check_not_empty
from playbill_actors.models.endpoints import endpoint
from playbill_actors.models.openai_chat import Chat
from playbill_actors.models.prices import Listing, listing_of
from playbill_actors.models.protocol import Backend, CallContext, ModelError, ModelRequest
from playbill_actors.models.repairing import repaired
from playbill_actors.runtime.context import RunContext
from playbill_events.agent import ModelReplied
from playbill_events.errors import PlaybillError, UsageError
from playbill_events.settings import Binding

CONTEXT_WINDOW = 128_000
LOCAL_CONTEXT_WINDOW = 32_768
MAX_MESSAGE = 600

_EFFORT = re.compile("effort|output_config|thinking.?level|not support thinking", re.I)

DIALECTS = {
    "chat": "playbill_actors.models.openai_chat:Chat",
    "responses": "playbill_actors.models.openai_responses:Responses",
    "messages": "playbill_actors.models.anthropic_messages:Messages",
}


class HttpBackend(Backend):
    """Calls a `Vendor`'s API, in the `Dialect` that it speaks."""

    def __init__(
        self,
        vendor: Vendor,
        name: str,
        binding: Binding,
        run_context: RunContext,
        connections: dict[str, Connection],
        bare_key: bool = True,
    ) -> None:
        self._connections, self._bare_key = connections, bare_key
        self._vendor, self._name, self._binding, self._run_context = (
            vendor,
            name,
            binding,
            run_context,
        )
        self._base = self._base_url()
        self._dialect = _dialect_of(vendor)(name, self._base)
        self._variable = vendor.key_variable(run_context.environ)
        self._keyed = vendor.needs_key(self._base)
        self._renewed = False
        self._lacking: set[str] = set()
        """The efforts that the server has refused, and that calls go without."""
        self._gauge = Gauge()

    def _base_url(self) -> str:
        context = self._run_context
        return self._vendor.base_url(self._binding.base_url, context.environ, context.home)

    def _address(self) -> str:
        """Where the requests go. It is asked for once there is a key."""
        return _endpoint(self._vendor, self._base, self._dialect.path)

    @cached_property
    def _url(self) -> httpx2.URL:
        try:
            return httpx2.URL(self._address())
        except httpx2.InvalidURL as error:
            raise UsageError(f"The base URL {self._base} is unusable: {error}.") from None

    @cached_property
    def _origin(self) -> str:
        return origin(self._address())

    @cached_property
    def _listing(self) -> Listing:
        return listing_of(self._vendor, self._name, self._base, self._run_context.home)

    @property
    def native_tools(self) -> tuple[str, ...]:
        return self._dialect.native_tools

    def context_window(self) -> int:
        usual = CONTEXT_WINDOW if self._vendor.prices else LOCAL_CONTEXT_WINDOW
        return self._binding.context_window or self._listing.context_window or usual

    async def call(self, request: ModelRequest, context: CallContext) -> ModelReplied:
        key = await self._key()
        if request.effort in self._lacking and not context.needs_effort:
            request = evolve(request, effort="")
        if self._dialect.REPAIRS:
            request = evolve(request, repairs=self._dialect.REPAIRS + request.repairs)
        shared = endpoint(self._url, self._name, hash(key))
        async with shared.attempt(context.caller, insists=context.insists):
            try:
                reply = await self._attempt(request, context, key)
            except ModelError as error:
                renewed = error.kind == "auth" and await self._renew(key)
                raise self._explained(error, request, context, key, renewed) from None
        self._renewed = False
        usage = reply.usage
        if not usage.input_tokens and not usage.output_tokens:
            usage = self._gauge.estimate(request, reply.message)
        billed = reply.usage.cost
        cost = self._listing.cost(usage) if billed is None else billed
        return evolve(reply, usage=evolve(usage, cost=cost))

    async def _attempt(
        self, request: ModelRequest, context: CallContext, key: str | None
    ) -> ModelReplied:
        if (connection := self._connections.get(self._origin)) is None:
            connection = Connection(self._origin, self._run_context)
            self._connections[self._origin] = connection
        body = self._dialect.body(repaired(request))
        headers, reader = await self._headers(key, body), self._dialect.reader(context.stream)
        await connection.exchange(self._url, headers, body, reader)
        reply = reader.reply()
        check_not_empty(reply, request, context)
        return reply

    async def _headers(self, key: str | None, body: tuple[bytes, ...]) -> dict[str, str]:
        # A gateway may want either header, and a saved sign-in does not say which.
        maker = not is_added(self._vendor.account)
        bearer = self._variable.endswith("_TOKEN") or (False if self._keyed else None)
        return self._dialect.headers(key, bearer if maker else None) | self._own_headers()

    def _own_headers(self) -> dict[str, str]:
        return headers_of(self._vendor, self._run_context.environ)

    async def _renew(self, refused: str | None) -> bool:
        """Whether there is another key to try. If a new one is refused too, more will not help."""
        if await self._key() != refused:
            return True
        self._renewed = not self._renewed and await self._key(stale=True) != refused
        return self._renewed

    async def _find_key(self, stale: bool) -> str | None:
        return await self._run_context.keys(
            self._vendor.account, self._variable, self._base, stale=stale, bare=self._bare_key
        )

    async def _key(self, stale: bool = False) -> str | None:
        try:
            key = await self._find_key(stale)
        except PlaybillError as error:
            raise ModelError(
                "auth" if isinstance(error, UsageError) else "transient", str(error)
            ) from None
        if not key and self._keyed:
            raise ModelError(
                "auth", self._run_context.home.worded(self._vendor.no_key(self._binding.model))
            )
        if key and not (key.isascii() and key.isprintable()):
            raise ModelError("auth", f"The key in {self._variable} has characters that no key has.")
        return key

    def _key_advice(self, key: str | None) -> str:
        state = "refused the key. Check" if key else "wants a key. Set"
        source = self._variable or f'"key" in [vendors.{self._vendor.account}]'
        login = self._run_context.home.worded(f"`playbill login {self._vendor.account}`")
        return f"{self._origin} {state} {source}, or run {login}."

    def _explained(
        self,
        error: ModelError,
        request: ModelRequest,
        context: CallContext,
        key: str | None,
        renewed: bool,
    ) -> ModelError:
        # Redacted before it is cut, so that no half of a key is left.
        words = self._run_context.secrets.redact(str(error))
        words = words if len(words) <= MAX_MESSAGE else f"{words[:MAX_MESSAGE]}…"
        words += "" if words.endswith((".", "!", "?", "…")) else "."
        if renewed:
            return ModelError("transient", f"{words} The token was renewed.", 0.0, "recurring")
        if error.kind == "auth":
            words += f" {self._key_advice(key)}"
        elif error.kind == "permanent" and words.startswith("HTTP 404"):
            words += f" Check the model's name, and the base URL: the request went to {self._url}."
        elif error.kind == "permanent" and request.effort and _EFFORT.search(error.clues):
            context.lacks_effort(request, words)
            self._lacking.add(request.effort)
            return ModelError("transient", f"{words} Going on without the effort.", 0.0)
        elif error.kind == "permanent" and (
            without := self._dialect.relent(str(error), repaired(request))
        ):
            return ModelError("transient", f"{words} Going on without {without}.", 0.0)
        from playbill_actors.models.refusals import repairs_for

        explained = ModelError(error.kind, words, error.retry_after, error.cause)
        explained.repairs = repairs_for(error, request, chat=isinstance(self._dialect, Chat))
        return explained


def _dialect_of(vendor: Vendor) -> type[Dialect]:
    assert vendor.dialect
    usual: type[Dialect] = resolve_name(DIALECTS[vendor.dialect])
    if not is_added(vendor.account):
        return usual
    from playbill_actors.models.variants import VARIANTS

    return VARIANTS.get((vendor.account, vendor.dialect), usual)


def _endpoint(vendor: Vendor, base: str, path: str) -> str:
    """A base URL may be a bare host, or already end as the endpoint's path begins or ends."""
    parts = urlsplit(base)
    prefix = parts.path.rstrip("/").removesuffix(path)
    if path.startswith("/v1/"):
        prefix = prefix.removesuffix("/v1")
    elif not prefix and vendor.account != "openai":
        prefix = urlsplit(vendor.url).path
    return parts._replace(path=prefix + path, fragment="").geturl()
