"""The supervisor with no frontend on top of it."""

from contextlib import asynccontextmanager

import pytest
import trio

from playbill import Binding, ProgramInput, UsageError
from playbill_actors.protocol.frames import Abort, Reply
from playbill_hosts.api.supervisor import Supervisor

GATED = '[[step]]\nid = "ship"\ngate = "Ship?"\nrequired = true\n'


@asynccontextmanager
async def supervising(cli):
    with cli.store() as store:
        async with trio.open_nursery() as nursery:
            yield Supervisor(nursery, store, "test", ProgramInput(home=cli.home))


def gated(cli, run_id):
    binding = Binding(cli.script([]))
    options = ProgramInput(cli.workspace, binding=binding, home=cli.home, run_id=run_id)
    return str(cli.write("gated.toml", GATED)), options


async def logged(cli, run, type):
    while not (found := cli.events(run, type)):
        await trio.sleep(0.02)
    return found[-1]["data"]


async def test_a_refused_run_raises_and_the_others_go_on(cli):
    async with supervising(cli) as supervisor:
        program, options = gated(cli, "kept")
        kept = await supervisor.start(program, options)
        with pytest.raises(UsageError, match="nonesuch"):
            await supervisor.start("nonesuch", options)
        assert supervisor.link(supervisor.store.named("kept")[0]) is kept.link
        await supervisor.stop(Abort("enough"))
        assert (kept.link, kept.error, kept.ended.is_set()) == (None, None, True)
    assert (await logged(cli, "kept", "run.finished"))["reason"] == "enough"


async def test_stopping_reaches_a_run_that_is_still_opening_and_refuses_later_ones(cli):
    async with supervising(cli) as supervisor, trio.open_nursery() as nursery:

        async def start(task_status):
            task_status.started()
            await supervisor.start(*gated(cli, "early"))

        await nursery.start(start)
        await supervisor.stop(Abort())
        assert (await logged(cli, "early", "run.finished"))["outcome"] == "aborted"
        with pytest.raises(UsageError, match="stopping"):
            await supervisor.start(*gated(cli, "late"))
    assert cli.events("late") == []


async def test_a_reply_to_a_stopped_run_makes_it_go_on(cli):
    async with supervising(cli) as supervisor:
        run = await supervisor.start(*gated(cli, "parked"))
        request = await logged(cli, "parked", "request.opened")
        await run.stop()
        [info] = supervisor.store.named("parked")
        assert supervisor.hosted(info) is None
        await supervisor.send(info, Reply(request["id"], True))
    assert (await logged(cli, "parked", "request.answered"))["by"] == "test"
    assert (await logged(cli, "parked", "run.finished"))["outcome"] == "success"
