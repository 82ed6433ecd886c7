"""A fleet on a real PostgreSQL server: kills, takeover, scaling and the log's ceiling."""

import argparse
import multiprocessing
import os
import signal
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import datetime
from pathlib import Path

from playbill_events.store.opening import open_store
from playbill_hosts.fleet.status import survey
from tests.support.cli import Cli, until
from tests.support.fleet import Fleet, storm
from tests.support.model_server import ModelServer, Reply, call
from tests.support.postgres import binaries, server
from tests.support.streams import Stream

CALLS = 4
"""Model calls in a run whose throughput is measured."""


def row(measure, target, result):
    print(f"| {measure} | {target} | {result} |", flush=True)


@contextmanager
def new_fleet():
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as root:
        cli = Cli(root, Path(root, "home"))
        cli.replays = False
        with closing(Fleet(cli, server().new_database())) as fleet, closing(cli):
            yield fleet


def seconds(time):
    return datetime.fromisoformat(time).timestamp()


def kills(runs, count):
    with new_fleet() as fleet:
        after = storm(fleet, runs, workers=4, slots=8, kills=count)
    row(f"Runs that succeed on 4 workers, under {after.kills} kills", runs, after.succeeded)
    row("Commands run twice, or reported done and never run", 0, after.repeats + after.lost)
    row("Runs that replay identically", runs, after.identical)
    times = after.takeovers
    result = times and f"{max(times):.1f} s (median {statistics.median(times):.1f} s)"
    row(f"Slowest of {len(times)} takeovers from a killed worker", "15 s", result or "none")


def pause():
    with new_fleet() as fleet, ModelServer([Reply("Done.", delay=5)]) as model:
        sleeper = fleet.worker()
        (run,) = fleet.submit("-m", "Work.", "--model", "openai/m", "--base-url", model.url)
        model.wait_for(1)
        sleeper.send_signal(signal.SIGSTOP)
        began = time.time()
        fleet.worker()
        resumed = fleet.cli.wait_for("run.resumed", run, 2)
    row("Takeover from a paused worker", "15 s", f"{seconds(resumed['time']) - began:.1f} s")


def throughput(workers, slots, rounds, latency, calls=CALLS):
    """Runs a second and events a run, from the first start to the last end, on warm workers."""

    def turn(request):
        reads = [call("read_file", path="notes.txt", limit=request.replies + 1)]
        if request.prompt.endswith("Warm up.") or request.replies == calls - 1:
            return Reply("Done.", delay=latency)
        return Reply(calls=reads, delay=latency)

    with new_fleet() as fleet, ModelServer(turn, record=False) as model:
        for _ in range(workers):
            fleet.worker("--concurrency", slots)
        until(lambda: len(survey(fleet.store).workers) == workers)
        for message, size in (("Warm up.", 1), ("Read.", rounds)):
            listed = fleet.sources(workers * slots * size, message[:4])
            options = ("-m", message, "--model", "openai/m", "--base-url", model.url)
            ids = fleet.submit("--each", listed, *options)
            until(lambda: time.sleep(0.5) or not fleet.busy())
        ended = [fleet.reaches(run, "success") for run in ids]
        began = min(seconds(fleet.cli.events(run, "run.noted")[0]["time"]) for run in ids)
    span = max(seconds(run["updated"]) for run in ended) - began
    return len(ids) / span, statistics.mean(run["events"] for run in ended)


def write_for(url, duration, together, totals):
    def write(store):
        stream = Stream()
        store.acquire(stream.uid)
        while time.monotonic() < deadline:
            store.commit(stream.batch("a" * 100, "b" * 300, os.urandom(1000).hex()))
        return stream.info.head

    with open_store(url) as store, ThreadPoolExecutor(16) as pool:
        together.wait()
        began = time.monotonic()
        deadline = began + duration
        totals.put(sum(pool.map(write, [store] * 16)) / (time.monotonic() - began))


def ceiling(processes, duration):
    """Events a second from 16 runs a process, in commits of three events and a new 2 KB blob."""
    context, url = multiprocessing.get_context("spawn"), server().new_database()
    together, totals = context.Barrier(processes), context.Queue()
    for _ in range(processes):
        context.Process(target=write_for, args=(url, duration, together, totals)).start()
    return sum(totals.get(timeout=duration + 120) for _ in range(processes))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500, help="runs in the batch under kills")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--slots", type=int, default=4, help="a worker's, for throughput")
    parser.add_argument("--rounds", type=int, default=5, help="runs a slot, for throughput")
    parser.add_argument("--seconds", type=float, default=5, help="of each try at the ceiling")
    size = parser.parse_args()
    if not binaries():
        sys.exit("This benchmark needs PostgreSQL's initdb.")
    kept = {k: v for k, v in os.environ.items() if k in ("PATH", "TMPDIR", "PYTHONPYCACHEPREFIX")}
    os.environ.clear()
    os.environ.update(kept, HOME=str(server().folder / "home"), LANG="C.UTF-8")
    os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"

    kills(size.runs, size.kills)
    pause()
    (one, events), (four, _) = (throughput(n, size.slots, size.rounds, 1.0) for n in (1, 4))
    row(
        f"Throughput from 1 worker to 4, {size.slots} slots each, 1 s a model call",
        "3.5 times",
        f"{four / one:.2f} times ({one * 60:.0f} to {four * 60:.0f} runs a minute)",
    )
    rates = {n: ceiling(n, size.seconds) for n in (1, 2, 4)}
    each = ", ".join(f"{rate:,.0f} from {n}" for n, rate in rates.items())
    row("The log's ceiling, by writing processes", "", f"events/s: {each}")
    per_call = events / CALLS
    row(
        f"That ceiling in concurrent runs, at a model call of {per_call:.1f} events every 10 s",
        "",
        f"{max(rates.values()) / per_call * 10:,.0f}",
    )
    flat_out, _ = throughput(1, 2 * size.slots, size.rounds, 0.0)
    row("One worker process, with an instant model", "", f"{flat_out * CALLS:,.0f} model calls/s")


if __name__ == "__main__":
    main()
