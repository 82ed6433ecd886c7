"""The dashboard through the real command on a pseudo-terminal, timed from a key to its echo.

`python -m tests.benchmarks.bench_dashboard panes` measures one part; `main` lists the parts.
"""

import json
import os
import random
import select
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import psutil

from tests.support.cli import Cli, until
from tests.support.dashboards import Terminal
from tests.support.long_runs import long_run
from tests.support.made_runs import busy_run, store_run

EVENTS = 100_000
DELTAS, RATE = 8000, 1000
SIZE = (120, 40)


def row(measure, target, result):
    print(f"| {measure} | {target} | {result} |", flush=True)


def spread(seconds):
    ordered = sorted(second * 1000 for second in seconds)
    median, high = statistics.median(ordered), ordered[int(len(ordered) * 0.95)]
    return f"median {median:.0f} ms, 95th percentile {high:.0f} ms, worst {ordered[-1]:.0f} ms"


def echo(terminal, keys, expected):
    """Seconds until these bytes are written. The emulator is slow, so it is fed afterwards."""
    began, seen = time.perf_counter(), b""
    terminal.send(keys)
    while expected.encode() not in seen:
        seen += terminal.child.read_nonblocking(1 << 16, 30)
    return time.perf_counter() - began


def drain(terminal, seconds):
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        if select.select([terminal.child.child_fd], [], [], left)[0]:
            terminal.child.read_nonblocking(1 << 16, 0)


def idle_share(terminal, seconds=8):
    process = psutil.Process(terminal.child.pid)
    drain(terminal, 1.5)
    before = sum(process.cpu_times()[:2])
    drain(terminal, seconds)
    return f"{(sum(process.cpu_times()[:2]) - before) / seconds:.1%}"


def megabytes(terminal):
    return psutil.Process(terminal.child.pid).memory_info().rss / 2**20


class Stopwatch:
    """Time since it was made, with the CPU that the command took, which a busy machine leaves."""

    def __init__(self, terminal, *, from_start=False):
        self._process = psutil.Process(terminal.child.pid)
        self._began = time.perf_counter(), 0.0 if from_start else self._cpu()

    def _cpu(self):
        return sum(self._process.cpu_times()[:2])

    def read(self):
        return time.perf_counter() - self._began[0], self._cpu() - self._began[1]


def took(times):
    return "{:.2f} s ({:.2f} s of CPU)".format(*times)


def opening(cli, run):
    with Terminal(cli, "watch", run, size=SIZE) as terminal:
        watch = Stopwatch(terminal, from_start=True)
        echo(terminal, "", "Steps")
        return watch.read()


def panes(cli):
    """A real run, which nobody has looked at while it ran."""
    environ = {"PATH": os.environ["PATH"]}
    run = long_run(Path(cli.root), EVENTS + 2000, window=1_000_000, home=cli.home, environ=environ)
    with cli.store() as store:
        head = store.latest().head
        sizes = "SELECT sum(length(content)) FROM snapshots"
        share = store.query(sizes)[0][0] / os.path.getsize(store.name)
    first = took(opening(cli, run))
    row(
        f"Open a run of {head:,} events with its side panes, the first time",
        "under 1 s",
        first,
    )
    with Terminal(cli, "watch", run, size=SIZE) as terminal:
        echo(terminal, "", "Steps")
        echo(terminal, "\x14", f"{head:,}")
        jumps, looks = [], []
        for tenth in random.Random(0).sample(range(1, 11), 10):
            drain(terminal, 0.2)
            watch = Stopwatch(terminal)
            keys = str(tenth) if tenth < 10 else "\x1b[F"
            echo(terminal, keys, f"m{round(head * tenth / 10):,}\x1b")
            jumps.append(watch.read())
            echo(terminal, "i", "What the model saw")
            drain(terminal, 0.2)
            watch = Stopwatch(terminal)
            echo(terminal, "m", "At event")
            looks.append(watch.read())
            terminal.send("q")
    row("The side panes at ten other points of it: the slowest", "under 1 s", took(max(jumps)))
    row("What the model saw at those points: the slowest", "under 1 s", took(max(looks)))
    row("The checkpoints' share of the store", "", f"{share:.1%}")


