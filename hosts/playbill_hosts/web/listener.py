"""The web listener: on loopback only, behind a token."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import trio
from starlette.routing import BaseRoute

from playbill_actors.config.home import Home
from playbill_actors.host.meaning import Suspend
from playbill_actors.protocol.port import Link
from playbill_events.errors import UsageError
from playbill_events.store.base import Store
from playbill_events.store.opening import open_store
from playbill_hosts.api.serve_options import ServeOptions
from playbill_hosts.web.app import client_routes, one_run_routes
from playbill_hosts.web.guard import AccessPolicy, Guard, Origin, check_public_url
from playbill_hosts.web.hub import NAME, HostingHub, OneRunHub
from playbill_hosts.web.responses import application
from playbill_hosts.web.server import serving
from playbill_hosts.web.sign_in_routes import sign_in_routes
from playbill_hosts.web.sign_ins import SignIns


class Listener:
    """Takes its port when it is made, so that its URL can be told, and used, at once.

    With no port it takes the one that browsers have signed in at, if that is free.
    """

    def __init__(
        self, sign_ins: SignIns, port: int | None = 0, public_url: str | None = None
    ) -> None:
        public = check_public_url(public_url) if public_url else None
        self._policy = AccessPolicy(sign_ins, Origin.of(public) if public else None)
        try:
            self._socket = _listen(sign_ins.port if port is None else port)
        except UsageError:
            if port is not None:
                raise
            self._socket = _listen(0)
        self.port, query = self._socket.getsockname()[1], f"?token={self._policy.token}"
        self.url = f"http://127.0.0.1:{self.port}/{query}"
        self.public_url = public + query if public else None

    @asynccontextmanager
    async def serving(self, routes: list[BaseRoute]) -> AsyncIterator[None]:
        app = application([*routes, *sign_in_routes(self._policy, self.port)])
        with self._socket:
            async with serving(Guard(app, self._policy), self._socket):
                yield


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port), backlog=256)
    except (OSError, OverflowError) as error:
        why = getattr(error, "strerror", None) or str(error)
        raise UsageError(
            f"Cannot listen on port {port}: {why.partition(' (')[0]}. Choose another."
        ) from None


class WebFrontend(Listener):
    """A FrontendPort that serves the web client for one run, from inside the run's process."""

    name = NAME
    patient = True

    def __init__(self, home: Home) -> None:
        # Its token is for one run, so it must not buy a key that `serve` would take.
        self._keys = TemporaryDirectory(prefix="playbill-")
        super().__init__(SignIns(Path(self._keys.name)))
        self._home = home

    async def serve(self, link: Link) -> None:
        with self._keys, open_store(self._home.store) as store:
            hub = OneRunHub(store, link)
            async with self.serving(
                [*client_routes(hub, self._home), *one_run_routes(link.run_id)]
            ):
                async for _ in link.frames():
                    pass
                hub.closing = True


@asynccontextmanager
async def hosting(listener: Listener, store: Store, served: ServeOptions) -> AsyncIterator[None]:
    """Serve every run while the block lasts. Then the runs hosted here stop, resumably."""
    # `run --serve` needs neither the queue nor landing.
    from playbill_hosts.web.hosting_routes import hosting_routes

    async with trio.open_nursery() as runs:
        hub = HostingHub(store, served, runs)
        async with listener.serving([*client_routes(hub, served.home), *hosting_routes(hub)]):
            yield
            await hub.supervisor.stop(Suspend())
            hub.closing = True
