"""Crashes runs at every event boundary, resumes them, and checks the invariants.

Set PLAYBILL_TEST_SIMULATIONS to generate more runs than the suite has time for.
"""

import os
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from playbill_actors.runs.listing import fold_run, summary_of
from playbill_actors.runs.replay import replay
from playbill_actors.runtime.journal import Journal
from playbill_actors.tools.shell import Shell
from playbill_events.codec import record_data
from playbill_projections.changes import file_of
from playbill_projections.file_tree import FileTree
from playbill_projections.run_summary import summarise
from tests.support.folders import snapshot
from tests.support.scenarios import STEPS, Scenario
from tests.support.simulation import SECRET, simulate

pytestmark = pytest.mark.slow

SHELL, READ, EDIT = ("shell", 0.05), ("read",), ("edit",)
CHILD = [([SHELL], 0.05, False)]
PLANS = {
    "parallel tools and retries": [
        ("agent", [([READ, READ, EDIT, SHELL], 0.3, True), ([("write",), ("denied",)], 0, False)])
    ],
    "steps": [("run", 0.05), ("idempotent", 0.05), ("until", 0), ("gate",)],
    "a fan-out": [("fan-out", ("run", 0.05), 2)],
    "worktrees": [("worktrees", ("run", 0), 2)],
    "subagents": [
        (
            "agent",
            [([("subagent", CHILD), ("subagent", []), ("background subagent", CHILD)], 0, False)],
        )
    ],
    "triggers": [("agent", [([("timer", 0), ("job", 0.3)], 0, False)])],
}


def finish(simulation):
    """Resume to the end, as a person would who skips each interrupted step once asked."""
    steps = simulation.scenario.steps
    gates = {step["id"]: True for step in steps if "gate" in step}
    lives = [simulation.live(gates)]
    if lives[0].outcome == "waiting":
        pending = simulation.info.summary["pending"]
        assert {request["kind"] for request in pending} == {"interrupted"}
        lives.append(simulation.live({step["id"]: "skip" for step in steps} | gates))
    assert lives[-1].outcome == "success", simulation.info.summary["failure"]
    return lives


def check(simulation, kept, lives, whole):
    """`kept` survived the crash, and `whole` has the commands of a run without one."""
    records, store = simulation.records(), simulation.store
    events = [record_data(record) for record in records]

    def of(*types, since=0, upto=None):
        return [e for e in events[since:upto] if e["type"] in types]

    def tally(key, *types):
        return Counter(event["data"][key] for event in of(*types))

    assert [record.hash for record in records[: len(kept)]] == [entry.hash for entry in kept]
    assert [record.seq for record in records] == list(range(1, len(records) + 1))
    assert replay(records).divergence is None
    assert summarise(fold_run(store, simulation.info)) == summary_of(store, simulation.info)
    epochs = list(tally("epoch", "run.started", "run.resumed").elements())
    assert epochs == list(range(1, len(epochs) + 1))
    assert not of("actor.crashed") and SECRET not in repr(events)
    assert not [effect for life in lives for effect in life.early], "an effect began too early"

    calls = [call["id"] for e in of("model.replied") for call in e["data"]["message"]["calls"]]
    assert tally("call_id", "tool.finished", "tool.refused") == dict.fromkeys(calls, 1)
    assert tally("call_id", "tool.started") == tally("call_id", "tool.finished")
    settled = {e["data"]["status"] for e in of("tool.finished") if e["data"]["name"] != "shell"}
    assert settled <= {"ok"}, "only a command may end as unknown"
    assert tally("call_id", "job.started") == tally("call_id", "job.ended")
    assert tally("id", "timer.set") == tally("id", "timer.fired")
    assert set(tally("prompt", "timer.set").values()) <= {1}, "a timer was set twice"
    inputs = Counter(e["data"]["id"] for e in of("input.received") if e["data"]["mode"] != "note")
    assert inputs == tally("id", "input.taken") and set(inputs.values()) <= {1}
    for begun, ended in (
        ("agent.prompted", "agent.finished"),
        ("command.started", "command.finished"),
    ):
        assert Counter(e["actor"] for e in of(begun)) == Counter(e["actor"] for e in of(ended))
    assert set(Counter(e["actor"] for e in of("step.finished")).values()) == {1}

    paid = Counter(event["actor"] for event in of("model.replied", upto=len(kept)))
    assert all(turn >= paid[agent] for life in lives for agent, turn in life.asked)

    # Each command ran as often as the log says, but for those that it calls unknown.
    begun, certain, unknown = {}, Counter(), Counter()
    for event in events:
        data, key = event["data"], event["data"].get("call_id", event["actor"])
        if event["type"] in ("command.started", "tool.started"):
            arguments = data.get("arguments", data)
            begun[key] = (
                arguments.get("command"),
                "job.ended" if arguments.get("background") else "",
            )
        elif event["type"] in ("command.finished", "tool.finished", "job.ended") and key in begun:
            command, last = begun[key]
            if command and (data["status"] == "unknown" or last in ("", event["type"])):
                (unknown if data["status"] == "unknown" else certain)[command] += 1
    for command in whole | simulation.commands:
        verb, tag, _ = command.split()
        times = simulation.commands[command]
        assert certain[command] <= times <= certain[command] + unknown[command], command
        if verb == "act" and tag.split("-")[0] not in simulation.scenario.repeatable:
            assert times <= whole[command], f"{command} was repeated"
            assert times == whole[command] or unknown[command], f"{command} was lost"
        assert verb != "forbidden"

    files, tree = snapshot(simulation.workspace), FileTree()
    for name in simulation.scenario.edits:
        assert files[name][1] == b"once\nEND\n"
    for record in records:
        tree.evolve(record)
    logged = {path: file_of(version, store.blob) for path, version in tree.files.items() if version}
    assert (logged if tree.base else files) == files
    assert "outside" not in tally("cause", "files.changed")
    assert not [text for text in tally("text", "run.noted") if "while the run was stopped" in text]


