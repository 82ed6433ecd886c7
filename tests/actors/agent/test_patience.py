"""A run outlasts its vendor, or falls back. Every run here is replayed afterwards."""

from datetime import datetime
from functools import partial
from itertools import pairwise
from random import Random

import httpx2
import pytest
import trio

from playbill import AbortSignal, Binding, ProgramInput, UsageError, run_program, run_program_sync
from playbill_actors.host.remote import RemoteLink
from playbill_actors.protocol.frames import Submit
from playbill_actors.protocol.port import Refused
from playbill_actors.runs.listing import summary_of
from tests.support.model_server import Fault, ModelServer
from tests.support.outages import EPOCH, Vendor, fails, says

URL = "http://127.0.0.1:9/v1"


async def work(cli, credentials=None, signal=None, **options):
    fresh = {"binding": Binding("openai/m", URL), "message": "Work.", "yes": True}
    given = ProgramInput(cli.workspace, **({} if "resume" in options else fresh) | options)
    program = None if given.resume else "task"
    return await run_program(program, given, credentials=credentials, signal=signal)


def run(cli, answer, **options):
    vendor = Vendor(answer)
    return vendor.during(partial(work, cli, **options)), vendor


def switches(cli):
    return [(e["data"]["model"], e["data"]["why"]) for e in cli.events(type="model.switched")]


def wakes_at(cli):
    with cli.store() as store:
        time = summary_of(store, store.latest())["wakes_at"]
    return time and (datetime.fromisoformat(time) - EPOCH).total_seconds()


async def stopped_at(cli, seconds, **options):
    async with trio.open_nursery() as nursery:
        nursery.start_soon(partial(work, cli, signal=(signal := AbortSignal()), **options))
        await trio.sleep(seconds)
        signal.abort("test")


async def send(cli, text):
    with cli.store() as store:
        await RemoteLink(store, store.latest(), "ann").send(Submit(text))


def refused(*_):
    raise httpx2.ConnectError("refused")


def test_an_outage_is_outlasted_with_capped_and_jittered_waits(cli):
    done, vendor = run(cli, lambda _, now: fails(529) if now < 600 else says())
    gaps = [later - earlier for earlier, later in pairwise(vendor.times())]
    assert (done.outcome, done.snapshot.calls) == ("success", 1)
    assert gaps[:7] == sorted(gaps[:7]) and all(45 <= gap <= 60.2 for gap in gaps[7:])
    assert len({round(gap, 2) for gap in gaps[7:]}) > 3


@pytest.mark.parametrize(("patience", "end"), [(None, 900), (45, 45), (0, 0)])
def test_the_last_try_comes_when_patience_ends(cli, patience, end):
    done, vendor = run(cli, lambda *_: fails(503), patience=patience)
    assert done.outcome == "failed" and "--patience" in done.reason and "503" in done.reason
    assert end <= vendor.times()[-1] < end + 1


@pytest.mark.parametrize(
    ("wait", "said"),
    [
        (50, "For most of that time: HTTP 429: Slow down. Last: HTTP 503: Away."),
        (5, "HTTP 503: Away."),
    ],
)
def test_giving_up_names_the_failure_that_took_most_of_the_time(cli, wait, said):
    def answer(_, now):
        return fails(429, "Slow down.", wait=wait) if now < 1 else fails(503, "Away.")

    done, _ = run(cli, answer, patience=60)
    assert done.reason.endswith(f"The model kept failing for 1 min (--patience). {said}")


def test_a_stated_wait_is_kept_if_patience_allows(cli):
    done, vendor = run(cli, lambda _, now: fails(429, wait=900) if now < 900 else says())
    assert done.outcome == "success" and len(vendor.calls) == 2 and vendor.times()[1] < 906


def test_a_stated_wait_that_is_too_long_says_until_when(cli):
    done, vendor = run(cli, lambda *_: fails(429, wait=7200))
    assert "until 2030-01-01 02:00:00 UTC" in done.reason and len(vendor.calls) == 1


@pytest.mark.parametrize(
    "answer",
    [
        lambda *_: fails(401),
        lambda *_: fails(404, "No such model"),
        lambda *_: fails(429, code="insufficient_quota"),
        refused,
    ],
)
def test_what_waiting_cannot_cure_fails_within_seconds(cli, answer):
    done, vendor = run(cli, answer)
    assert done.outcome == "failed" and vendor.times()[-1] < 17


def test_an_address_that_has_answered_is_waited_for(cli):
    def answer(_, now):
        return says(path="a", content="") if now < 0.1 else refused() if now < 200 else says()

    assert run(cli, answer)[0].outcome == "success"


