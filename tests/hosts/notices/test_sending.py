"""`send_due` on both stores, with logs that are written straight to them."""

import os
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from playbill_actors.config.home import Home
from playbill_events import agent
from playbill_events.requests import Question, RequestOpened
from playbill_events.run import Failure, RunFinished, RunOutcome, RunQueued
from playbill_events.store.opening import open_store
from playbill_hosts.notices import ledger
from playbill_hosts.notices.sending import left_unsent, send_due
from tests.support.logs import Log
from tests.support.postgres import server

pytestmark = pytest.mark.slow


@pytest.fixture(params=["sqlite", "postgres"])
def home(request):
    shared = {"PLAYBILL_STORE": server().new_database()} if request.param == "postgres" else {}
    return Home.locate(os.environ | shared)


@pytest.fixture
def store(home):
    with open_store(home.store) as store:
        yield store


def felled(store, name, minutes_ago):
    """A run that an outage has failed."""
    log = Log(store, name, began=datetime.now(UTC) - timedelta(minutes=minutes_ago))
    log.add("host", RunQueued()).resume().add("a", agent.ModelCalled("openai/m", "", 1))
    log.add("a", agent.ModelFailed("transient", "503"), agent.AgentFinished("failed"))
    return log.add(
        "host", RunFinished(RunOutcome.FAILED, Failure("a", log.run.seq, "503"))
    ).commit()


def test_senders_that_race_send_an_outage_once_and_a_later_one_again(store, home, phone):
    runs = [felled(store, f"r{number}", 60 - 5 * number).uid for number in range(6)]

    def send(uids):
        ledger.expect(store, uids, [phone.url])
        while send_due(store, home, uids, {"PLAYBILL_NOTIFY": phone.url}).unfinished:
            pass

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send, [runs] * 4))
    assert phone.titles == ["openai/m is failing"]
    assert left_unsent(store, [phone.url], queued=True) == []
    send([felled(store, "soon", 26).uid])
    assert len(phone.got) == 1
    send([felled(store, "later", 15).uid])
    assert len(phone.got) == 2


def test_the_gates_of_a_fan_out_come_as_one_and_pruning_leaves_no_mark(store, home, phone):
    log = Log(store)
    for number in range(1, 21):
        question = Question("go", f"Ship {number}?", "confirm")
        log.add(f"a[{number}]", RequestOpened(f"req-{number}", "gate", (question,)))
    uid = log.add("host", RunFinished(RunOutcome.WAITING, reason="Ship 1?")).commit().uid
    for _ in range(2):
        ledger.expect(store, [uid], [phone.url])
        send_due(store, home, [uid], {"PLAYBILL_NOTIFY": phone.url})
    assert phone.titles == ["Run r1 waits for approval, and 19 more"]
    store.delete(uid)
    assert [key for (key,) in store.query("SELECT key FROM meta")] == ["format"]
