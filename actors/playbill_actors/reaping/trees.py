"""Finds the processes that carry a token, and ends them with all their kin.

Run as a script, it is the reaper that stands beside a vendor CLI: it takes the token and the
seconds of grace as arguments, reads the CLI's process id from stdin, and ends the tree once stdin
closes. So the tree ends even if its owner is killed outright. For that reason this module imports
nothing else of Playbill.
"""

import os
import signal
import sys
import time
from collections.abc import Mapping
from contextlib import suppress

MARK = "PLAYBILL_LINEAGE"
"""Names the runs and commands that a process descends from, so it is found wherever it goes."""


def marked(environ: Mapping[str, str], token: str) -> dict[str, str]:
    """The variable to lay over `environ`, so that `end_tree` finds what is started with it."""
    return {MARK: f"{environ.get(MARK, '')} {token}".strip()}


def signal_group(group: int, number: int) -> bool:
    """Whether any process of the group is left to get the signal."""
    try:
        os.killpg(group, number)
    except OSError:
        return False
    return True


def end_tree(token: str, grace: float, session: int | None = None) -> int:
    """End what has the token or is in the session, and count it.

    SIGKILL follows SIGTERM after `grace` seconds. Later rounds catch what was started meanwhile.
    """
    import psutil

    spared = {os.getpid(), *(parent.pid for parent in psutil.Process().parents())}
    sessions = set() if session is None else {session}
    ended: set[psutil.Process] = set()

    def living() -> list[psutil.Process]:
        # A process that cleared its environment is known by its session or its parent.
        places: dict[psutil.Process, tuple[int, int]] = {}
        found: set[int] = set()
        for pid in set(psutil.pids()) - spared:
            with suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE:
                    places[process] = (os.getsid(pid), process.ppid())
                    if process in ended or token in process.environ().get(MARK, "").split():
                        found.add(pid)
                        sessions.update({places[process][0]} - {os.getsid(0), 0, 1})
        while more := {
            process.pid
            for process, (sid, parent) in places.items()
            if process.pid not in found and (sid in sessions or parent in found)
        }:
            found |= more
        return [process for process in places if process.pid in found]

    def gone(process: psutil.Process) -> bool:
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.Error:
            return True

    for number in (signal.SIGTERM, *[signal.SIGKILL] * 5):
        if not (processes := living()):
            break
        ended.update(processes)
        # Stopped first, or a shell that sees its child die goes on to its next command.
        for each in (signal.SIGSTOP, number, signal.SIGCONT):
            for process in processes:
                with suppress(psutil.Error):
                    process.send_signal(each)
        deadline = time.monotonic() + grace
        while time.monotonic() < deadline and not all(map(gone, processes)):
            time.sleep(0.01)
    return len(ended)


if __name__ == "__main__":
    root = int(told) if (told := sys.stdin.read()) else None
    if root is not None:
        # Held still, the CLI neither spends tokens nor orphans its children while they are sought.
        signal_group(root, signal.SIGSTOP)
    end_tree(sys.argv[1], float(sys.argv[2]), root)
