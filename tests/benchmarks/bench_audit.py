"""How fast the commands export and verify a long run, and how their memory grows with it.

Times are of the whole command, start-up included. One event in five brings a new 2 KB blob.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playbill_events.store.opening import open_store
from tests.support.logs import long_run

SMALL, LARGE = 10_000, 100_000
FORMATS = ("bundle", "jsonl", "html", "md", "csv", "atif", "otlp", "script")


def measure(home, *arguments):
    """Seconds, and peak memory in MiB."""
    # A child's peak starts at its parent's size, so a small process stands in between.
    relay = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=-3);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-Sc", relay, Path(sys.executable).with_name("playbill"), *arguments]
    environ = {"PATH": os.environ["PATH"], "HOME": home, "PLAYBILL_HOME": home}
    began = time.perf_counter()
    done = subprocess.run(command, env=environ, cwd=home, capture_output=True, check=True)
    unit = 2**20 if sys.platform == "darwin" else 2**10
    return time.perf_counter() - began, int(done.stdout) / unit


def main():
    with tempfile.TemporaryDirectory() as home:
        with open_store(f"{home}/store.db") as store:
            long_run(store, "small", SMALL)
            events = long_run(store, "large", LARGE).head
        jobs = {
            f"export {name}": ("export", "{}", "--format", name, "-o", f"{{}}.{name}")
            for name in FORMATS
        }
        jobs |= {"verify a run": ("verify", "{}"), "verify a bundle": ("verify", "{}.bundle")}
        for label, arguments in jobs.items():
            _, before = measure(home, *(word.format("small") for word in arguments))
            seconds, after = measure(home, *(word.format("large") for word in arguments))
            print(f"| {label}, {LARGE:,} events | 20,000 events/s | {events / seconds:,.0f}/s |")
            growth = f"{before:.0f} MiB, {after:.0f} MiB"
            print(f"| {label}, peak memory at {SMALL:,} and {LARGE:,} | flat | {growth} |")


if __name__ == "__main__":
    main()
