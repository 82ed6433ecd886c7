"""The `web_fetch` tool. What it connects to is an address that was judged, never a name."""

import socket
from contextlib import suppress
from typing import TYPE_CHECKING

import trio

from playbill_actors.config.built_in_tools import FetchArguments
from playbill_actors.permissions.hosts import access_to_host
from playbill_actors.permissions.judging import Verdict, judge
from playbill_actors.tools.output import SHOWN
from playbill_actors.tools.protocol import BuiltInTool, ToolContext, ToolError, ToolOutcome
from playbill_events.behaviour import BEHAVIOUR
from playbill_events.messages import ToolCall
from playbill_events.tools import Access, ToolInspected

if TYPE_CHECKING:
    from playbill_actors.tools.web_pages import Address

SECONDS = 30.0
MAX_REDIRECTS = 10


class WebFetch(BuiltInTool[FetchArguments]):
    """Looking a name up sends it to a stranger, so that too waits for permission."""

    _looked_up: frozenset[str] = frozenset()
    """Hosts that were permitted, and then turned out to be private."""

    async def inspect(self, call: ToolCall, context: ToolContext) -> ToolInspected:
        from playbill_actors.tools.web_pages import Address

        address = Address.parse(self.read(call).url)
        with trio.move_on_after(SECONDS):
            access = await self._access(address, context)
            return ToolInspected(call.id, "read", (access,), str(address))
        raise ToolError(f"Looking up {address.host} took over {SECONDS:g} seconds.")

    async def run(
        self, call: ToolCall, inspected: ToolInspected, context: ToolContext
    ) -> ToolOutcome:
        from playbill_actors.tools.web_pages import Address

        arguments, (access,) = self.read(call), inspected.accesses
        address = Address.parse(arguments.url)
        with trio.move_on_after(SECONDS):
            if not access.addresses:
                access = await self._resolved_after_a_yes(address, context)
            return await self._follow(address, access, arguments.offset, context)
        return ToolOutcome(f"{address} did not give a page in {SECONDS:g} seconds.", "timeout")

    async def _follow(
        self, first: "Address", access: Access, offset: int, context: ToolContext
    ) -> ToolOutcome:
        from playbill_actors.tools.web_pages import Address, get

        address = first
        for _ in range(MAX_REDIRECTS + 1):
            answer = await get(address, access.addresses, context.environ)
            if not isinstance(answer, Address):
                heading = [f"[Redirected to {address}]"] * (address != first)
                heading += [f"[HTTP {answer.status}]"] * answer.failed
                text = _part(context.run_context.secrets.redact(answer.text), offset, context)
                return ToolOutcome("\n".join([*heading, text]), "error" if answer.failed else "ok")
            if same_host := answer.host == address.host:
                access = _access_to(answer, access.addresses, context)
            else:
                access = await self._access(answer, context)
            # A person's yes holds within the server, and for a public one's step to https.
            upgraded = (address.port, answer.port) == (80, 443) and not access.outside
            verdict = self._judge(access, context)
            stays = same_host and (answer.port == address.port or upgraded)
            if verdict.outcome == "deny" or not stays:
                _require(verdict, f"{address} redirects to {answer}")
            address = answer
        raise ToolError(f"{first} redirects more than {MAX_REDIRECTS} times.")

    def _judge(self, access: Access, context: ToolContext) -> Verdict:
        return judge(self.spec.name, [access], context.rules, BEHAVIOUR)

    async def _access(self, address: "Address", context: ToolContext) -> Access:
        unresolved = _access_to(address, (), context)
        is_known = _is_local(address.host) or address.host in self._looked_up
        if is_known or self._judge(unresolved, context).outcome == "allow":
            return _access_to(address, await _resolve(address), context)
        return unresolved

    async def _resolved_after_a_yes(self, address: "Address", context: ToolContext) -> Access:
        """A person who allowed a name has not been told that it leads to a private address."""
        access = _access_to(address, await _resolve(address), context)
        verdict = self._judge(access, context)
        if access.outside or verdict.outcome == "deny":
            self._looked_up |= {address.host}
            _require(verdict, f"{address.host} leads to {', '.join(access.addresses)}")
        return access


def _require(verdict: Verdict, event: str) -> None:
    if verdict.outcome == "deny":
        raise ToolError(f"{event}. Permission denied: {verdict.reason}.")
    if verdict.outcome != "allow":
        why = f" ({verdict.reason})" if verdict.reason else ""
        raise ToolError(
            f"{event}, which needs its own permission{why}. To ask for it, call web_fetch with "
            "that URL."
        )


def _access_to(address: "Address", found: tuple[str, ...], context: ToolContext) -> Access:
    offline = context.sandboxed and not context.run_context.run.settings.network
    return access_to_host(address.host, address.port, found, offline=offline)


def _is_local(host: str) -> bool:
    """Whether resolving the host asks no other machine."""
    with suppress(OSError, UnicodeError):
        return bool(socket.getaddrinfo(host, None, flags=socket.AI_NUMERICHOST))
    return host == "localhost"


async def _resolve(address: "Address") -> tuple[str, ...]:
    try:
        found = await trio.socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise ToolError(f"The host {address.host} was not found: {error}.") from None
    return tuple(dict.fromkeys(str(entry[4][0]) for entry in found))


def _part(text: str, offset: int, context: ToolContext) -> str:
    if offset and offset >= len(text):
        raise ToolError(f"The page has only {len(text):,} characters.")
    end = offset + min(SHOWN, context.room)
    if end >= len(text):
        return text[offset:] or "[The page has no text. It may need JavaScript.]"
    return f"{text[offset:end]}\n[The page has {len(text):,} characters. Go on with offset={end}.]"