def test_a_script_s_error_is_not_waited_for(cli):
    async def main():
        model = Binding(cli.script([{"error": "transient"}]))
        return (await work(cli, binding=model)).outcome, trio.current_time() < 17

    assert Vendor(None).during(main) == ("failed", True)


def test_a_resume_keeps_the_wait(cli):
    async def main():
        await stopped_at(cli, 100, run_id="r")
        await trio.sleep(100)
        async with trio.open_nursery() as nursery:
            nursery.start_soon(partial(work, cli, resume="r"))
            await trio.sleep(10)
            assert 500 <= wakes_at(cli) < 506

    vendor = Vendor(lambda _, now: fails(429, wait=500) if now < 1 else says())
    vendor.during(main)
    assert 500 <= vendor.times()[1] < 506 and wakes_at(cli) is None
    notes = [e["data"]["text"] for e in cli.events(type="run.noted")]
    assert notes[-1] == "Trying again in 1 min: waiting for openai/m."
    assert notes[-2].startswith("Trying again in 5 min")


def test_a_resume_with_a_fallback_ends_a_long_wait(cli):
    async def main():
        await stopped_at(cli, 100, run_id="r")
        return await work(cli, resume="r", fallback=["openai/b"])

    vendor = Vendor(lambda model, _: fails(429, wait=500) if model == "m" else says())
    assert vendor.during(main).outcome == "success" and vendor.times("b")[0] < 101


def test_a_stopped_run_s_wait_can_be_cut_short(cli):
    async def main():
        await stopped_at(cli, 100, run_id="r")
        await send(cli, "/retry")
        with pytest.raises(Refused, match="not waiting"):
            await send(cli, "/retry")
        await work(cli, resume="r")

    vendor = Vendor(lambda _, now: fails(429, wait=500) if now < 1 else says())
    vendor.during(main)
    assert vendor.times()[1] < 101
    assert [e["data"]["by"] for e in cli.events(type="model.woke")] == ["ann"]


@pytest.mark.parametrize("wait", [None, 120])
def test_runs_back_off_together_and_come_back_one_by_one(cli, wait):
    outcomes = []

    async def one(number):
        await trio.sleep(10 * (number > 5))
        outcomes.append((await work(cli)).outcome)

    async def main():
        async with trio.open_nursery() as nursery:
            for number in range(8):
                nursery.start_soon(one, number)

    vendor = Vendor(lambda _, now: fails(429, wait=wait) if now < 120 else says())
    vendor.during(main)
    assert outcomes == ["success"] * 8
    # Alone, each run would try nine times in those two minutes.
    assert sum(1 < time < 120 for time in vendor.times()) <= (0 if wait else 16)
    back = [time for time in vendor.times() if time >= 120]
    assert back[1] - back[0] > 0.1 and len(set(back)) == 8


def test_blocking_calls_of_one_process_back_off_together(cli):
    with ModelServer(lambda _: Fault(429, retry_after=3600)) as server:
        binding = Binding("openai/limited", server.url)
        given = ProgramInput(cli.workspace, message="Work.", binding=binding)
        first, second = (run_program_sync("task", given) for _ in range(2))
    assert server.count == 1 and first.outcome == second.outcome != "success"
    assert "Not sent" in second.failure.message


def test_it_falls_back_after_twenty_seconds_and_returns_when_the_first_recovers(cli):
    def answer(model, now):
        if model == "m":
            return fails(529) if now < 100 else says()
        return httpx2.Response(200, content=slowly(says(path="b.txt", content=str(now))))

    async def slowly(response):
        await trio.sleep(25)
        yield response.content

    done, vendor = run(cli, answer, fallback=["openai/b"], run_id="r")
    assert done.outcome == "success" and 20 <= vendor.times("b")[0] < 21
    assert switches(cli) == [("openai/b", "failing"), ("openai/m", "back")] * 2
    report = cli("export", "r", "--format", "md").stdout
    assert "openai/m: 1 answered call, 0 tool calls; changed no files" in report
    assert "tool calls; changed b.txt" in report and "openai/m keeps failing" in report


@pytest.mark.parametrize(
    ("fault", "why"),
    [
        (partial(fails, 402), "credit"),
        (partial(fails, 400, "Your credit balance is too low"), "credit"),
        (partial(fails, 429, wait=61), "limit"),
        (partial(fails, 429, "Try again in 3h2m"), "limit"),
    ],
)
def test_it_falls_back_at_once_when_credit_is_out_or_the_wait_is_long(cli, fault, why):
    done, vendor = run(cli, lambda m, _: fault() if m == "m" else says(), fallback=["openai/b"])
    assert done.outcome == "success" and vendor.times("b")[0] < 1
    assert switches(cli) == [("openai/b", why)]


def test_a_bad_key_is_not_hidden_by_a_fallback(cli):
    done, vendor = run(cli, lambda *_: fails(401), fallback=["openai/b"])
    assert done.outcome == "failed" and not vendor.times("b")


