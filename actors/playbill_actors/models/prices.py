"""A model's prices and context window, from genai-prices.

Importing that library costs as much as a short run, so what it says of a model is kept for a
day in the home folder.
"""

import json
import os
import re
import time
from contextlib import suppress
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import TypeAlias

from attrs import astuple

from playbill_actors.clouds.catalog import SHIPPED
from playbill_actors.config.home import Home
from playbill_actors.credentials.addresses import is_loopback
from playbill_actors.credentials.vendors import Vendor, is_added
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.messages import Usage

KEPT_SECONDS = 24 * 3600.0

_HOSTED = re.compile(r"gpt-\d|chatgpt|o\d|codex|claude|gemini|grok", re.IGNORECASE)
"""Models that nobody runs at home: a server on loopback that offers one is a proxy."""

Tier: TypeAlias = tuple[float, ...]
"""Above this many input tokens: dollars a million for input, output, cache reads and writes."""


@frozen
class Listing:
    """What is known of a model: its prices and its context window."""

    context_window: int | None = None
    tiers: tuple[Tier, ...] = ()

    def cost(self, usage: Usage) -> float | None:
        if not self.tiers:
            return None
        reached = [tier for tier in self.tiers if usage.input_tokens > tier[0]]
        _, *rates = reached[-1] if reached else self.tiers[0]
        cached = usage.cache_read_tokens, usage.cache_write_tokens
        counts = max(usage.input_tokens - sum(cached), 0), usage.output_tokens, *cached
        return round(sum(n * rate for n, rate in zip(counts, rates, strict=True)) / 1e6, 10)


_known: dict[tuple[str, str, str], tuple[float, Listing]] = {}


def listing_of(vendor: Vendor, name: str, url: str, home: Home | None) -> Listing:
    """Empty for a model that is not listed."""
    if vendor.prices is None:
        return Listing(tiers=((0, 0, 0, 0, 0),))
    if vendor.account in SHIPPED:
        return _listing((vendor.prices, name, ""), home)
    if is_loopback(url) and not _HOSTED.match(name.rpartition("/")[2]):
        return Listing()
    elsewhere = not is_loopback(url) and (is_added(vendor.account) or not vendor.needs_key(url))
    return _listing((vendor.prices, name, url if elsewhere else ""), home)


def cost_of(name: str, usage: Usage, home: Home | None) -> float | None:
    """At the list price of whichever vendor makes the model."""
    return _listing(("", name, ""), home).cost(usage)


def _listing(query: tuple[str, str, str], home: Home | None) -> Listing:
    if query not in _known or _known[query][0] < time.time():
        path = home.data / "cache" / "prices" / _file_name(query) if home else None
        _known[query] = (path and _load(path)) or _save(path, *_look_up(*query))
    return _known[query][1]


def _file_name(query: tuple[str, str, str]) -> str:
    spec = find_spec("genai_prices")
    installed = os.stat(spec.origin).st_mtime_ns if spec and spec.origin else 0
    return f"{sha256(ascii((query, installed)).encode()).hexdigest()[:24]}.json"


def _load(path: Path) -> tuple[float, Listing] | None:
    with suppress(OSError, ValueError, TypeError):
        expires, window, tiers = json.loads(path.read_bytes())
        if expires > time.time():
            return expires, Listing(window, tuple(map(tuple, tiers)))
    return None


def _save(path: Path | None, expires: float, listing: Listing) -> tuple[float, Listing]:
    # A reader that meets half a file only looks the model up again.
    with suppress(OSError):
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(json.dumps([expires, *astuple(listing)]))
    return expires, listing


def _look_up(provider: str, name: str, url: str) -> tuple[float, Listing]:
    from datetime import UTC, datetime

    from genai_prices.data_snapshot import get_snapshot

    # A known host has its own prices. Any other is taken to pass on the vendor's.
    bare = name.rpartition("/")[2]
    guesses: list[tuple[str, str | None, str | None]] = [(name, None, url)] if url else []
    if provider == "aws":
        # Bedrock's names begin with the maker's, and many are listed with a version.
        guesses += [(name + version, provider, None) for version in ("", "-v1:0", "-1:0")]
        bare = re.sub(r"^([a-z-]+\.)+", "", name)
    elif provider and not url:
        guesses.append((name, provider, None))
    found = []
    for ref, provider_id, api_url in [*guesses, (bare, provider or None, None), (bare, None, None)]:
        with suppress(LookupError):
            found.append(get_snapshot().find_provider_model(ref, None, provider_id, api_url)[1])
    # A reseller's entry often lacks the window, which the maker's has.
    window = next(filter(None, (model.context_window for model in found)), None)
    tiers = _tiers(found[0].get_prices(datetime.now(UTC))) if found else ()
    return time.time() + KEPT_SECONDS, Listing(window, tiers)


def _tiers(price: Json) -> tuple[Tier, ...]:
    fresh = price.input_mtok
    cached = (fresh if p is None else p for p in (price.cache_read_mtok, price.cache_write_mtok))
    rates = fresh, price.output_mtok, *cached
    starts = {0} | {tier.start for rate in rates for tier in getattr(rate, "tiers", ())}
    return tuple((start, *(_rate(rate, start) for rate in rates)) for start in sorted(starts))


def _rate(rate: Json, start: int) -> float:
    reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= start]
    return float(reached[-1] if reached else getattr(rate, "base", rate) or 0)