def scrubbing(cli):
    with cli.store() as store:
        store_run(store, busy_run(EVENTS, name="long"), "long")
        store_run(store, busy_run(EVENTS // 100, name="short"), "short")
    short = min(opening(cli, "short") for _ in range(3))
    row("Open a 1,000-event run, from the shell", "", took(short))
    with Terminal(cli, "watch", "long", size=SIZE) as terminal:
        first = echo(terminal, "", "Aborted: cancelled")
        row("Open a 100,000-event run that has no checkpoints", "under 1 s", f"{first:.2f} s")
        row(
            "… until they are made again, and its side panes filled in",
            "",
            f"{first + echo(terminal, '', 'Steps'):.1f} s",
        )
        terminal.send("\x11")
        terminal.exit_code()
    row("Open it again", "under 1 s", took(min(opening(cli, "long") for _ in range(3))))
    sizes = [scrub(cli, "short", EVENTS // 100), scrub(cli, "long", EVENTS)]
    row(
        "Memory after scrubbing 1,000 and 100,000 events",
        "flat",
        "{:.0f} and {:.0f} MiB".format(*sizes),
    )


def scrub(cli, run, head):
    with Terminal(cli, "watch", run, size=SIZE) as terminal:
        echo(terminal, "", "Aborted: cancelled")
        echo(terminal, "\x14", f"{head:,}")
        steps, jumps = [], []
        for tenth in random.Random(0).sample(range(1, 10), 9) * 3:
            seq = head * tenth // 10
            drain(terminal, 0.1)
            jumps.append(echo(terminal, str(tenth), f"m{seq:,}\x1b"))
            for back in range(1, 4):
                drain(terminal, 0.05)
                steps.append(echo(terminal, "\x1b[D", f"m{seq - back:,}\x1b"))
        if head == EVENTS:
            row("Scrub it: one event back", "under 100 ms", spread(steps))
            row("Scrub it: a jump", "under 100 ms", spread(jumps))
        return megabytes(terminal)


@contextmanager
def streaming_model(words):
    """Streams RATE deltas a second, and with no words, thinks for ever."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            began = time.monotonic()
            for number in range(words):
                time.sleep(max(began + number / RATE - time.monotonic(), 0))
                self.chunk({"delta": {"content": f"w{number}" + (" " if number % 60 else "\n\n")}})
            if not words:
                self.rfile.read(1)
                return
            self.chunk({"delta": {}, "finish_reason": "stop"})
            self.wfile.write(b"data: [DONE]\n\n")

        def chunk(self, choice):
            self.wfile.write(b"data: %s\n\n" % json.dumps({"choices": [choice]}).encode())

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield ("--model", "openai/m", "--base-url", f"http://127.0.0.1:{server.server_port}/v1")
        server.shutdown()


def call_seconds(cli, run):
    called, replied = (cli.wait_for(f"model.{end}", run)["time"] for end in ("called", "replied"))
    return (datetime.fromisoformat(replied) - datetime.fromisoformat(called)).total_seconds()


def streaming(cli):
    with streaming_model(DELTAS) as model:
        cli("run", "-m", "go", "--run-id", "headless", *model)
        with Terminal(cli, "run", "chat", "--run-id", "shown", *model, size=SIZE) as terminal:
            echo(terminal, "", "ready")
            echo(terminal, "go\r", "Writing")
            delays, deadline = [], time.monotonic() + DELTAS / RATE - 1.5
            while time.monotonic() < deadline:
                letter = chr(0x410 + len(delays) % 64)
                delays.append(echo(terminal, letter, letter))
                drain(terminal, 0.11)
            echo(terminal, "", "ready")
            times = [call_seconds(cli, run) for run in ("headless", "shown")]
            row(
                "An 8 s reply of 1,000 deltas a second: headless, and shown",
                "no slower",
                "{:.2f} and {:.2f} s".format(*times),
            )
            row("A key during that reply", "under 50 ms", spread(delays))
            row("CPU while a conversation waits", "under 2%", idle_share(terminal))
    with (
        streaming_model(0) as model,
        Terminal(cli, "run", "-m", "go", *model, size=SIZE) as terminal,
    ):
        echo(terminal, "", "Thinking")
        row("CPU under the spinner", "under 2%", idle_share(terminal))
    with Terminal(cli, size=SIZE) as terminal:
        echo(terminal, "", "headless")
        row("CPU on the list of runs", "under 2%", idle_share(terminal))


def growing(cli):
    cli.write("notes.txt", "a line of notes\n" * 120)
    read = {
        "text": "Reading **again**.",
        "calls": [{"name": "read_file", "arguments": {"path": "notes.txt"}}],
    }
    model = cli.script({"turns": [read] * 3000 + ["Done."], "context_window": 10**9})
    cli.start(
        "run",
        "-m",
        "go",
        "--model",
        model,
        "--run-id",
        "grows",
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    until(lambda: cli.events("grows", "run.started"))
    with Terminal(cli, "watch", "grows", size=SIZE) as terminal, cli.store() as store:
        uid, sizes = store.named("grows")[0].uid, []
        for events in (4000, 15_000):
            until(lambda events=events: drain(terminal, 0.1) or store.head(uid) >= events)
            sizes.append(megabytes(terminal))
        row(
            "Memory while watching a run, at 4,000 and 15,000 events",
            "flat",
            "{:.0f} and {:.0f} MiB".format(*sizes),
        )


def main():
    kept = {
        name: os.environ[name] for name in ("PATH", "PYTHONPYCACHEPREFIX") if name in os.environ
    }
    for measure in (panes, scrubbing, streaming, growing):
        if sys.argv[1:] and measure.__name__ not in sys.argv:
            continue
        with tempfile.TemporaryDirectory() as root:
            cli = Cli(root, Path(root) / "home")
            cli.env = kept | {
                "HOME": root,
                "PLAYBILL_HOME": str(cli.home),
                "LANG": "C.UTF-8",
                "OPENAI_API_KEY": "dummy",
            }
            cli.replays = False
            try:
                measure(cli)
            finally:
                cli.close()


if __name__ == "__main__":
    main()