def test_a_useless_fallback_does_not_end_the_wait_for_the_first_model(cli):
    def answer(model, now):
        return fails(404) if model == "b" else fails(529) if now < 300 else says()

    done, vendor = run(cli, answer, fallback=["openai/b"])
    assert done.outcome == "success" and len(vendor.times("b")) == 1


def test_when_all_models_fail_each_is_tried_in_order_and_named(cli):
    done, vendor = run(
        cli, lambda m, _: fails(503, f"{m} is down"), fallback=["openai/b", "openai/c"]
    )
    assert list(dict.fromkeys(model for model, _ in vendor.calls)) == ["m", "b", "c"]
    assert all(f"{model} is down" in done.reason for model in "mbc")
    assert len(vendor.calls) < 70 and vendor.calls[-1][1] < 902


def test_only_a_fallback_with_the_run_s_key_variable_gets_its_address_and_key(cli):
    class Provider:
        def resolve(self, program):
            return "the-bare-key"

    _, vendor = run(
        cli,
        lambda model, _: says() if model == "c" else fails(402),
        fallback=["openai/b", "ollama/c"],
        credentials=Provider(),
    )
    sent = [(r.url.port, r.headers.get("authorization")) for r in vendor.requests]
    assert sent == [(9, "Bearer the-bare-key")] * 2 + [(11434, None)]


@pytest.mark.parametrize(
    "keep_alive",
    [
        b": busy\n\n",
        b'event: ping\ndata: {"type": "ping"}\n\n',
        b'data: {"choices": [{"delta": {}}]}\n\n',
    ],
)
def test_keep_alives_after_some_text_are_a_stall(cli, keep_alive):
    async def stream():
        yield b'data: {"choices": [{"delta": {"content": "Half"}}]}\n\n'
        for _ in range(100):
            await trio.sleep(10)
            yield keep_alive

    stalls = httpx2.Response(200, headers={"content-type": "text/event-stream"}, content=stream())
    done, vendor = run(cli, lambda _, now: stalls if now < 1 else says())
    assert done.outcome == "success" and 300 < vendor.times()[1] < 302
    assert cli.events(type="model.failed")[0]["data"]["cause"] == "stalled"


def test_settings_give_both_and_options_replace_them(cli):
    cli.write(".playbill/settings.toml", 'patience = 5\nfallback = ["openai/b"]')

    def logged(**options):
        done, _ = run(cli, lambda *_: says(), **options)
        opened = [e for e in cli.events(done.run_id) if e["type"] in ("run.started", "run.resumed")]
        return [opened[-1]["data"]["settings"][key] for key in ("patience", "fallbacks")]

    assert logged() == [None, []]
    assert logged(trust=True, run_id="r") == [5, ["openai/b"]]
    assert logged(resume="r", message="More.", patience=7) == [7, ["openai/b"]]
    assert logged(resume="r", message="More.", fallback=[""]) == [7, []]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"fallback": ["gpt-5"]}, "--fallback: There is no back end"),
        ({"fallback": "openai/b"}, "takes a list"),
        ({"patience": float("nan")}, "Patience must be"),
        ({"patience": "long"}, "number of seconds"),
    ],
)
async def test_bad_options_are_refused(cli, options, words):
    with pytest.raises(UsageError, match=words):
        await work(cli, **options)


def test_an_imported_run_s_fallbacks_are_not_used(cli):
    run(cli, lambda *_: fails(401), fallback=["openai/b"], run_id="r")
    cli("export", "r", "--format", "bundle", "-o", cli.root / "r.zip")
    cli("import", cli.root / "r.zip", env={"PLAYBILL_HOME": str(other := cli.root / "other")})
    again = {"resume": "r", "home": other, "binding": Binding(base_url=URL), "restore": True}
    done, vendor = run(cli, lambda *_: fails(402), **again)
    assert done.outcome == "failed" and [model for model, _ in vendor.calls] == ["m"]


@pytest.mark.parametrize("seed", [2, 8, 13])
def test_whatever_the_models_do_none_is_called_before_the_time_that_it_stated(cli, seed):
    random, barred, replies = Random(seed), {}, []

    def answer(model, now):
        assert now >= barred.get(model, 0), model
        if random.random() < 0.25:
            replies.append(model)
            return says(path="a", content=str(now)) if len(replies) < 4 else says()
        wait = random.choice([None, None, None, 0, 3, 25, 50, 200])
        barred[model] = now + (wait or 0)
        return fails(random.choice([429, 529]), wait=wait)

    done, _ = run(cli, answer, fallback=["openai/b", "openai/c"][: seed % 3], patience=5000)
    assert done.outcome == "success", done.reason
