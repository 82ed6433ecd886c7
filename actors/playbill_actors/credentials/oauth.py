"""OAuth's authorization code flow with PKCE, and the life of the tokens that it gives."""

import json
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from secrets import token_urlsafe
from typing import TYPE_CHECKING

from attrs import asdict, evolve, field

from playbill_actors.credentials.addresses import check_url, is_loopback
from playbill_actors.credentials.protocol import Credentials
from playbill_actors.credentials.vault import Login, Vault
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.errors import PlaybillError, UsageError, quoted

if TYPE_CHECKING:
    from authlib.integrations.httpx_client import OAuth2Client

SCOPE = "openid offline_access"
WAIT_SECONDS = 600.0
EARLY = 60.0
_DISCOVERY = ("/.well-known/openid-configuration", "/.well-known/oauth-authorization-server")


class SignedOut(UsageError):
    """There is no usable token, and only a person can get one."""


@frozen
class _Tokens:
    access: str = field(repr=False)
    refresh: str | None = field(repr=False)
    expires_at: float | None
    renew_at: float | None
    client_secret: str | None = field(repr=False)


class OAuthSession:
    """One saved sign-in. Every method blocks.

    They raise UsageError where a person must act, and PlaybillError if the issuer is unreachable.
    `remedy` tells that person how to sign in, if not by `playbill login`.
    """

    def __init__(self, vault: Vault, name: str, login: Login, remedy: str = "") -> None:
        self._vault, self._name, self._login = vault, name, login
        self._remedy = remedy or f"Sign in again with `playbill login {name}`."
        self._given: str | None = None

    def sign_in(
        self,
        show: Callable[[str], object],
        pasted: Callable[[], str | None],
        *,
        port: int = 0,
        client_secret: str | None = None,
    ) -> str:
        """Returns where the tokens were saved.

        `show` gets the address to open. `pasted` is polled, for a browser on another machine.
        """
        from playbill_actors.credentials.callback import Callback

        state, verifier = token_urlsafe(24), token_urlsafe(48)
        with closing(Callback(port, state)) as callback:
            with self._client(client_secret) as (client, issuer):
                address, _ = client.create_authorization_url(
                    issuer["authorization_endpoint"],
                    state,
                    verifier,
                    redirect_uri=callback.url,
                    scope=self._login.scope or SCOPE,
                    nonce=token_urlsafe(16),
                )
            show(address)
            deadline = time.monotonic() + WAIT_SECONDS
            while (code := callback.poll(pasted())) is None:
                if time.monotonic() > deadline:
                    raise SignedOut("The sign-in was not finished in ten minutes. Start again.")
        with self._client(client_secret) as (client, issuer):
            granted = client.fetch_token(
                issuer["token_endpoint"],
                grant_type="authorization_code",
                code=code,
                code_verifier=verifier,
                redirect_uri=callback.url,
            )
            tokens = _tokens(granted, None, client_secret)
        with self._vault.locked():
            return self._save(tokens)

    def credentials(self, stale: bool = False) -> Credentials:
        """A live token. With `stale`, the last one given was refused."""
        tokens = self._load()
        if self._is_due(tokens, stale):
            with self._vault.locked():
                # Another process may have renewed it meanwhile.
                if self._is_due(tokens := self._load(), stale):
                    tokens = self._renew(tokens)
        self._given = tokens.access
        return Credentials(tokens.access, {}, self._login.base_url or None, tokens.expires_at)

    def sign_out(self) -> bool:
        """Forget the tokens, and revoke them if the issuer can. False if there were none."""
        with suppress(PlaybillError):
            tokens = self._load()
            with self._client(tokens.client_secret) as (client, issuer):
                if endpoint := issuer.get("revocation_endpoint"):
                    hint = "refresh_token" if tokens.refresh else "access_token"
                    client.revoke_token(endpoint, tokens.refresh or tokens.access, hint)
        with self._vault.locked():
            return self._vault.forget(self._name)

    def _is_due(self, tokens: _Tokens, stale: bool) -> bool:
        if not tokens.refresh:
            return tokens.expires_at is not None and time.time() > tokens.expires_at
        refused = stale and tokens.access == self._given
        return refused or (tokens.renew_at is not None and time.time() >= tokens.renew_at)

    def _renew(self, old: _Tokens) -> _Tokens:
        if not old.refresh:
            raise SignedOut(f"The sign-in at {self._login.issuer} has expired. {self._remedy}")
        from authlib.common.errors import AuthlibBaseError

        with self._client(old.client_secret) as (client, issuer):
            try:
                granted = client.refresh_token(issuer["token_endpoint"], old.refresh)
            except AuthlibBaseError as error:
                if error.error == "invalid_grant":
                    # Or the next run would start with this token, and not offer to sign in.
                    self._save(evolve(old, refresh=None, expires_at=0.0))
                raise
            tokens = _tokens(granted, old.refresh, old.client_secret)
        self._save(tokens)
        return tokens

    def _load(self) -> _Tokens:
        saved, mine = self._vault.logins().get(self._name), self._login
        # A later sign-in under this name may be for another server.
        if saved and (saved.issuer, saved.base_url) == (mine.issuer, mine.base_url):
            with suppress(ValueError, TypeError):
                return _Tokens(**json.loads(self._vault.secret(self._name) or ""))
        raise SignedOut(f"You are not signed in at {mine.issuer}. {self._remedy}")

    def _save(self, tokens: _Tokens) -> str:
        return self._vault.save(self._name, self._login, json.dumps(asdict(tokens)))

    @contextmanager
    def _client(self, secret: str | None) -> Iterator[tuple["OAuth2Client", dict[str, Json]]]:
        """A client and the issuer's metadata. Turns what goes wrong inside into our errors."""
        import httpx2
        from authlib.common.errors import AuthlibBaseError
        from authlib.integrations.httpx_client import OAuth2Client

        issuer = check_secure(self._login.issuer, "The issuer")
        try:
            with OAuth2Client(
                self._login.client_id,
                secret,
                code_challenge_method="S256",
                timeout=30,
                trust_env=not is_loopback(issuer),
            ) as client:
                yield client, _discover(client, issuer)
        except AuthlibBaseError as error:
            reason = " ".join(filter(None, (error.error, error.description)))
            raise SignedOut(
                f"{issuer} refused the sign-in ({quoted(reason)}). {self._remedy}"
            ) from None
        except httpx2.HTTPError as error:
            cause = str(error).partition("\n")[0] or type(error).__name__
            raise PlaybillError(
                f"Cannot reach {issuer}: {cause}. Check the address and the network."
            ) from None
        except (ValueError, LookupError, TypeError, AttributeError, httpx2.InvalidURL):
            raise UsageError(
                f"{issuer} does not answer as an OAuth issuer. Check the URL."
            ) from None


def check_secure(url: str, source: str) -> str:
    url = check_url(url, source)
    if not url.startswith("https://") and not is_loopback(url):
        raise UsageError(f"{source} must use https, because tokens travel over it.")
    return url


def _discover(client: "OAuth2Client", issuer: str) -> dict[str, Json]:
    for path in _DISCOVERY:
        response = client.request("GET", issuer + path, withhold_token=True)
        if response.status_code == 200:
            break
    if response.is_server_error:
        response.raise_for_status()
    metadata: dict[str, Json] = response.json()
    for key in ("authorization_endpoint", "token_endpoint"):
        check_secure(metadata[key], f"The issuer's {key}")
    if revocation := metadata.get("revocation_endpoint"):
        check_secure(revocation, "The issuer's revocation_endpoint")
    return metadata


def _tokens(granted: Json, refresh: str | None, client_secret: str | None) -> _Tokens:
    expires_at = renew_at = None
    if life := float(granted.get("expires_in") or 0):
        expires_at = time.time() + life
        renew_at = expires_at - min(EARLY, life * 0.6)
    refresh = granted.get("refresh_token") or refresh
    return _Tokens(granted["access_token"].strip(), refresh, expires_at, renew_at, client_secret)
