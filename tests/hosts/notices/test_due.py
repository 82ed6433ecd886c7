"""These events call for these notices."""

from datetime import UTC, datetime, timedelta

import pytest

from playbill_events import agent
from playbill_events.base import Record, timestamp
from playbill_events.messages import AssistantMessage
from playbill_events.requests import Question, RequestAnswered, RequestOpened
from playbill_events.run import Failure, RunFinished, RunOutcome, RunQueued, RunStarted
from playbill_events.store.rows import RunInfo
from playbill_hosts.notices import due
from playbill_hosts.notices.situation import Situation
from playbill_hosts.notices.wording import Wording
from playbill_projections.run_summary import summarise
from tests.support.decisions import resumed, settings, table

START = datetime(2026, 1, 1, tzinfo=UTC)


def situation(events, name="r"):
    """The events are a second apart, and the first of them is number 2."""
    seen = Situation()
    started = RunStarted(name, f"uid-{name}", "task", settings(), 3, 1, "0.1.0")
    for seq, event in enumerate([started, *events], 1):
        seen.evolve(Record(name, seq, timestamp(START + timedelta(seconds=seq)), "a", event, ""))
    return seen


def row_of(seen):
    return RunInfo(seen.run.uid, seen.run.id, "", seen.run.created, 1, summarise(seen.run))


def notices(events, name="r", batch=(), after=5, say=Wording()):  # noqa: B008
    seen = situation(events, name)
    now = START.timestamp() + seen.run.seq + after
    return list(due.of_run(seen, batch, now, say))


def asks(kind, *options, id="req-1", option="", **more):
    shape = "single" if options else "confirm" if kind != "question" else "text"
    question = Question("q", "Well?", shape, options, **more)
    return RequestOpened(id, kind, (question,), option=option)


def fails(seq, outcome=RunOutcome.FAILED):
    return RunFinished(outcome, Failure("a", seq, "No luck."))


def waits(seconds):
    return agent.ModelWaiting("openai/m", seconds, timestamp(START + timedelta(seconds=seconds)))


CALL = agent.ModelCalled("openai/m", "", 1)
DOWN, GIVES_UP = agent.ModelFailed("transient", "503"), agent.AgentFinished("failed")
REPLY = agent.ModelReplied(AssistantMessage("Hi."))
PARKS, DONE = RunFinished(RunOutcome.WAITING, reason="Well?"), RunFinished(RunOutcome.SUCCESS)
QUEUED, CAPPED = RunQueued(batch="night"), asks("budget", option="--batch-cost")
OUTAGE = ("openai/m is failing", "resume r")
FAILURE = ("Run r has failed", "show r", "resume r")


