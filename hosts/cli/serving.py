"""What `serve` and `acp` share: one set of options for many runs, and an orderly end."""

import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import trio
from attrs import evolve

from playbill.events.errors import UsageError
from playbill.hosts.cli.context import identity
from playbill.hosts.cli.options import default_model, program_input
from playbill.hosts.offer import Offer


def offer_of(program: str | None, options: dict[str, Any]) -> Offer:
    if options["message"] is not None or options["message_file"] or options["images"]:
        raise UsageError("Each run gets its message from its client. Leave out -m and --image.")
    who, orders = identity(), program_input(**options)
    orders = evolve(orders, binding=default_model(orders))
    return Offer(program or who.program or "chat", orders, who.credentials)


def until_signalled(serve: Callable[[trio.Event], Awaitable[None]]) -> int:
    """Run `serve`, whose event is set by a signal, and return the exit code."""
    caught: list[int] = []

    async def listen(numbers: AsyncIterator[int], stop: trio.Event) -> None:
        async for number in numbers:
            caught.append(number)
            stop.set()
            if len(caught) > 2:
                os._exit(128 + number)

    async def run() -> None:
        wanted, stop = [signal.SIGINT, signal.SIGTERM], trio.Event()
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            wanted.append(signal.SIGHUP)
        with trio.open_signal_receiver(*wanted) as numbers:
            async with trio.open_nursery() as nursery:
                nursery.start_soon(listen, numbers, stop)
                await serve(stop)
                nursery.cancel_scope.cancel()

    trio.run(run)
    return 128 + caught[0] if caught else 0
