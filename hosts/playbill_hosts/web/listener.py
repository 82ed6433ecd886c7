"""The web listener: on loopback only, behind a token."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import trio
from starlette.routing import BaseRoute

from playbill_actors.config.home import Home
from playbill_actors.host.meaning import Suspend
from playbill_actors.protocol.port import Link
from playbill_events.errors import UsageError
from playbill_events.store.base import Store
from playbill_events.store.opening import open_store
from playbill_hosts.api.serve_options import ServeOptions
from playbill_hosts.web.app import client_routes, hosting_routes, one_run_routes
from playbill_hosts.web.guard import AccessPolicy, Guard, Origin, check_public_url
from playbill_hosts.web.hub import NAME, HostingHub, OneRunHub
from playbill_hosts.web.responses import application
from playbill_hosts.web.server import serving


class Listener:
    """Takes its port when it is made, so that its URL can be told, and used, at once."""

    def __init__(self, port: int = 0, public_url: str | None = None) -> None:
        public = check_public_url(public_url) if public_url else None
        self._policy = AccessPolicy(Origin.of(public) if public else None)
        try:
            self._socket = socket.create_server(("127.0.0.1", port), backlog=256)
        except (OSError, OverflowError) as error:
            why = getattr(error, "strerror", None) or str(error)
            raise UsageError(
                f"Cannot listen on port {port}: {why.partition(' (')[0]}. Choose another."
            ) from None
        query = f"?token={self._policy.token}"
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}/{query}"
        self.public_url = public + query if public else None

    @asynccontextmanager
    async def serving(self, routes: list[BaseRoute]) -> AsyncIterator[None]:
        with self._socket:
            async with serving(Guard(application(routes), self._policy), self._socket):
                yield


class WebFrontend(Listener):
    """A FrontendPort that serves the web client for one run, from inside the run's process."""

    name = NAME
    patient = True

    def __init__(self, home: Home) -> None:
        super().__init__()
        self._home = home

    async def serve(self, link: Link) -> None:
        with open_store(self._home.store) as store:
            routes = client_routes(OneRunHub(store, link), self._home)
            async with self.serving([*routes, *one_run_routes(link.run_id)]):
                async for _ in link.frames():
                    pass


@asynccontextmanager
async def hosting(listener: Listener, store: Store, served: ServeOptions) -> AsyncIterator[None]:
    """Serve every run while the block lasts. Then the runs hosted here stop, resumably."""
    async with trio.open_nursery() as runs:
        hub = HostingHub(store, served, runs)
        async with listener.serving([*client_routes(hub, served.home), *hosting_routes(hub)]):
            yield
            await hub.supervisor.stop(Suspend())
