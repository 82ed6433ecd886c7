"""The credentials providers that Playbill ships: API keys, and OAuth at a terminal."""

import os
import select
import sys
import threading
import webbrowser
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.credentials.oauth import SCOPE, OAuthSession, SignedOut, check_secure
from playbill_actors.credentials.protocol import Credentials
from playbill_actors.credentials.vault import SERVICE, Login, Vault
from playbill_events.errors import UsageError

if TYPE_CHECKING:
    from playbill_actors.tools.mcp_sign_in import McpSession


class ApiKeys:
    """Gives a run named secrets: each from the variable of that name, or else from the keyring.

    `keyring set SERVICE NAME` stores one. A secret that is in neither place stops the run.
    """

    def __init__(self, *names: str, service: str = SERVICE) -> None:
        self._names, self._service = names, service

    def resolve(self, program_id: str) -> Credentials:
        return Credentials(secrets={name: self._find(name) for name in self._names})

    def _find(self, name: str) -> str:
        if value := os.environ.get(name, "").strip():
            return value
        import keyring

        with suppress(keyring.errors.KeyringError):
            if stored := keyring.get_password(self._service, name):
                return stored
        raise UsageError(f"{name} is missing. Set it, or run `keyring set {self._service} {name}`.")


class OAuthProvider:
    """Signs a person in at `issuer`, by authorization code with PKCE, and keeps the token fresh.

    Steps get the token as the secret `name`. It goes with model calls only if `base_url` names
    the gateway that takes it. `app` chooses the home folder, as `main(name=)` does.
    `open_url` replaces the terminal's prompt and the browser.
    """

    def __init__(
        self,
        issuer: str,
        client_id: str,
        *,
        scope: str = SCOPE,
        name: str = "token",
        base_url: str | None = None,
        client_secret: str | None = None,
        port: int = 0,
        app: str = "playbill",
        open_url: Callable[[str], object] | None = None,
    ) -> None:
        issuer = check_secure(issuer, "The issuer")
        gateway = check_secure(base_url, "The base URL") if base_url else ""
        login = Login(gateway, "", issuer, client_id, scope)
        vault = Vault(Home.locate(os.environ, app))
        remedy = "To sign in, start or resume the run in a terminal."
        self._session = OAuthSession(vault, f"{client_id} at {issuer}", login, remedy)
        self._name, self._port, self._secret, self._open_url = name, port, client_secret, open_url
        self._lock = threading.Lock()

    def resolve(self, program_id: str) -> Credentials:
        """Uses the saved sign-in. Without one it signs in, or with no person present fails."""
        with self._lock:
            try:
                return self._offer(self._session.credentials())
            except SignedOut:
                if not self._open_url and not _has_terminal():
                    raise
            self.login()
            return self._offer(self._session.credentials())

    def refresh(self, program_id: str) -> Credentials:
        """Replace a token that was refused."""
        return self._offer(self._session.credentials(stale=True))

    def login(self) -> None:
        """Sign in, whatever is saved. Blocks until the person has, for ten minutes at most."""
        if (open_url := self._open_url) is None:
            sign_in_at_terminal(self._session, self._port, self._secret)
        else:
            self._session.sign_in(
                open_url, lambda: None, port=self._port, client_secret=self._secret
            )

    def logout(self) -> bool:
        """Returns whether there was a sign-in to forget."""
        return self._session.sign_out()

    def _offer(self, credentials: Credentials) -> Credentials:
        token = credentials.api_key or ""
        key = token if credentials.base_url else None
        return evolve(credentials, api_key=key, secrets={self._name: token})


def _has_terminal() -> bool:
    """Whether a person can be prompted. A full-screen application replaces `sys.stderr`."""
    return sys.stderr is sys.__stderr__ and os.isatty(0) and os.isatty(2)


def sign_in_at_terminal(
    session: "OAuthSession | McpSession",
    port: int,
    client_secret: str | None,
    *,
    browser: bool = True,
) -> str:
    """Returns where the tokens were saved."""

    def show(address: str) -> None:
        print(
            f"Open this address to sign in:\n\n  {address}\n\nIf the browser is on another "
            "machine, paste here the address that it ends on, or just the code.",
            file=sys.stderr,
            flush=True,
        )
        # With no display, the module would start a text browser in this terminal.
        wanted = any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
        if browser and (wanted or sys.platform == "darwin"):
            threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()

    def pasted() -> str | None:
        with suppress(OSError, ValueError):
            if select.select([0], [], [], 0)[0]:
                return os.read(0, 65536).decode(errors="replace")
        return None

    return session.sign_in(show, pasted, port=port, client_secret=client_secret)
