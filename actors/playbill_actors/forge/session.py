"""Requests to a forge's API: the token, the pages, the rate limits and the words for a refusal."""

import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import count

import httpx2
import trio
from attrs import field

from playbill_actors.forge.location import ForgeError, Location, Passing
from playbill_events.base import Json
from playbill_events.classes import define
from playbill_projections.text import duration, one_line

MAX_PAGES = 200
PAGE = 100
RATE_LIMITS = 5
"""How many of them one request waits out."""


@define
class Session:
    """Every URL is built here, and no redirect is followed, so the token goes only to `root`."""

    client: httpx2.AsyncClient
    location: Location
    root: str
    variable: str
    token: str = field(repr=False)
    say: Callable[[str], object]
    patience: float
    """The longest rate limit, in seconds, that is waited out."""
    headers: Mapping[str, str] = {}

    async def send(
        self, method: str, path: str, body: Json = None, query: Mapping[str, Json] = {}
    ) -> httpx2.Response:
        """`path` starts at the repository, unless it is a whole URL of ours."""
        whole = path.startswith(self.root.removesuffix("/v3"))
        url = path if whole else f"{self.root}/repos/{self.location.repository}{path}"
        headers = {**self.headers, "authorization": f"Bearer {self.token}"}
        for tries in count(1):
            response = await reach(
                self.client, method, url, json=body, params=query, headers=headers
            )
            if (wait := rate_limit(response, time.time())) is None:
                break
            said = f"The rate limit of {self.location.site} is reached, for {duration(wait)}."
            if wait > self.patience or tries > RATE_LIMITS:
                raise ForgeError(f"{said} Try again after that.", 429)
            self.say(f"{said} Waiting.")
            await trio.sleep(wait)
        if not response.is_success:
            raise self._refusal(response, f"{method} {httpx2.URL(url).path}")
        return response

    async def call(
        self, method: str, path: str, body: Json = None, query: Mapping[str, Json] = {}
    ) -> Json:
        return (await self.send(method, path, body, query)).json()

    async def linked_pages(self, path: str, query: Mapping[str, Json], key: str) -> list[Json]:
        """Of a `Link` to the next page, only the query is used."""
        items, query = [], {**query, "per_page": PAGE}
        for _ in range(MAX_PAGES):
            response = await self.send("GET", path, None, query)
            items += response.json()[key] if key else response.json()
            if "next" not in response.links:
                return items
            query = dict(httpx2.URL(response.links["next"]["url"]).params)
        raise self._too_long(path)

    async def counted_pages(self, path: str, query: Mapping[str, Json], key: str) -> list[Json]:
        """Some of Gitea's lists have no `Link`, and some no pages: the end is where news ends."""
        items: dict[int, Json] = {}
        for page in range(1, MAX_PAGES + 1):
            data = await self.call("GET", path, None, {**query, "limit": PAGE, "page": page})
            before = len(items)
            items |= {item["id"]: item for item in (data[key] if key else data) or ()}
            if len(items) == before:
                return list(items.values())
        raise self._too_long(path)

    def _too_long(self, path: str) -> ForgeError:
        return ForgeError(f"The forge's list {path} has more than the limit of {MAX_PAGES} pages.")

    def _refusal(self, response: httpx2.Response, request: str) -> ForgeError:
        status, site, repository = (
            response.status_code,
            self.location.site,
            self.location.repository,
        )
        said = f"{request}: {status} {_message(response)}".strip().replace(self.token, "…")
        if status >= 500:
            return Passing(f"{site} is failing ({said}). Try again later.", status)
        if status == 401:
            why = f"{site} does not accept the token in {self.variable}. Set it to a valid one"
        elif status == 403:
            why = (
                f"The token in {self.variable} may not do this in {repository}. Give it more rights"
            )
        elif status in (404, 410):
            why = f"{site} has no such thing in {repository}, or hides it from {self.variable}"
        elif response.is_redirect:
            why = f"{site} redirects. If {repository} has moved, give the git remote its new URL"
        else:
            why = f"{site} refused"
        return ForgeError(f"{why} ({said}).", status)


async def reach(client: httpx2.AsyncClient, method: str, url: str, **more: Json) -> httpx2.Response:
    try:
        return await client.request(method, url, **more)
    except httpx2.RequestError as error:
        host, why = httpx2.URL(url).netloc.decode(), one_line(str(error) or type(error).__name__)
        raise Passing(
            f"Cannot reach the forge at {host}: {why.rstrip('.')}. "
            "Check the address and the network."
        ) from None


def rate_limit(response: httpx2.Response, now: float) -> float | None:
    """Seconds to wait, if the response is a rate limit's."""
    status, headers = response.status_code, response.headers
    if status not in (403, 429):
        return None
    if re.fullmatch(r"[0-9]{1,9}", after := headers.get("retry-after", "")):
        return float(after)
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and re.fullmatch(r"[0-9]{1,12}", reset):
        return max(int(reset) - now, 0.0) + 1
    return 60.0 if status == 429 or "rate limit" in _message(response).lower() else None


def _message(response: httpx2.Response) -> str:
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        data = response.json()
        more = (e.get("message") if isinstance(e, dict) else e for e in data.get("errors") or ())
        return one_line("; ".join(filter(None, [data["message"], *more])), 300).rstrip(".")
    return response.reason_phrase
