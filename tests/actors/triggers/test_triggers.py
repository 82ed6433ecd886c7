from collections import Counter
from datetime import datetime, timedelta
from itertools import count

import pytest

from playbill import AbortSignal, Binding, PlaybillError, ProgramInput, Task
from playbill_actors.runs.replay import replay
from playbill_actors.triggers import keeping
from playbill_events.agent import AgentFinished, AgentPrompted, InputTaken
from playbill_events.errors import StoreError
from playbill_events.files import FilesChanged
from playbill_events.run import InputReceived, RunNoted
from playbill_events.store.base import Store
from playbill_events.tools import ToolFinished, ToolStarted
from playbill_events.triggers import JobEnded, JobStarted, Scheduled, TimerFired
from tests.support.cli import is_alive, until
from tests.support.model_server import Call, Fault, ModelServer, call
from tests.support.toolbench import by_prompt


def test_a_timer_keeps_an_idle_agent_alive_and_wakes_it(bench):
    turns = [call("schedule", prompt="Look again.", delay=0.3), "Waiting.", "Looked."]
    assert bench.run(turns, allow=["schedule"]).outcome == "success"
    assert [request.last for request in bench.requests[2:]] == ["Look again."]


def test_a_person_or_code_sets_lists_and_cancels_timers(bench):
    with ModelServer(["Looked."]) as server:
        binding, bench.id = Binding("openai/m", server.url), "chat"
        options = ProgramInput(
            bench.workspace, binding=binding, environ=bench.environ, run_id="chat"
        )
        with Task("chat", options) as task:
            task.schedule("0 9 1 1 *", "Later.")
            with pytest.raises(PlaybillError, match="bad minute"):
                task.schedule("99 9 1 1 *", "Never.")
            task.send("/schedule list")
            task.send("/schedule cancel timer-1")
            task.schedule("in 0.1s", "Look.")
            server.wait_for(1)
    assert [request.last for request in server.requests] == ["Look."]
    assert any(note.text.startswith("timer-1: on `0 9 1 1 *`") for note in bench.events(RunNoted))
    assert replay(bench.records()).identical


def test_setting_a_timer_needs_permission_and_a_sound_cron_line(bench):
    wrong, unasked = bench.calls(
        call("schedule", prompt="p", cron="0 25 * * *"), call("schedule", prompt="p", delay=1)
    )
    assert '"0 25 * * *" is not valid: bad hour' in wrong.output and unasked.status == "denied"


def test_a_cron_timer_survives_a_restart_and_its_missed_ticks_fire_once(bench, monkeypatch):
    turns = [
        call("schedule", prompt="Tick.", cron="0 9 1 1 *", timezone="Asia/Tokyo"),
        "Waiting.",
        call("schedule", action="list"),
        call("schedule", action="cancel", id="timer-1"),
        "Done.",
    ]
    assert bench.run(turns, yes=True, max_calls=1).outcome == "waiting"

    class Later(datetime):
        @classmethod
        def now(cls, zone=None):
            return datetime.now(zone) + timedelta(days=1500)

    monkeypatch.setattr(keeping, "datetime", Later)
    assert bench.resume(turns, max_calls=9).outcome == "success"
    (fired,) = bench.events(TimerFired)
    assert fired.next == f"{Later.now().year + 1}-01-01T00:00:00+00:00"
    assert [message.text for message in bench.requests[-1].messages].count("Tick.") == 1
    assert "-01-01 09:00:00 (Asia/Tokyo): Tick." in bench.requests[-1].results[1]


def test_a_background_command_reports_its_end_and_its_changes(bench):
    slow = "until [ -e go ]; do sleep .02; done; echo made > made; echo built; exit 2"
    turns = [call("shell", command=slow, background=True), call("shell", command="touch go")]
    assert bench.run([*turns, "Waiting.", "Seen."], yes=True).outcome == "success"
    assert bench.requests[-1].last.endswith("ended: error]\nbuilt\n[exit code 2]")
    assert "made" in {change.path for e in bench.events(FilesChanged) for change in e.changes}


def test_a_background_command_can_be_cancelled_and_a_resume_does_not_repeat_one(bench):
    server = Call("shell", {"command": "echo $$ >> runs; sleep 999", "background": True}, "job")
    turns = [server, call("schedule", action="cancel", id="job"), "Done."]
    assert bench.run(turns, yes=True).outcome == "success"
    assert [event.status for event in bench.events(JobEnded)] == ["cancelled"]

    signal = AbortSignal()

    def stop_once_it_runs(request):
        if request.replies:
            until(lambda: len(bench.read("runs")) > 0)
            signal.abort()
        return "Waiting." if request.replies else server

    bench.write({"runs": ""})
    assert bench.run(stop_once_it_runs, yes=True, hooks={"signal": signal}).outcome == "aborted"
    assert bench.resume([server, "Waiting.", "Seen."]).outcome == "success"
    assert any("outcome unknown" in message.text for message in bench.requests[-1].messages)
    assert not is_alive(bench.read("runs"))


def test_the_jobs_of_an_agent_that_fails_are_ended_before_the_run_is(bench):
    turns = [call("shell", command="sleep 999", background=True), Fault(404, "no good")]
    assert bench.run(turns, yes=True).outcome == "failed"
    assert [event.status for event in bench.events(JobEnded)] == ["cancelled"]


@pytest.mark.slow
def test_a_crash_at_any_commit_repeats_no_effect_and_loses_no_trigger(bench, monkeypatch):
    def mark(name, **more):
        return call("shell", command=f"echo {name} >> marks", **more)

    opening = [
        call("spawn_agent", prompt="Near."),
        call("spawn_agent", prompt="Far.", background=True),
        call("schedule", prompt="Tick.", delay=0),
        mark("job", background=True),
    ]
    scripts = {name: [mark(name), "Did it."] for name in ("Near.", "Far.")}
    model, commit = by_prompt(scripts | {"Work.": [opening] + ["Waiting."] * 5}), Store._write_group

    for fatal in count(2):
        numbers = count(1)

        def fail(store, sql, group, numbers=numbers, fatal=fatal):
            if next(numbers) >= fatal:
                raise StoreError("The disk is full.")
            return commit(store, sql, group)

        bench.write({"marks": ""})
        with monkeypatch.context() as patch:
            patch.setattr(Store, "_write_group", fail)
            try:
                bench.run(model, yes=True)
                break
            except StoreError:
                pass
        assert bench.resume(model).outcome == "success"
        records = bench.records()
        seen = Counter(type(record.event) for record in records)
        assert set(Counter(bench.read("marks").split()).values()) <= {1}
        assert seen[ToolStarted] == seen[ToolFinished] == 6
        assert seen[AgentPrompted] == seen[AgentFinished] == 3
        assert seen[Scheduled] == seen[TimerFired] == 1
        assert seen[JobStarted] == seen[JobEnded] >= 1
        inputs = [r.event for r in records if isinstance(r.event, InputReceived)]
        assert sum(e.mode != "note" for e in inputs) == seen[InputTaken] == seen[JobEnded] + 1
    assert fatal > 6
