"""`playbill serve`."""

import sys
from typing import Any

import click
import trio
from attrs import evolve

from playbill_events.store.opening import open_store
from playbill_hosts.api.ending import write_lines
from playbill_hosts.cli.context import home
from playbill_hosts.cli.options import (
    RunningCommand,
    control_timeout_option,
    run_options,
    serve_options_of,
)
from playbill_hosts.cli.saying import say_next, warn
from playbill_hosts.notices.address import remember_address
from playbill_hosts.terminal.headless import until_signalled
from playbill_hosts.terminal.hints import Hint, hint
from playbill_hosts.web.listener import Listener, hosting
from playbill_hosts.web.sign_ins import SignIns
from playbill_projections.text import count


@click.command("serve", cls=RunningCommand)
@click.argument("program", required=False)
@click.option(
    "--port", type=click.IntRange(0, 65535), help="By default the last one, or else a free one."
)
@click.option("--public-url", metavar="URL", help="The address of your own tunnel or proxy.")
@click.option("--sign-out", is_flag=True, help="Sign every browser out, and serve nothing.")
@control_timeout_option("a run waits for the browser")
@run_options
def command(
    program: str | None,
    port: int | None,
    public_url: str | None,
    sign_out: bool,
    control_timeout: float,
    **options: Any,
) -> int:
    """Serve the web client on loopback. The first line of output is its URL, with a token.

    PROGRAM, by default `chat`, and the options are for the runs that the browser starts.

    \b
    Examples:
      playbill serve
      playbill serve --port 8400 --public-url https://box.example.net
    """
    sign_ins = SignIns(home().data / "sign-ins")
    if sign_out:
        print(f"Signed {count(sign_ins.revoke_all(), 'browser')} out.")
        say_next(hint("serve", does="prints an address that signs a browser in again"))
        return 0
    served = serve_options_of(program, options)
    served = evolve(served, options=evolve(served.options, control_timeout=control_timeout))
    served.describe(served.program)
    with open_store(home().store) as store:
        listener = Listener(sign_ins, port, public_url)
        if port is None and sign_ins.port not in (0, listener.port):
            warn(f"Port {sign_ins.port} is taken, so bookmarks will not lead here.")
        remember_address(home(), listener.public_url or listener.url)

        async def serve(stop: trio.Event) -> None:
            async with hosting(listener, store, served):
                write_lines(sys.stdout, filter(None, (listener.url, listener.public_url)))
                say_next(Hint("", "Open that address in a browser. ctrl+c stops the server."))
                await stop.wait()

        return until_signalled(serve)