def crash_everywhere(plan, seed):
    with tempfile.TemporaryDirectory() as root, simulate(Path(root), Scenario(plan), seed) as run:
        [first] = finish(run)
        whole, log = run.commands.copy(), list(run.store.entries(run.info))
        check(run, [], [first], whole)
        crashes = [(log[:seq], world, True) for seq, world in distinct(first.crashes)]
        for kept, world, again in crashes:
            run.crash(kept, world)
            try:
                lives = finish(run)
                check(run, kept, lives, whole)
            except BaseException as error:
                story = (f"{r.seq} {r.actor} {r.event!r:.200}" for r in run.records())
                error.add_note(f"It crashed after event {len(kept)} of:\n" + "\n".join(story))
                raise
            if again and lives[0].crashes and run.random.random() < 0.25:
                # A second crash, while the resume is still settling the first.
                seq, later = run.random.choice(lives[0].crashes[:12])
                crashes.append((list(run.store.entries(run.info, upto=seq)), later, False))
        return len(log), {seq for seq, _ in first.crashes}


def distinct(crashes):
    return {(seq, repr((w.files, w.commands))): (seq, w) for seq, w in crashes}.values()


@pytest.mark.parametrize("name", PLANS)
def test_a_run_survives_a_crash_at_every_event_boundary(name):
    events, boundaries = crash_everywhere(PLANS[name], seed=1)
    assert len(boundaries) > 0.7 * events


@settings(
    max_examples=int(os.environ.get("PLAYBILL_TEST_SIMULATIONS", 6)),
    phases=[Phase.generate],
    suppress_health_check=list(HealthCheck),
)
@given(plan=STEPS, seed=st.integers(0, 1000))
def test_generated_runs_survive_a_crash_at_every_event_boundary(plan, seed):
    crash_everywhere(plan, seed)


@pytest.mark.parametrize("name", PLANS)
def test_a_run_survives_a_signal_at_any_commit(name, tmp_path):
    with simulate(tmp_path, Scenario(PLANS[name]), seed=2) as run:
        [first] = finish(run)
        whole, log = run.commands.copy(), list(run.store.entries(run.info))
        start, world = first.crashes[0]
        for seq in range(start + 2, len(log), 3):
            run.crash(log[:start], world)
            stopped = run.live({}, abort_at=seq)
            kept = list(run.store.entries(run.info))
            assert not stopped.early
            check(run, kept, finish(run), whole)


def test_the_simulation_notices_a_command_that_is_repeated(monkeypatch):
    monkeypatch.setattr(Shell, "repeatable", True)
    with pytest.raises(AssertionError, match="too early|act t0"):
        crash_everywhere([("agent", CHILD)], seed=1)


def test_the_simulation_notices_an_effect_that_does_not_wait_for_its_intent(monkeypatch):
    flush = Journal.flush

    async def lazy(journal, **options):
        if not any(entry.type == "model.called" for entry, _ in journal._staged[-1:]):
            await flush(journal, **options)

    monkeypatch.setattr(Journal, "flush", lazy)
    with pytest.raises(AssertionError, match="too early"):
        crash_everywhere([("agent", [])], seed=1)
