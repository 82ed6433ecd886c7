"""Made-up logs of any length, for views. They are stored properly, but would not replay."""

import random
from datetime import UTC, datetime, timedelta
from itertools import count, islice

from playbill_events import agent, program, requests, run, tools
from playbill_events.base import HOST, Record
from playbill_events.chain import GENESIS, extend
from playbill_events.codec import encode, event_json
from playbill_events.files import FileChange, FilesChanged, FileVersion
from playbill_events.messages import AssistantMessage, ToolCall, Usage
from playbill_events.settings import AgentSpec, Binding, Settings
from playbill_events.store.rows import Batch, RunInfo
from playbill_projections.run_state import RunState
from playbill_projections.run_summary import summarise

DIFF = """\
--- a/cart.py
+++ b/cart.py
@@ -1,2 +1,2 @@
 def total(items):
-    return 0
+    return 1
"""


def started(name="made", program=""):
    settings = Settings("/shop", Binding("openai/made"))
    return HOST, run.RunStarted(name, f"uid-{name}", program, settings, 1, 1, "0")


def as_records(events, name="made"):
    """Ten events a second."""
    epoch = datetime(2026, 1, 1, tzinfo=UTC)
    for seq, (actor, event) in enumerate(events, 1):
        time = (epoch + timedelta(seconds=seq / 10)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        yield Record(name, seq, time, actor, event, "")


def store_run(store, events, name="made"):
    state, previous, records = RunState(), GENESIS, as_records(events, name)
    while page := list(islice(records, 2000)):
        entries, blobs = [], {}
        for record in page:
            state.evolve(record)
            payload, moved = encode(record.event, event_json(record.event))
            entry = extend(
                previous, record.seq, record.time, record.actor, record.event.TYPE, payload
            )
            entries.append(entry)
            blobs.update(moved)
            previous = entry.hash
        info = RunInfo(state.uid, name, "/shop", state.created, state.seq, summarise(state))
        store.commit(Batch(info, tuple(entries), blobs, creates=page[0].seq == 1))
    return info


def short_run(number):
    """A task. One in a hundred is of a batch, and two have failed."""
    yield started(f"r{number}", "task")
    yield (
        program.PROGRAM,
        program.ProgramLoaded("task", (), inputs={"message": f"Tâche {number}_x"}),
    )
    if number % 100 == 7:
        yield HOST, run.RunQueued(batch="night")
    failure = run.Failure(None, 1, "The disk is 100% full.") if number in (3, 150) else None
    yield HOST, run.RunFinished(run.RunOutcome("failed" if failure else "success"), failure)


def busy_run(length, seed=0, name="made"):
    """Three steps at a time whose agents stream, call tools, ask, fail and are sent input."""
    chance, ids = random.Random(seed), count(1)
    yield started(name, "upgrade")
    plan = (program.PlannedStep("upgrade", "agent"), program.PlannedStep("ship", "run"))
    yield program.PROGRAM, program.ProgramLoaded("upgrade", (), plan=plan)
    items = tuple(range(length // 400 + 3))
    yield "upgrade", program.StepStarted("agent", items=items)
    steps = (_step(f"upgrade[{number}]", chance, ids) for number in count())
    active = list(islice(steps, 3))
    for _ in range(length - 4):
        place = chance.randrange(3)
        while (event := next(active[place], None)) is None:
            active[place] = next(steps)
        yield event
    yield HOST, run.RunFinished(run.RunOutcome.ABORTED, reason="cancelled")


def _step(path, chance, ids):
    actor = f"{path}/agent"
    yield path, program.StepStarted("agent", f"package {path}")
    yield actor, agent.AgentPrompted(f"Upgrade {path}.", AgentSpec(), step=path)
    yield actor, agent.AgentBriefed("You upgrade packages.", (), 200_000)
    for turn in range(chance.randint(20, 50)):
        yield from _exchange(actor, turn, chance, ids)
    yield actor, agent.TurnFinished("success")
    yield actor, agent.AgentFinished("success")
    yield path, program.CommandStarted("pytest -q", "check")
    yield path, program.CommandPrinted("...")
    yield path, program.CommandFinished("exited", 0, "3 passed")
    yield path, program.StepFinished("success")


def _exchange(actor, turn, chance, ids):
    if chance.random() < 0.1:
        name = f"in-{next(ids)}"
        yield HOST, run.InputReceived(name, f"Mind the lock file ({name}).")
        yield actor, agent.InputTaken(name)
    yield actor, agent.ModelCalled("openai/made", "", turn)
    if chance.random() < 0.05:
        yield actor, agent.ModelStreamed("Half a")
        yield actor, agent.ModelFailed("transient", "The stream was cut.")
        yield actor, agent.ModelCalled("openai/made", "", turn, attempt=2)
    words = [f"Look **{next(ids)}** at `cart.py`", ":\n\n- one\n", "- two"]
    for piece in words[: chance.randint(0, 3)]:
        yield actor, agent.ModelStreamed(piece)
    calls = [
        ToolCall(f"call-{next(ids)}", chance.choice(["shell", "edit_file"]), {"path": "cart.py"})
        for _ in range(chance.randint(1, 3))
    ]
    message = AssistantMessage("".join(words), tuple(calls), origin="openai/made")
    yield actor, agent.ModelReplied(message, Usage(2000 + 900 * turn, 80, cost=0.002))
    for call in calls:
        yield from _call(actor, call, chance, ids)
    if chance.random() < 0.05:
        yield actor, tools.TasksUpdated((tools.TaskItem(f"Task {next(ids)}", "in_progress"),))


def _call(actor, call, chance, ids):
    edits = call.name == "edit_file"
    yield actor, tools.ToolInspected(call.id, "write", preview=DIFF if edits else "pytest -q")
    if chance.random() < 0.1:
        name, question = f"req-{next(ids)}", requests.Question("allow", "May it?", "confirm")
        yield actor, requests.RequestOpened(name, "permission", (question,), call_id=call.id)
        yield actor, requests.RequestAnswered(name, {"allow": True}, "dashboard")
        yield actor, tools.PermissionDecided(call.id, True, "dashboard", call.name)
    yield actor, tools.ToolStarted(call.id, call.name, call.arguments)
    for _ in range(0 if edits else chance.randint(0, 3)):
        yield actor, tools.ToolPrinted(call.id, "." * chance.choice([5, 5, 5000]) + "\n")
    if edits:
        version = FileVersion("file", f"{next(ids):064}", withheld="size")
        yield (
            actor,
            FilesChanged((FileChange(f"pkg{chance.randrange(40)}/cart.py", None, version),)),
        )
    output = f"{call.id}\n" + "a line of output\n" * chance.choice([1, 3, 60])
    yield actor, tools.ToolFinished(call.id, call.name, "ok", output, exit_code=0)
