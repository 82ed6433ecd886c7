"""A sync holds up the loop only when nothing else needs it."""

import sqlite3
import threading
from contextlib import closing

import pytest
import trio
import trio.testing

from playbill import Binding, ProgramInput, run_program
from playbill_actors.runtime.committing import reserve_loop
from playbill_events.errors import Fenced
from playbill_events.store.sqlite import SqliteStore
from tests.support.model_server import ModelServer
from tests.support.recording import Recording


@pytest.fixture
def in_the_loop(monkeypatch):
    """The types of the events that were synced by the loop's own thread."""
    begin, types = SqliteStore.begin, []

    def watched(store, batches):
        def watched_sync():
            if threading.current_thread() is loop:
                types.extend(entry.type for batch in batches for entry in batch.entries)
            return sync()

        loop, sync = threading.current_thread(), begin(store, batches)
        return sync and watched_sync

    # Else a slow machine could have the timer commit an intent first.
    monkeypatch.setattr("playbill_actors.runtime.journal.LINGER", 3600)
    monkeypatch.setattr(SqliteStore, "begin", watched)
    return types


@pytest.fixture
def store(tmp_path):
    with closing(SqliteStore(tmp_path / "home" / "store.db")) as store:
        yield store


async def run(program, tmp_path, **values):
    (workspace := tmp_path / "work").mkdir()
    with ModelServer(["Done."] * 2) as server:
        binding = Binding("openai/m", server.url)
        given = ProgramInput(workspace, values=values, binding=binding, home=tmp_path / "home")
        assert (await run_program(program, given)).outcome == "success"


async def test_a_run_in_somebody_elses_loop_never_holds_it_up(in_the_loop, tmp_path):
    await run("task", tmp_path, message="Go.")
    assert in_the_loop == []


@pytest.mark.parametrize(("at_once", "calls"), [(1, {2}), (2, {0, 1})])
async def test_only_an_agent_that_works_alone_holds_it_up(at_once, calls, in_the_loop, tmp_path):
    reserve_loop()
    program = tmp_path / "two.toml"
    program.write_text(f'[[step]]\nfor_each = ["a", "b"]\nparallel = {at_once}\nagent = "Go."\n')
    await run(program, tmp_path)
    assert in_the_loop.count("model.called") in calls


async def test_an_idle_run_commits_with_no_thread_and_is_still_fenced(in_the_loop, store, tmp_path):
    reserve_loop()
    first = Recording(store, tmp_path)
    await first.journal.flush(idle=True)
    assert in_the_loop == ["run.started"] and store.head(first.journal.info.uid) == 1
    winner, loser = await first.resumed(), await first.resumed()
    await winner.journal.flush(idle=True)
    with pytest.raises(Fenced):
        await loser.journal.flush(idle=True)


async def test_an_idle_run_waits_for_a_locked_store_on_a_thread(store, tmp_path):
    reserve_loop()
    journal = Recording(store, tmp_path).journal
    with closing(sqlite3.connect(store.name, isolation_level=None)) as other:
        other.execute("BEGIN IMMEDIATE")
        async with trio.open_nursery() as nursery:
            nursery.start_soon(lambda: journal.flush(idle=True))
            await trio.testing.wait_all_tasks_blocked()
            assert journal.durable == 0
            other.execute("ROLLBACK")
    assert store.head(journal.info.uid) == 1
