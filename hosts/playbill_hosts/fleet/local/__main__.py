"""The background worker, as `playbill_hosts.background.handover` starts it."""

import gc
import os
import socket
import sys
from pathlib import Path

from playbill_actors.config.home import Home
from playbill_hosts.background.handover import SLOTS
from playbill_hosts.background.registry import Card, Registry, our_release


def main(name: str, descriptor: str, data: str, config: str, store: str, command: str) -> None:
    gc.set_threshold(100_000)
    from playbill_hosts.background.desk import Desk
    from playbill_hosts.fleet.access import open_queue
    from playbill_hosts.fleet.attending import Attendant
    from playbill_hosts.fleet.local.worker import LocalWorker

    gc.freeze()
    gc.set_threshold(10_000)
    home, listener = (
        Home(Path(data), Path(config), store, command),
        socket.socket(fileno=int(descriptor)),
    )
    listener.set_inheritable(False)
    machine = socket.gethostname()
    desk = Desk(
        Registry(store), Card(name, f"{machine}:{os.getpid()}", SLOTS, our_release()), listener
    )
    with open_queue(home) as queue:
        LocalWorker(Attendant(queue, home, machine, desk=desk), desk, "idle").work()


if __name__ == "__main__":
    main(*sys.argv[1:])
