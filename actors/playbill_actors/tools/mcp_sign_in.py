"""Signing in to an MCP server, by the library's OAuth client. This needs the mcp extra."""

import shlex
from collections.abc import Awaitable, Callable, Sequence
from contextlib import closing
from typing import TypeVar

import trio
from mcp.client import oauth

from playbill_actors.credentials.callback import Callback
from playbill_actors.credentials.oauth import WAIT_SECONDS, check_secure
from playbill_actors.credentials.vault import Vault
from playbill_actors.tools.mcp_config import ServerConfig
from playbill_actors.tools.mcp_vault import VaultStore
from playbill_events.classes import frozen
from playbill_events.errors import PlaybillError, UsageError
from playbill_projections.text import one_line

T = TypeVar("T")
_SESSION = "terminal"


def user_auth(
    url: str,
    store: VaultStore,
    settings: oauth.ServerSettings | None = None,
    steps: oauth.OAuthSteps | None = None,
) -> oauth.UserAuth:
    """It has no handler, so a request that needs a person raises at once."""
    by_url = {url: settings} if settings else None
    app = oauth.OAuthApp("Playbill", store=store, server_settings=by_url, steps=steps)
    return app.auth(url, user_id="playbill")


def refusal(error: oauth.OAuthError, command: str) -> str:
    """Why a run's request did not get through, and what to do. `command` is the one to sign in."""
    if not isinstance(error, oauth.AuthorizationRequiredError):
        later = "" if isinstance(error, oauth.OAuthUnavailableError) else f" Run `{command}`."
        return f"its sign-in cannot be used: {_cause(error)}.{later}"
    if error.reason == "insufficient_scope" and error.challenge and error.challenge.scopes:
        scopes = shlex.quote(one_line(" ".join(error.challenge.scopes), 300))
        return f"it needs a wider sign-in. Run `{command} --scope {scopes}`."
    return f"it needs a {'' if error.reason == 'no_tokens' else 'new '}sign-in. Run `{command}`."


def _cause(error: oauth.OAuthError) -> str:
    """Less the library's advice, which is for those who program with it."""
    if isinstance(error.__cause__, UsageError):
        return str(error.__cause__).rstrip(".")
    said = [each for each in str(error).split(". ") if "ServerSettings" not in each]
    return one_line(". ".join(said) or error.reason, 500).rstrip(".")


class _Steps(oauth.OAuthSteps):
    """Uses the client that the person names now, or named last time.

    The library saves its secret with the tokens, which it would not if it were a setting.
    """

    def __init__(self, client_id: str, secret: str | None) -> None:
        self._client_id, self._secret = client_id, secret

    async def get_client(
        self, ctx: oauth.StepContext, discovery: oauth.Discovery, scopes: Sequence[str], /
    ) -> oauth.RegisteredClient:
        issuer, last = discovery.authorization_server.issuer, ctx.tokens and ctx.tokens.client
        if self._client_id:
            return oauth.RegisteredClient(
                issuer=issuer, client_id=self._client_id, client_secret=self._secret or None
            )
        if last and (last.kind, last.issuer) == ("pre_registered", issuer):
            return last
        return await super().get_client(ctx, discovery, scopes)


@frozen
class McpSession:
    """The sign-in to one server. Its methods block, and raise as those of `OAuthSession` do."""

    vault: Vault
    server: ServerConfig
    scopes: Sequence[str] = ()
    """Besides those that the server suggests, and those that were granted before."""
    client_id: str = ""
    issuer: str | None = None

    def sign_in(
        self,
        show: Callable[[str], object],
        pasted: Callable[[], str | None],
        *,
        port: int = 0,
        client_secret: str | None = None,
    ) -> str:
        """Returns where the tokens were saved."""
        url = self.server.url
        check_secure(url, f"The MCP server {self.server.name}")
        store = VaultStore(self.vault, url)
        with closing(Callback(port)) as callback:
            # With a path for each issuer, one server cannot catch a code that is meant for another.
            back = f"{callback.url}/{{issuer_hash}}"
            settings = oauth.ServerSettings(redirect_uri=back, issuer=self.issuer)
            steps = _Steps(self.client_id, client_secret)

            async def flow() -> None:
                auth = user_auth(url, store, settings, steps)
                request = await auth.start_authorization(
                    session_id=_SESSION, additional_scopes=self.scopes
                )
                callback.expect(request.url, request.state)
                show(request.url)
                deadline = trio.current_time() + WAIT_SECONDS
                while (address := callback.landing(pasted())) is None:
                    if trio.current_time() > deadline:
                        raise UsageError(
                            "The sign-in was not finished in ten minutes. Start again."
                        )
                await auth.finish_authorization(address, session_id=_SESSION)

            self._do(flow, "sign in to", port)
        return store.place

    def sign_out(self) -> bool:
        """Forget the tokens. Returns whether their issuer has revoked them too."""

        async def flow() -> bool:
            url = self.server.url
            return await user_auth(url, VaultStore(self.vault, url)).delete_tokens()

        return self._do(flow, "sign out of")

    def _do(self, flow: Callable[[], Awaitable[T]], verb: str, port: int = 0) -> T:
        name = self.server.name
        try:
            return trio.run(flow)
        except oauth.PreRegistrationRequiredError as error:
            path = error.redirect_uri.split("/", 3)[-1]
            raise UsageError(
                f"{one_line(error.issuer, 200)} does not let Playbill register itself for the MCP "
                f"server {name}. If that server has OAuth, register a client there with the "
                f"redirect address http://127.0.0.1:{port or 'PORT'}/{path}, and give --client-id "
                f"and --port {port or 'PORT'}."
            ) from None
        except oauth.OAuthError as error:
            kind = PlaybillError if isinstance(error, oauth.OAuthUnavailableError) else UsageError
            raise kind(
                f"Cannot {verb} the MCP server {name}: {_cause(error)}. "
                "Check its address and the network, and try again."
            ) from None
