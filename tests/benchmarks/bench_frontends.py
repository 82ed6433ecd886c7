"""How long an event takes from its append to a WebSocket client, with 50 watchers.

The time includes the commit. One process reads all 50 sockets, so its own delay counts too.
"""

import asyncio
import json
import os
import statistics
import tempfile
import time
from datetime import datetime
from pathlib import Path

from websockets.asyncio.client import connect

from tests.support.cli import Cli, tool
from tests.support.ports import Served, collect

WATCHERS = 50
TURNS = 40
WORDS = 20
"""In each reply, at 100 a second."""


async def watch(socket):
    arrivals = []
    async for message in socket:
        arrivals.append((time.time(), message))
        if '"type":"turn.finished"' in message:
            break
    return arrivals


def delays_of(arrivals):
    frames = [(arrived, json.loads(message)) for arrived, message in arrivals]
    return [
        arrived - datetime.fromisoformat(frame["data"]["time"]).timestamp()
        for arrived, frame in frames
        if frame["kind"] == "event"
    ]


async def measure(address):
    sockets = [await connect(address, proxy=None, compression=None) for _ in range(WATCHERS)]
    for socket in sockets:
        for _ in ("ready", "snapshot"):
            await socket.recv()
    await sockets[0].send('{"text": "Go"}')
    # Parsed only once all have arrived, or one watcher's parsing would delay the rest.
    delays = [delays_of(each) for each in await asyncio.gather(*map(watch, sockets))]
    assert len({len(each) for each in delays}) == 1, "every watcher gets every event"
    await asyncio.gather(*(socket.close() for socket in sockets))
    return [delay for each in delays for delay in each]


def bench(root, hosted):
    cli = Cli(root, root / "home")
    cli.env = {name: cli.env[name] for name in ("PATH", "PLAYBILL_HOME")} | {"HOME": str(root)}
    cli.env |= {name: value for name, value in os.environ.items() if name.startswith("PYTHON")}
    cli.write("a.txt", "text\n" * 400)
    turn = {**tool("read_file", path="a.txt"), "text": "word " * WORDS}
    model = ["--model", cli.script({"turns": [*[turn] * TURNS, "Done."], "pace": 0.01})]
    try:
        served = Served(cli, *model)
        if hosted:
            run = served.start()
        else:
            collect(cli.start("stdio", *model).stdout, [])
            run = cli.wait_for("agent.prompted")["run"]
        delays = asyncio.run(measure(served.address(run)))
    finally:
        cli.close()
    cuts = statistics.quantiles(delays, n=100)
    where = "run hosted by `serve`" if hosted else "run in another process"
    print(
        f"| Append to WebSocket client, {WATCHERS} watchers, {where}: 99th percentile "
        f"| under 50 ms | {cuts[98] * 1000:.0f} ms (median {cuts[49] * 1000:.0f} ms, "
        f"{len(delays) // WATCHERS} events) |"
    )


def main():
    for hosted in (True, False):
        with tempfile.TemporaryDirectory() as root:
            bench(Path(root), hosted)


if __name__ == "__main__":
    main()
