"""`playbill acp`."""

from typing import Any

import click
import trio

from playbill_actors.protocol.wire import MAX_FRAME
from playbill_events.store.opening import open_store
from playbill_hosts.acp.agent import AcpAgent
from playbill_hosts.acp.rpc import Peer
from playbill_hosts.cli.context import home
from playbill_hosts.cli.options import RunningCommand, run_options, serve_options_of
from playbill_hosts.pipes.descriptors import LineReader, Writer, private_stdio
from playbill_hosts.terminal.headless import until_signalled

FAREWELL = 15.0
"""Seconds for runs to stop, which is more than they need unless the editor has stalled."""


@click.command("acp", cls=RunningCommand)
@click.argument("program", required=False)
@run_options
def command(program: str | None, **options: Any) -> int:
    """Be an Agent Client Protocol agent on stdin and stdout. An editor starts this.

    Each session is a run of PROGRAM, by default `chat`, in the editor's folder.

    \b
    Example:
      npx acpx --agent "playbill acp" exec "What does this project do?"
    """
    served = serve_options_of(program, options)
    with open_store(home().store) as store, private_stdio() as (incoming, outgoing):

        async def serve(stop: trio.Event) -> None:
            peer = Peer(LineReader(incoming, MAX_FRAME), Writer(outgoing))

            editor_left = trio.Event()

            async def listen() -> None:
                await peer.serve(agent.methods, nursery)
                editor_left.set()
                stop.set()

            async with trio.open_nursery() as nursery:
                agent = AcpAgent(peer, store, served, nursery)
                nursery.start_soon(listen)
                await stop.wait()
                nursery.cancel_scope.deadline = trio.current_time() + FAREWELL
                await agent.close(signalled=not editor_left.is_set())
                await peer.answered()
                nursery.cancel_scope.cancel()

        return until_signalled(serve)
