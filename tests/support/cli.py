"""Drives the real `playbill` command in a home and a workspace of its own."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

PATIENCE = 120
PLAYBILL = [sys.executable, "-m", "playbill"]


def until(condition, what="the condition", pause=0.02):
    """Wait for a function to give something true, and return that."""
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return found


def is_alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@contextmanager
def spare_port():
    """A port to listen on. While the block lasts, nobody who asks for a free one is given it."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


def tool(name, /, **arguments):
    """A scripted turn that makes one call."""
    return {"calls": [{"name": name, "arguments": arguments}]}


def _events(store, run, type):
    from playbill_events.codec import record_data

    found = [store.latest()] if run == "last" else store.named(run)
    records = store.records(found[0]) if found and found[0] else ()
    return [record_data(r) for r in records if type in (None, r.event.TYPE)]


class Cli:
    def __init__(self, root, home=None):
        self.root = Path(root)
        self.workspace = self.root / "work"
        self.workspace.mkdir(parents=True, exist_ok=True)
        self.home = Path(home or os.environ["PLAYBILL_HOME"])
        self.env = {**os.environ, "PLAYBILL_HOME": str(self.home)}
        self.replays = True
        """Set to False in a test that damages its store on purpose."""
        self._processes = []
        self._scripts = 0

    def __call__(self, *arguments, code=0, input=None, env=None, cwd=None):
        """Run to the end, and check the exit code unless `code` is None."""
        done = subprocess.run(
            [*PLAYBILL, *map(str, arguments)],
            input=input or "",
            capture_output=True,
            text=True,
            env=self.env | (env or {}),
            cwd=cwd or self.workspace,
            timeout=PATIENCE,
        )
        assert "Traceback" not in done.stderr, done.stderr
        assert code in (None, done.returncode), (
            f"exit {done.returncode}\n{done.stdout}{done.stderr}"
        )
        return done

    def start(self, *arguments, env=None, cwd=None, **options):
        """Start in the background, with pipes. It is killed at teardown."""
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            [*PLAYBILL, *map(str, arguments)],
            env=self.env | (env or {}),
            cwd=cwd or self.workspace,
            **{**pipes, "text": True, **options},
        )
        self._processes.append(process)
        return process

    def script(self, turns):
        """Write a script of model turns, and return the value for --model."""
        self._scripts += 1
        path = self.root / f"script-{self._scripts}.json"
        path.write_text(json.dumps(turns))
        return f"script/{path}"

    def write(self, name, text):
        path = self.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def show(self, run="last"):
        return json.loads(self("show", run, "--json").stdout)

    def events(self, run="last", type=None):
        """A run's public event records, read in this process; none if it does not exist yet."""
        with self.store() as store:
            return _events(store, run, type)

    def wait_for(self, type, run="last", count=1):
        """Wait for the count-th event of a type, and return it."""
        with self.store() as store:
            return until(lambda: _events(store, run, type)[count - 1 :], type)[0]

    def store(self):
        from playbill_events.store.opening import open_store

        return open_store(self.env.get("PLAYBILL_STORE") or str(self.home / "store.db"))

    def workers(self):
        """The process ids of the live workers of this home's own store."""
        from playbill_hosts.background.registry import Registry

        cards = Registry(str(self.home / "store.db")).live()
        return [int(card.name.rpartition(":")[2]) for card in cards]

    def end_workers(self, how=signal.SIGKILL):
        for pid in self.workers():
            with suppress(ProcessLookupError):
                os.kill(pid, how)
            until(lambda pid=pid: not is_alive(pid), "the worker to end")

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()
        self.end_workers(signal.SIGTERM)
        if self.replays and (self.env.get("PLAYBILL_STORE") or (self.home / "store.db").is_file()):
            self.replay_all()

    def replay_all(self):
        from playbill_actors.runs.replay import replay

        with self.store() as store:
            for info in store.runs():
                found = replay(store.records(info)).divergence
                assert not found, f"{info.id} diverges at {found.seq}, {found.actor}\n{found.diff}"
