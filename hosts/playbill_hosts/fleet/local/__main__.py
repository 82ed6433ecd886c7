"""A worker that reads its brief from stdin: one in the background, or one that has begun afresh."""

import gc
import json
import os
import socket
import sys


def main(descriptor: str) -> None:
    gc.set_threshold(100_000)
    from playbill_hosts.background.brief import Brief
    from playbill_hosts.fleet.local.starting import work

    gc.freeze()
    gc.set_threshold(10_000)
    # With no brief, whoever started us ahead of time has found no use for us.
    if given := sys.stdin.buffer.read():
        # The commands that we start must not find the brief.
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        work(Brief.of(json.loads(given)), socket.socket(fileno=int(descriptor)))


if __name__ == "__main__":
    main(*sys.argv[1:])
