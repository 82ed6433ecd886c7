"""The few events that `model_view` reads must give what a fold of the whole log gives."""

import random
import sqlite3
from contextlib import closing

import pytest

from playbill import ProgramInput
from playbill_actors.agent.model_calls import model_request
from playbill_actors.models.repairing import repaired
from playbill_actors.runs.folds import RunFolds
from playbill_actors.runs.model_view import ModelView, model_view
from playbill_events import agent
from playbill_events.agent import AgentPrompted, ContextCompacted, ModelCalled
from playbill_events.errors import Damaged
from playbill_events.messages import AssistantMessage, ToolCall, ToolSpec
from playbill_events.repairs import Repair, RequestRepaired
from playbill_events.settings import AgentSpec
from playbill_events.store.opening import open_store
from playbill_events.store.picking import Picker
from playbill_events.tools import ToolFinished
from playbill_hosts.api.running import run_program_sync
from tests.support.hostility import play
from tests.support.long_runs import long_run
from tests.support.made_runs import started, store_run
from tests.support.postgres import server
from tests.support.stored_logs import STORES, copy_runs, open_copy

pytestmark = pytest.mark.slow


def by_whole_fold(store, info):
    """Each record, with what the model saw by then."""
    folds, latest = RunFolds(), {}
    for record in store.records(info):
        folds.evolve(record)
        if isinstance(record.event, ModelCalled):
            sent = repaired(model_request(folds.agent_states.agents[record.actor]))
            seen = (sent.model, sent.system, sent.tools, tuple(sent.messages))
            latest[None] = latest[record.actor] = ModelView(record.seq, record.actor, *seen)
        yield record, latest.get(record.actor) or latest.get(None)


def check(store, calls=1.0, others=0.1):
    """Compare at these shares of the model calls and of the other events."""
    chance = random.Random(0)
    for info in store.runs():
        for record, whole in by_whole_fold(store, info):
            if chance.random() < (calls if isinstance(record.event, ModelCalled) else others):
                assert model_view(store, info, record.seq, record.actor) == whole


@pytest.fixture(scope="module")
def compacted(tmp_path_factory):
    """A store with a run that is compacted many times, and a fork of it with a follow-up."""
    root = tmp_path_factory.mktemp("long")
    place = {"home": root / "home", "environ": {"PATH": "/usr/bin:/bin"}}
    name = long_run(root, 1400, window=16_000, **place)
    with open_store(str(root / "home/store.db")) as store:
        at = store.latest().head
    fork = ProgramInput(root / "fork", resume=name, fork_at=at, message="Once more.", **place)
    assert run_program_sync(None, fork).outcome == "success"
    return root / "home/store.db"


@pytest.mark.parametrize("path", STORES, ids=lambda path: path.stem)
def test_in_the_logs_of_earlier_releases(path, tmp_path):
    with open_copy(path, tmp_path) as store:
        check(store)


@pytest.mark.parametrize("seed", range(12))
def test_under_a_vendor_that_fails_and_refuses(seed, tmp_path):
    play(tmp_path, seed)
    with open_store(str(tmp_path / "home/store.db")) as store:
        check(store, others=0)


def test_across_compactions_subagents_and_a_fork(compacted, tmp_path):
    with open_copy(compacted, tmp_path) as store:
        events = [record.event for record in store.records(store.latest())]
        assert sum(isinstance(e, ContextCompacted) and e.kept > 0 for e in events) > 8
        assert any(isinstance(e, AgentPrompted) and e.spec.parent for e in events)
        check(store, calls=0.5, others=0.01)


def test_a_repair_that_a_model_needs_outlasts_a_compaction(tmp_path):
    def exchange(text):
        return [called, agent.ModelReplied(AssistantMessage(text)), agent.AgentTold("On.", "note")]

    called, repairs = ModelCalled("openai/made", "", 0), (Repair("tools", ("grep",)),)
    events = [
        AgentPrompted("Go.", AgentSpec()),
        agent.AgentBriefed("Work.", (ToolSpec("grep", "", {}), ToolSpec("glob", "", {})), 9000),
        *(called, agent.ModelFailed("permanent", "No.", repairs=repairs), RequestRepaired(repairs)),
        *exchange("One."),
        RequestRepaired(repairs, kept=True),
        *(event for text in ("Two.", "Three.", "Four.") for event in exchange(text)),
        *(ContextCompacted("So far.", 2), called),
    ]
    with open_store(str(tmp_path / "store.db")) as store:
        info = store_run(store, [started(), *(("agent", event) for event in events)])
        seen = model_view(store, info, info.head, "agent")
        assert [tool.name for tool in seen.tools] == ["glob"]
        assert [message.text for message in seen.messages] == ["So far.", "Four.", "On."]
        check(store)


@pytest.mark.parametrize("seed", range(4))
def test_with_trims_and_with_compactions_that_keep_what_an_earlier_one_kept(seed, tmp_path):
    chance, events, messages, turns = random.Random(seed), [], 1, 0
    for _ in range(60):
        if turns > 2 and chance.random() < 0.2:
            turns = chance.randint(0, turns)
            events.append(ContextCompacted("So far.", 2 * turns))
        if chance.random() < 0.2:
            named = tuple(f"call-{n}" for n in chance.sample(range(9), 3))
            events.append(agent.ContextTrimmed(named, f"Stub {messages}.", 0))
        call = ToolCall(f"call-{chance.randrange(9)}", "grep", {})
        result = ToolFinished(call.id, "grep", "ok", f"Result {messages}. " * 90)
        reply = agent.ModelReplied(AssistantMessage("", (call,)))
        events += [ModelCalled("openai/made", "", 0), reply, result]
        messages, turns = messages + 2, turns + 1
    opening = [AgentPrompted("Go.", AgentSpec()), agent.AgentBriefed("Work.", (), 9000)]
    with open_store(str(tmp_path / "store.db")) as store:
        store_run(store, [started(), *(("agent", event) for event in opening + events)])
        check(store, others=0)


def test_on_postgres(compacted, tmp_path):
    with open_copy(compacted, tmp_path) as source, open_store(server().new_database()) as store:
        copy_runs(source, store)
        check(store, calls=0.05, others=0.005)


def test_what_was_compacted_away_is_not_read_and_damage_to_the_rest_is_found(compacted, tmp_path):
    def spoil(seq):
        with closing(sqlite3.connect(store.name)) as database, database:
            longer = "UPDATE events SET state = CAST(state || ' ' AS BLOB)"
            database.execute(f"{longer} WHERE originator_version = {seq}")

    with open_copy(compacted, tmp_path) as store:
        info = store.runs()[-1]
        calls = list(Picker(store, info).of([ModelCalled], 0, info.head, "upgrade/agent"))
        before = model_view(store, info, info.head, "upgrade/agent")
        spoil(calls[len(calls) // 2].seq)
        assert model_view(store, info, info.head, "upgrade/agent") == before
        spoil(calls[-2].seq)
        with pytest.raises(Damaged, match=f"damaged at event {calls[-2].seq}: it does not match"):
            model_view(store, info, info.head, "upgrade/agent")
