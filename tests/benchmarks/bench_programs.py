"""Whether a fan-out stays linear in time and storage, and how fast its log replays."""

import tempfile
import time
from pathlib import Path

from playbill import Binding, ProgramInput, run_program_sync
from playbill_actors.runs.replay import replay
from playbill_events.store.opening import open_store

STEPS = {
    "commands": 'run = "echo {{ item }}"',
    "agents": 'agent = "Look at {{ item }}."',
}
PROGRAM = """
inputs.count = 1

[[step]]
id = "list"
run = "seq {{ inputs.count }}"

[[step]]
for_each = "steps.list.lines"
parallel = 8
"""


def measure(step, count):
    """Seconds to run, bytes stored, and events replayed in a second."""
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        (root / "work").mkdir()
        (root / "program.toml").write_text(PROGRAM + step)
        (root / "turns.json").write_text('["Done."]')
        binding = Binding(f"script/{root / 'turns.json'}")
        options = ProgramInput(root / "work", {"count": count}, binding, home=root / "home")
        began = time.perf_counter()
        assert run_program_sync(root / "program.toml", options).outcome == "success"
        seconds = time.perf_counter() - began
        with open_store(str(root / "home" / "store.db")) as store:
            began = time.perf_counter()
            replayed = replay(store.records(store.latest()))
            rate = replayed.events / (time.perf_counter() - began)
        assert replayed.identical
        return seconds, sum(path.stat().st_size for path in root.glob("home/store.db*")), rate


def main():
    for name, step in STEPS.items():
        measure(step, 1)
        small, large = measure(step, 100), measure(step, 1000)
        label = f"Fan-out of {name}, 100 then 1,000 items"
        print(f"| {label}: time | linear | {small[0]:.2f} s, {large[0]:.2f} s |")
        print(f"| {label}: storage | linear | {small[1] / 1e6:.2f} MB, {large[1] / 1e6:.2f} MB |")
        print(f"| Replay of a fan-out of 1,000 {name} | 10,000 events/s | {large[2]:,.0f}/s |")


if __name__ == "__main__":
    main()
