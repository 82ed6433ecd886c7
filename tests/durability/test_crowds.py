"""Many runs in one loop share commits, and none suffers for another."""

import json
import sqlite3
from collections import Counter
from contextlib import closing

import trio

from playbill import Binding, RunConfig, RunInput, UsageError, run_agent


async def test_a_crowd_is_stored_whole_though_some_are_cancelled_and_some_share_an_id(cli):
    cli.write("a.txt", "alpha\n")
    read = {"calls": [{"name": "read_file", "arguments": {"path": "a.txt"}}]}
    config = RunConfig("Read.", Binding(cli.script([read] * 5 + ["Done."])))
    ends = Counter()

    async def one(run_id):
        try:
            where = RunInput(cli.workspace, home=cli.home, run_id=run_id)
            ends[(await run_agent(config, where)).outcome] += 1
        except UsageError as error:
            ends["taken"] += "is taken" in str(error)

    async def cut_short(run_id, turns):
        async with trio.open_nursery() as nursery:
            nursery.start_soon(one, run_id)
            for _ in range(turns):
                await trio.lowlevel.checkpoint()
            nursery.cancel_scope.cancel()

    async with trio.open_nursery() as nursery:
        for number in range(80):
            nursery.start_soon(one, "same" if number < 10 else f"whole-{number}")
        for number in range(10):
            nursery.start_soon(cut_short, f"cut-{number}", 3**number)
    runs = {run["id"]: run for run in json.loads(cli("runs", "--json").stdout)}
    whole = [run for name, run in runs.items() if not name.startswith("cut")]
    assert ends["taken"] == 9 and len(whole) == 71
    assert {(run["status"], run["calls"]) for run in whole} == {("success", 6)}
    assert {run["status"] for run in runs.values()} <= {"success", "aborted"}


async def test_a_store_that_another_process_has_locked_holds_up_the_run_but_not_the_loop(cli):
    config = RunConfig("Go.", Binding(cli.script(["Done."])))
    await run_agent(config, RunInput(cli.workspace, home=cli.home))
    with closing(sqlite3.connect(cli.home / "store.db", isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(run_agent, config, RunInput(cli.workspace, home=cli.home))
            while not any((cli.home / "leases").iterdir()):
                await trio.sleep(0.01)
            await trio.sleep(0.2)
            assert other.execute("SELECT count(*) FROM runs").fetchone() == (1,)
            other.execute("ROLLBACK")
    assert [run["status"] for run in json.loads(cli("runs", "--json").stdout)] == ["success"] * 2
