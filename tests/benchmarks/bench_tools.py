"""What the tools themselves cost: a small read, and a command that prints a gigabyte."""

import os
import tempfile
import time
from pathlib import Path

import trio

from playbill_actors.permissions.judging import judge
from playbill_actors.runtime.context import RunContext
from playbill_actors.tools.catalog import toolbox
from playbill_actors.tools.protocol import ToolContext
from playbill_actors.tools.services import ToolServices
from playbill_events.behaviour import BEHAVIOUR
from playbill_events.messages import ToolCall
from playbill_events.settings import AgentSpec
from playbill_events.store.opening import open_store
from tests.support.folders import write
from tests.support.model_server import ModelServer, call
from tests.support.recording import Recording
from tests.support.toolbench import Toolbench

READS = 2000


async def read_cost(folder):
    workspace = write(folder / "work", {"src/a.py": ("x" * 39 + "\n") * 50})
    with open_store(str(folder / "store.db")) as store:
        run = Recording(store, workspace)
        run_context = RunContext(
            run.journal, run.secrets, run.files, run.home, {}, None, None, None
        )
        services = ToolServices(run_context, None, {}, None)
        context = ToolContext(run_context, services, None, "agent", AgentSpec(tools=("read_file",)))
        tool = (await toolbox(context))["read_file"]
        read = ToolCall("1", "read_file", {"path": "src/a.py"})
        start = time.process_time()
        for _ in range(READS):
            inspected = await tool.inspect(read, context)
            assert judge(read.name, inspected.accesses, context.rules, BEHAVIOUR).outcome == "free"
            assert "50\t" in (await tool.run(read, inspected, context)).output
        return (time.process_time() - start) / READS * 1000


def flood(folder, size):
    """The run's peak memory in MiB, and its store in MB."""
    bench = Toolbench(folder)
    with ModelServer([call("shell", command=f"seq 999999999 | head -c {size}"), "Done."]) as server:
        _, status, usage = os.wait4(bench.start(server, "--yes").pid, 0)
    assert status == 0 and server.requests[-1].last.startswith("1\n2\n")
    stored = sum(path.stat().st_size for path in bench.home.glob("store.db*") if path.is_file())
    return usage.ru_maxrss / 1024, stored / 1e6


def main():
    with tempfile.TemporaryDirectory() as scratch:
        cost = trio.run(read_cost, Path(scratch, "read"))
        small, _ = flood(Path(scratch, "small"), 10**7)
        large, stored = flood(Path(scratch, "large"), 10**9)
    print(f"| CPU to inspect, judge and read a 2 KB file | under 1 ms | {cost:.2f} ms |")
    print(f"| Peak memory, a command prints 10 MB; 1 GB | flat | {small:.0f}; {large:.0f} MiB |")
    print(f"| Store after a command prints 1 GB | under 2 MB | {stored:.2f} MB |")


if __name__ == "__main__":
    main()
