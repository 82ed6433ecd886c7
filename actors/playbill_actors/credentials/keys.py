"""The keys of one run: from the host's provider, else the environment, else a saved sign-in."""

import inspect
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

import trio

from playbill_actors.config.home import Home
from playbill_actors.credentials.addresses import origin
from playbill_actors.credentials.protocol import Credentials, CredentialsProvider
from playbill_actors.credentials.vault import Vault
from playbill_actors.secrets.known import Secrets
from playbill_events.errors import PlaybillError, UsageError

EARLY = 30.0
"""Seconds before its expiry at which a token is replaced."""


class _Source:
    """Asks for credentials once, and again when they expire or are refused."""

    def __init__(self, ask: Callable[[bool], object], secrets: Secrets) -> None:
        self._ask, self._secrets = ask, secrets
        self._lock = trio.Lock()
        self._held: Credentials | None = None
        self.due = float("inf")

    async def get(self, stale: bool = False) -> Credentials:
        held = self._held
        if held and not stale and time.time() < self.due:
            return held
        async with self._lock:
            # Parallel agents are refused together, and one renewal serves them all.
            if self._held is None or self._held is held:
                self._hold(await _resolve(partial(self._ask, stale)))
            assert self._held
            return self._held

    def _hold(self, credentials: Credentials) -> None:
        self._held, self.due = credentials, float("inf")
        if credentials.expires_at is not None:
            life = credentials.expires_at - time.time()
            self.due = credentials.expires_at - min(EARLY, life / 2)
        for name, value in credentials.secrets.items():
            self._secrets.renew(name, value)
            self._secrets.offered.add(value)
        if credentials.api_key:
            self._secrets.withhold("api_key", credentials.api_key)


class RunKeys:
    """The `Keys` of a run. Raises UsageError, or PlaybillError if trying again may help."""

    def __init__(
        self,
        provider: CredentialsProvider | None,
        program_id: str,
        environ: Mapping[str, str],
        home: Home,
        secrets: Secrets,
    ) -> None:
        self._environ, self._vault, self._secrets = environ, Vault(home), secrets
        self._saved: dict[tuple[str, str], _Source | None] = {}
        self._given: _Source | None = None
        if provider is not None:
            renew = getattr(provider, "refresh", provider.resolve)
            self._given = _Source(
                lambda stale: (renew if stale else provider.resolve)(program_id), secrets
            )

    async def __call__(
        self, backend: str, variable: str, url: str, *, stale: bool = False, bare: bool = True
    ) -> str | None:
        if self._given:
            given = await self._given.get(stale)
            key = given.secrets.get(variable) or given.secrets.get(backend)
            key = key or (given.api_key if bare else None)
            if key and (not given.base_url or origin(given.base_url) == origin(url)):
                return key.strip()
        if key := self._environ.get(variable, "").strip():
            self._secrets.withhold(variable, key)
            return key
        if (backend, url) not in self._saved:
            self._saved[backend, url] = self._saved_for(backend, url)
        source = self._saved[backend, url]
        return (await source.get(stale)).api_key if source else None

    async def named_secrets(self) -> dict[str, str]:
        """The placeholder for each secret that the provider names."""
        given = await self._given.get() if self._given else Credentials()
        return {name: self._secrets.renew(name, value) for name, value in given.secrets.items()}

    async def keep_fresh(self) -> None:
        """Renew the provider's secrets as they expire, so that a late step gets a live token."""
        while self._given and self._given.due < float("inf"):
            await trio.sleep(max(self._given.due - time.time(), 1.0))
            # A model call that needs the token reports the failure.
            with suppress(PlaybillError):
                await self._given.get()
                continue
            await trio.sleep(EARLY)

    def _saved_for(self, name: str, url: str) -> _Source | None:
        login = self._vault.logins().get(name)
        if login is None or origin(login.base_url) != origin(url):
            return None
        if not login.issuer:
            return _Source(lambda _: self._vault.secret(name), self._secrets)
        from playbill_actors.credentials.oauth import OAuthSession

        return _Source(OAuthSession(self._vault, name, login).credentials, self._secrets)


async def _resolve(ask: Callable[[], object]) -> Credentials:
    try:
        # In a list, because trio refuses a coroutine as the result of a thread.
        (found,) = await trio.to_thread.run_sync(lambda: [ask()], abandon_on_cancel=True)
        if inspect.isawaitable(found):
            found = await found
    except PlaybillError:
        raise
    except Exception as error:
        raise UsageError(f"The credentials provider failed: {error!r}") from error
    if found is None or isinstance(found, str):
        return Credentials(found)
    if isinstance(found, Mapping):
        named = {name: value for name, value in found.items() if value is not None}
        found = Credentials(named.pop("api_key", None), named)
    if isinstance(found, Credentials):
        texts = [found.api_key or "", *found.secrets, *found.secrets.values()]
        if all(isinstance(text, str) for text in texts):
            return found
    raise UsageError(
        "A credentials provider must return Credentials, a key, or a mapping of names to text."
    )
