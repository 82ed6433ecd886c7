"""Keeps the MCP library's OAuth tokens in the vault. Importing this needs the mcp extra."""

import fcntl
import json
import os
from contextlib import ExitStack, suppress
from functools import partial
from hashlib import sha256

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

    That lock outlasts a killed process by over a minute. So its holder also holds a file lock,
    which ends with the process, and a reader that finds the one without the other takes it away.
    """

    def __init__(self, vault: Vault, url: str, secrets: Secrets | None = None) -> None:
        self._vault, self._url, self._name = vault, url, login_name(url)
        self._secrets, self._passing = secrets or Secrets(), InMemoryOAuthStore()
        self._renewing = ExitStack()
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
        if _lock_in(value := self._vault.secret(self._name)):
            with self._vault.locked(), ExitStack() as probe:
                value = self._vault.secret(self._name)
                if value and _lock_in(value) and self._file_lock(fcntl.LOCK_EX, probe):
                    self._save(value := json.dumps(json.loads(value) | {"lock": None}))
        return value

    def _replace(self, expected: str | None, value: str | None) -> bool:
        with self._vault.locked():
            if self._vault.secret(self._name) != expected:
                return False
            if _lock_in(value) != _lock_in(expected):
                self._renewing.close()
                if _lock_in(value):
                    self._file_lock(fcntl.LOCK_SH, self._renewing)
            if value is None:
                self._vault.forget(self._name)
            else:
                self._save(value)
            return True

    def _save(self, value: str) -> None:
        self.place = self._vault.save(self._name, Login(origin(self._url)), value)

    def _file_lock(self, how: int, until: ExitStack) -> bool:
        """Whether it was free. The caller holds the vault's lock."""
        name = f"renewal-{sha256(self._name.encode()).hexdigest()[:16]}.lock"
        descriptor = os.open(self._vault.path.with_name(name), os.O_CREAT | os.O_RDWR, 0o600)
        until.callback(os.close, descriptor)
        with suppress(BlockingIOError):
            fcntl.flock(descriptor, how | fcntl.LOCK_NB)
            return True
        return False

    def _learn(self, value: str | None) -> None:
        if tokens := (stored := parsed(value)) and stored.tokens:
            client_secret = tokens.client and tokens.client.client_secret
            held = (tokens.access_token, tokens.refresh_token, tokens.extra.get("id_token"))
            for secret in (*held, client_secret):
                if isinstance(secret, str):
                    self._secrets.withhold("MCP_TOKEN", secret)


def _lock_in(value: str | None) -> object:
    with suppress(ValueError, AttributeError):
        return json.loads(value or "").get("lock")
    return None


def parsed(value: str | None) -> StoredTokens | None:
    with suppress(ValueError):
        return StoredTokens.model_validate_json(value or "")
    return None
