"""Keeps the MCP library's OAuth tokens in the vault. Importing this needs the mcp extra."""

from contextlib import suppress
from functools import partial

import trio
from mcp.client.oauth import InMemoryOAuthStore, StoredTokens, StoreKey

from playbill_actors.credentials.addresses import origin
from playbill_actors.credentials.vault import Login, Vault
from playbill_actors.secrets.known import Secrets
from playbill_actors.tools.mcp_config import login_name
from playbill_events.errors import UsageError

_in_thread = partial(trio.to_thread.run_sync, abandon_on_cancel=True)
"""A locked keyring may wait for a person, and the library's time limit must still hold."""


class VaultStore:
    """The library's `OAuthStore`, for the server at one URL.

    The library renews under a lock that it keeps in the value, so all that processes need of us
    is an atomic `compare_and_set`. What lasts only for one sign-in stays in memory.
    """

    def __init__(self, vault: Vault, url: str, secrets: Secrets | None = None) -> None:
        self._vault, self._url, self._name = vault, url, login_name(url)
        self._secrets, self._passing = secrets or Secrets(), InMemoryOAuthStore()
        self.place = ""
        """Where the tokens were last saved."""

    async def get(self, key: StoreKey, /) -> str | None:
        if key.kind != "tokens":
            return await self._passing.get(key)
        value: str | None = await _in_thread(self._read)
        self._learn(value)
        return value

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        if key.kind != "tokens":
            return await self._passing.compare_and_set(key, expected, value, ttl)
        self._learn(value)
        return bool(await _in_thread(self._replace, expected, value))

    def _read(self) -> str | None:
        try:
            self._vault.logins()
        except UsageError:
            # A server that needs no sign-in must still work. `playbill login` names the damage.
            return None
        return self._vault.secret(self._name)

    def _replace(self, expected: str | None, value: str | None) -> bool:
        with self._vault.locked():
            if self._vault.secret(self._name) != expected:
                return False
            if value is None:
                self._vault.forget(self._name)
            else:
                self.place = self._vault.save(self._name, Login(origin(self._url)), value)
            return True

    def _learn(self, value: str | None) -> None:
        if tokens := (stored := parsed(value)) and stored.tokens:
            client_secret = tokens.client and tokens.client.client_secret
            held = (tokens.access_token, tokens.refresh_token, tokens.extra.get("id_token"))
            for secret in (*held, client_secret):
                if isinstance(secret, str):
                    self._secrets.add("MCP_TOKEN", secret)


def parsed(value: str | None) -> StoredTokens | None:
    with suppress(ValueError):
        return StoredTokens.model_validate_json(value or "")
    return None
