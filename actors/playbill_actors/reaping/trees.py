"""Ends a process tree once its stdin closes. Run as a script, beside each child.

It is a process of its own so that the tree ends even if its owner is killed outright. It takes
the name of a variable that marks the tree and the seconds of grace as arguments, and reads the
root's process id from stdin.
"""

import os
import signal
import sys
import time
from contextlib import suppress


def end_tree(root: int | None, mark: str, grace: float) -> None:
    # Held still, the CLI neither spends tokens nor orphans its children while they are sought.
    if root is not None:
        with suppress(OSError):
            os.killpg(root, signal.SIGSTOP)

    import psutil

    # Nothing older than this process can belong to the tree, and is not looked at.
    born = psutil.Process().create_time() - 1

    def belongs(process: psutil.Process) -> bool:
        # Tools start sessions of their own and orphans change parents, so no one sign is enough.
        return process.create_time() >= born and (
            os.getsid(process.pid) == root or mark in process.environ()
        )

    def alive(process: psutil.Process) -> bool:
        with suppress(psutil.Error):
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        return False

    members: set[psutil.Process] = set()
    # Later rounds catch what was started while the earlier ones died.
    for signum, patience in [(signal.SIGTERM, grace), *[(signal.SIGKILL, 0.5)] * 5]:
        for pid in psutil.pids():
            with suppress(psutil.Error, OSError):
                if belongs(process := psutil.Process(pid)):
                    members.add(process)
        for process in list(members):
            with suppress(psutil.Error):
                members.update(process.children(recursive=True))
        members = set(filter(alive, members))
        if not members:
            return
        for sent in (signum, signal.SIGCONT):
            for process in members:
                with suppress(psutil.Error):
                    process.send_signal(sent)
        deadline = time.monotonic() + patience
        while time.monotonic() < deadline and any(map(alive, members)):
            time.sleep(0.02)


if __name__ == "__main__":
    told = sys.stdin.read()
    end_tree(int(told) if told else None, sys.argv[1], float(sys.argv[2]))
