"""Sets a local worker to work, and begins it afresh when it has grown large and has only to wait.

Python gives back little of the memory that runs have used. The new program keeps the process id,
the socket and the environments.
"""

import os
import socket
from typing import NoReturn

from attrs import evolve

from playbill_hosts.background.brief import Brief, worker_command
from playbill_hosts.background.desk import Desk
from playbill_hosts.background.registry import Registry
from playbill_hosts.fleet.access import open_queue
from playbill_hosts.fleet.attending import Attendant
from playbill_hosts.fleet.local.worker import LocalWorker


def work(brief: Brief, listener: socket.socket) -> None:
    listener.set_inheritable(False)
    desk = Desk(Registry(brief.home.store), brief.card, listener.dup())
    try:
        if brief.held:
            desk.load(brief.held)
        with open_queue(brief.home) as queue:
            machine = brief.card.name.rpartition(":")[0]
            options = (brief.answers, brief.tidy, brief.notify)
            attendant = Attendant(queue, brief.home, machine, *options, desk)
            (worker := LocalWorker(attendant, desk, brief.until)).work(announce=brief.held is None)
        if worker.sheds:
            _begin_afresh(evolve(brief, held=desk.dump()), listener)
    finally:
        desk.close()


def _begin_afresh(brief: Brief, listener: socket.socket) -> NoReturn:
    with open(os.memfd_create("brief"), "w+b") as memory:
        memory.write(brief.encode())
        memory.seek(0)
        os.dup2(memory.fileno(), 0)
    listener.set_inheritable(True)
    command = worker_command(listener.fileno())
    os.execv(command[0], command)
