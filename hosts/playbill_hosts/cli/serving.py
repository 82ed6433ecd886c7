"""What `serve` and `acp` share: one set of options for many runs, and an orderly end."""

from collections.abc import Awaitable, Callable
from typing import Any

import trio
from attrs import evolve

from playbill_events.errors import UsageError
from playbill_hosts.api.serve_options import ServeOptions
from playbill_hosts.cli.context import identity
from playbill_hosts.cli.options import default_model, program_input
from playbill_hosts.terminal.headless import catching_signals


def serve_options_of(program: str | None, options: dict[str, Any]) -> ServeOptions:
    if options["message"] is not None or options["message_file"] or options["images"]:
        raise UsageError("Each run gets its message from its client. Leave out -m and --image.")
    who, run_options = identity(), program_input(**options)
    run_options = evolve(run_options, binding=default_model(run_options))
    return ServeOptions(program or who.program or "chat", run_options, who.credentials)


def until_signalled(serve: Callable[[trio.Event], Awaitable[None]]) -> int:
    """Run `serve`, whose event is set by a signal, and return the exit code."""

    async def run() -> int:
        stop = trio.Event()
        async with catching_signals(lambda name: stop.set()) as caught:
            await serve(stop)
        return 128 + caught[0] if caught else 0

    return trio.run(run)
