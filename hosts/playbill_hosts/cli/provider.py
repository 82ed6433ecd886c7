"""`playbill-provider`: one JSON request on stdin, one JSON line on stdout."""

import json
import os
import signal
import sys

import trio

from playbill_actors.vendor_clis.catalog import CLIS
from playbill_actors.vendor_clis.executable import serve

USAGE = f"""\
usage: playbill-provider < request.json

Reads one JSON request and prints one JSON reply. For example:
  echo '{{"schemaVersion": 1, "command": "probe", "provider": "claude"}}' | playbill-provider

commands:  probe, build-command, parse-output, classify-error, invoke
providers: {", ".join(CLIS)}"""


def main() -> None:
    if sys.argv[1:] in (["-h"], ["--help"]):
        print(USAGE)
        return
    if sys.argv[1:] or sys.stdin.isatty():
        print(USAGE, file=sys.stderr)
        sys.exit(2)
    try:
        sys.exit(trio.run(_answer, sys.stdin.buffer.read()))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


async def _answer(body: bytes) -> int:
    """The exit code. A signal ends the CLI's tree and removes temporary files first."""
    exit_code = 0
    reply = None

    async def work() -> None:
        nonlocal reply, exit_code
        reply, exit_code = await serve(body, os.environ)
        nursery.cancel_scope.cancel()

    with trio.open_signal_receiver(signal.SIGINT, signal.SIGTERM, signal.SIGHUP) as signals:
        async with trio.open_nursery() as nursery:
            nursery.start_soon(work)
            exit_code = 128 + await anext(signals)
            nursery.cancel_scope.cancel()
    if reply is not None:
        print(json.dumps(reply, separators=(",", ":")))
    return exit_code
