"""Opens the client for a forge, with the token that is meant for it."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager

import httpx2

from playbill_actors.forge import github
from playbill_actors.forge.client import Forge
from playbill_actors.forge.gitea import Gitea
from playbill_actors.forge.location import ForgeError, Location, Passing
from playbill_actors.forge.session import Session, reach
from playbill_actors.models.connection import proxy_for, transport_for, unusable_settings
from playbill_actors.secrets.names import FORGE_TOKENS

TIMEOUT = httpx2.Timeout(60.0, connect=20.0)

_MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError)


@asynccontextmanager
async def open_forge(
    location: Location,
    environ: Mapping[str, str],
    say: Callable[[str], object] = lambda text: None,
    patience: float = 0.0,
) -> AsyncIterator[Forge]:
    """`patience` is the longest rate limit, in seconds, to wait out. Raises ForgeError."""
    site = location.site
    root = github.api_root(site)
    try:
        transport = transport_for(site, proxy_for(root, environ)[1], environ)
    except (ImportError, ValueError, OSError, httpx2.InvalidURL) as error:
        raise ForgeError(unusable_settings(error)) from None
    async with httpx2.AsyncClient(
        transport=transport, timeout=TIMEOUT, trust_env=False, headers={"user-agent": "playbill"}
    ) as client:
        if root.startswith(site) and await _is_gitea(client, site):
            token = _token(site, environ, ("GITEA_TOKEN", "GITHUB_TOKEN", "GH_TOKEN"))
            forge: Forge = Gitea(Session(client, location, f"{site}/api/v1", *token, say, patience))
        else:
            token = _token(site, environ, tuple(t for t in FORGE_TOKENS if t != "GITEA_TOKEN"))
            session = Session(client, location, root, *token, say, patience, github.HEADERS)
            forge = github.GitHub(session)
        try:
            yield forge
        except _MISSHAPEN as error:
            raise ForgeError(
                f"{site} gave a reply that is neither GitHub's nor Gitea's ({error!r:.100})."
            ) from None


async def _is_gitea(client: httpx2.AsyncClient, site: str) -> bool:
    """Asked with no token. A Gitea that shows nothing to strangers refuses in JSON."""
    response = await reach(client, "GET", f"{site}/api/v1/version")
    if response.status_code >= 500:
        raise Passing(f"{site} is failing ({response.status_code}). Try again later.")
    is_json = "json" in response.headers.get("content-type", "")
    is_github = "x-github-request-id" in response.headers
    return is_json and not is_github and response.status_code in (200, 401, 403)


def _token(site: str, environ: Mapping[str, str], names: tuple[str, ...]) -> tuple[str, str]:
    for name in names:
        if token := environ.get(name, "").strip():
            if not (token.isascii() and token.isprintable() and " " not in token):
                raise ForgeError(f"{name} holds characters that no token has. Set it again.")
            return name, token
    raise ForgeError(f"There is no token for {site}. Set {names[0]} to one.")
