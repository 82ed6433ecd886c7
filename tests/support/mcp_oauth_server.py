"""An MCP server that is its own OAuth issuer, made of the MCP library's server parts."""

import secrets
import socket
import threading
import time

import anyio
import uvicorn
from mcp.server.auth import provider
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import Context, MCPServer
from mcp.shared.auth import OAuthToken

from tests.support.cli import until


class Issuer:
    """It approves at once. Each refresh token is good for one use."""

    def __init__(self):
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued, self.renewals, self.renewal_takes = [], 0, 0

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client

    async def authorize(self, client, params):
        code = secrets.token_hex()
        asked = params.model_dump(exclude={"state"}) | {"scopes": params.scopes or []}
        self.codes[code] = provider.AuthorizationCode(
            code=code, client_id=client.client_id, expires_at=time.time() + 600, **asked
        )
        back = str(params.redirect_uri)
        return provider.construct_redirect_uri(back, code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def exchange_authorization_code(self, client, code):
        return self._issue(client, code.scopes, code.resource)

    async def load_refresh_token(self, client, token):
        return self.refresh.get(token)

    async def exchange_refresh_token(self, client, token, scopes):
        self.renewals += 1
        del self.refresh[token.token]
        await anyio.sleep(self.renewal_takes)
        return self._issue(client, token.scopes, token.resource)

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        self.access.clear()
        self.refresh.clear()

    def _issue(self, client, scopes, resource):
        self.issued += [access := secrets.token_hex(), refresh := secrets.token_hex()]
        grant = {"client_id": client.client_id, "scopes": scopes, "resource": resource}
        self.access[access] = provider.AccessToken(token=access, **grant)
        self.refresh[refresh] = provider.RefreshToken(token=refresh, **grant)
        return OAuthToken(
            access_token=access, refresh_token=refresh, expires_in=3600, scope=" ".join(scopes)
        )


class OAuthMcpServer:
    """Serves on loopback until the `with` block ends. `needs` is the scopes that it requires."""

    def __init__(self, *, registers=True, sse=False):
        self.issuer, self._listener = Issuer(), socket.create_server(("127.0.0.1", 0))
        self.origin = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        self.url = f"{self.origin}/{'sse' if sse else 'mcp'}"
        settings = AuthSettings(
            issuer_url=self.origin,
            resource_server_url=self.url,
            validate_token_resource=True,
            required_scopes=["read"],
            client_registration_options=ClientRegistrationOptions(enabled=registers),
            revocation_options=RevocationOptions(enabled=True),
        )
        self.needs = settings.required_scopes
        server = MCPServer(
            "tracker", log_level="CRITICAL", auth=settings, auth_server_provider=self.issuer
        )

        @server.tool()
        def whoami(context: Context) -> str:
            header = context.request_context.request.headers["authorization"]
            return " ".join([header, *self.issuer.refresh])

        app = server.sse_app() if sse else server.streamable_http_app()
        config = uvicorn.Config(app, log_config=None, timeout_graceful_shutdown=1)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._listener],))

    def __enter__(self):
        self._thread.start()
        until(lambda: self._server.started, "the MCP server")
        return self

    def __exit__(self, *_):
        self._server.should_exit = True
        self._thread.join()