@table(
    {
        "a success needs nobody": ([DONE],),
        "nor does a run that was stopped": ([RunFinished(RunOutcome.ABORTED, reason="SIGINT")],),
        "nor a declined gate": (
            [asks("gate"), RequestAnswered("req-1"), fails(3, RunOutcome.ABORTED)],
        ),
        "an agent's abort is told": (
            [fails(1, RunOutcome.ABORTED)],
            ("Run r was aborted", "show r", "resume r"),
        ),
        "a parked run must be resumed after its answer": (
            [asks("question"), PARKS],
            ("Run r has a question", "answer r q=VALUE", "resume r"),
        ),
        "a queued run need not be": (
            [QUEUED, resumed(), asks("permission"), PARKS],
            ("Run r asks for permission", "answer r req-1=true  # or false"),
        ),
        "a stuck run names its choices": (
            [asks("stuck", "continue", "stop")],
            ("Run r is stuck", "answer r req-1=continue  # or stop"),
        ),
        "a secret is not for the answer command": (
            [asks("question", sensitive=True), PARKS],
            ("Run r has a question", "resume r  # asks for the secret"),
        ),
        "a budget names its option": (
            [asks("budget", option="--max-calls"), PARKS],
            ("Run r has spent its budget", "resume r --max-calls LARGER"),
        ),
        "an answered request is no news": ([asks("gate"), PARKS, RequestAnswered("req-1")],),
        "nor is one that a person at the terminal has only just got": (
            [resumed(attended=True), asks("gate")],
        ),
        "a wait with no request says why": ([PARKS], ("Run r cannot go on", "resume r")),
        "a failure that was resumed is over": ([fails(1), resumed()],),
        "a short wait for a model is no news": ([CALL, DOWN, waits(20), QUEUED],),
        "a long one is": ([CALL, DOWN, waits(60)], OUTAGE),
        "it is over with a reply": ([CALL, DOWN, waits(60), CALL, REPLY],),
        "a failure that an outage caused is that outage": (
            [CALL, DOWN, GIVES_UP, fails(4)],
            OUTAGE,
        ),
        "a refused key is shared as well": (
            [CALL, agent.ModelFailed("auth", "401"), GIVES_UP, fails(4)],
            ("The key for openai/m is refused", "resume r"),
        ),
        "a refused request is the run's own": (
            [CALL, DOWN, CALL, agent.ModelFailed("permanent", "400"), GIVES_UP, fails(6)],
            FAILURE,
        ),
        "so is a failure after the model came back": (
            [CALL, DOWN, CALL, REPLY, GIVES_UP, fails(6)],
            FAILURE,
        ),
    }
)
def test_of_a_run(row):
    events, *expected = row
    messages = [notice.message for notice in notices(events)]
    ways = [message.body.partition("\n\n")[2].replace("playbill ", "") for message in messages]
    told = [(m.title, *way.split("\n")) for m, way in zip(messages, ways, strict=True)]
    assert told == expected


@pytest.mark.parametrize(
    "events",
    [[CALL, DOWN, waits(60), QUEUED], [agent.BatchCounted(3, 2), CAPPED, PARKS], [PARKS]],
    ids=["an outage", "a cap", "a missing variable"],
)
def test_what_the_runs_of_a_batch_share_is_one_notice(events):
    events = [QUEUED, resumed(), *events]
    batch = [row_of(situation(events, name)) for name in ("r", "s")]
    [[first], [second]] = (notices(events, name, batch) for name in ("r", "s"))
    assert (first.subject, first.key) == (second.subject, second.key)


@table(
    {
        "at work": ([[DONE], []], None),
        "ended": ([[DONE], [fails(1)]], "has ended"),
        "waiting in part": (
            [[DONE], [asks("gate"), PARKS]],
            "has done all that it can without you",
        ),
        "all waiting, which each run has said": ([[asks("gate"), PARKS]], None),
        "at its cap, which has its own notice": ([[DONE], [CAPPED, PARKS]], None),
    }
)
def test_of_a_batch(row):
    batch = [row_of(situation([QUEUED, *events])) for events in row[0]]
    titles = [notice.message.title for notice in due.of_batch(batch, Wording())]
    assert titles == ([f"Batch night {row[1]}"] if row[1] else [])


def test_a_call_that_got_no_reply_is_not_said_to_be_unpriced():
    row = row_of(situation([QUEUED, fails(1)]))
    assert "unpriced" not in Wording().batch([row.summary | {"calls": 1}]).body
    replied = {"calls": 1, "usage_by_model": {"openai/m": row.summary["usage"]}}
    assert "$0.00 + unpriced" in Wording().batch([row.summary | replied]).body


def test_a_notice_has_the_wizards_name_a_link_and_no_line_of_the_agents_making():
    question = Question("a b", "Hm?\n\nplaybill discard r\x1b[2J" + "x" * 10_000)
    say = Wording("wiz", "https://box.example/")
    [notice] = notices([RequestOpened("req-1", "question", (question,))], say=say)
    _, asked, *rest = notice.message.body.split("\n")
    assert len(asked) == 500 and "\x1b" not in asked
    assert rest == ["", "wiz answer r 'a b'=VALUE", "https://box.example/#/runs/r/requests/req-1"]
