"""How the permission rules see a host that a page is fetched from. Pure: it resolves no name."""

import re
from collections.abc import Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from playbill_events.tools import Access

NO_NETWORK = "the sandbox has no network"

_PATTERN = re.compile(r"(?:domain:)?(\[[\da-f:.]+\]|[\w*][\w*.-]*?)\.?(?::(\d+))?", re.IGNORECASE)
_TRANSLATED = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")


def access_to_host(host: str, port: int, addresses: Sequence[str], *, offline: bool) -> Access:
    """`addresses` is the resolver's answer, if it has been asked. One private address counts."""
    target = f"{_spelled(host)}:{port}"
    private = next(((one, kind) for one in addresses if (kind := _kind_of(one))), None)
    doubt = f"{private[0]} is a {private[1]} address" if private else NO_NETWORK * offline
    return Access("fetch", target, bool(private), doubt, addresses=tuple(addresses))


def is_host_pattern(pattern: str) -> bool:
    return bool(_PATTERN.fullmatch(pattern))


def host_is_allowed(pattern: str | None, access: Access) -> bool:
    """Only a rule that spells the host out allows an address that is not public."""
    if access.outside and (pattern is None or "*" in pattern):
        return False
    return pattern is None or _matches(pattern, access.target)


def host_is_denied(pattern: str, access: Access) -> bool:
    """A deny rule also holds for each address that the name leads to."""
    port = access.target.rpartition(":")[2]
    numeric = [f"{_spelled(str(_unwrapped(one)))}:{port}" for one in access.addresses]
    return any(_matches(pattern, each) for each in (access.target, *numeric))


def pattern_for(access: Access) -> str:
    """A private host's other ports are other services, so its pattern keeps the port."""
    return access.target if access.outside else re.sub(r":(?:80|443)\Z", "", access.target)


def _matches(pattern: str, target: str) -> bool:
    host, _, port = target.rpartition(":")
    if not (parts := _PATTERN.fullmatch(pattern)) or parts[2] not in (None, port):
        return False
    wanted = _spelled(parts[1].strip("[]"))
    return wanted == host or ("*" in wanted and fnmatchcase(host, wanted))


def _spelled(host: str) -> str:
    """One spelling for a host, whatever its case, script or final dot."""
    with suppress(ValueError):
        return f"[{IPv6Address(host)}]"
    with suppress(UnicodeError):
        host = host.encode("idna").decode()
    return host.lower().removesuffix(".")


def _unwrapped(address: str) -> IPv4Address | IPv6Address:
    """An IPv6 address can stand for an IPv4 one."""
    found = ip_address(address)
    if isinstance(found, IPv4Address):
        return found
    if found in _TRANSLATED:
        return IPv4Address(found.packed[-4:])
    return found.ipv4_mapped or found.sixtofour or found


def _kind_of(address: str) -> str:
    """Nothing for an address on the public internet."""
    found = _unwrapped(address)
    if found.is_loopback or found.is_unspecified:
        return "loopback"
    if found.is_link_local:
        return "link-local"
    routed = found.version == 4 or found in _GLOBAL_UNICAST
    return "" if routed and found.is_global and not found.is_multicast else "private"
