"""Logs written straight to a real store, for tests that need every kind of event, or very many."""

from datetime import UTC, datetime, timedelta
from pathlib import Path
from uuid import uuid4

from attrs import evolve

from playbill_events import agent, chain, codec, files, program, requests, run, tools
from playbill_events.blobs import name_blob
from playbill_events.messages import AssistantMessage, ToolCall, ToolSpec, Usage
from playbill_events.settings import AgentSpec, Binding, Settings
from playbill_events.signing import seal_head
from playbill_events.store.rows import Batch, RunInfo
from playbill_projections.run_state import RunState
from playbill_projections.run_summary import summarise

MODEL = "anthropic/test-model"
SETTINGS = Settings("/srv/shop", Binding(MODEL))


class Log:
    """Each event comes a quarter of a second after the last. Seals use the store's home's key."""

    def __init__(self, store, id="r1", program="release", *, tags=(), began=None, fork=None):
        self.store, self.run, self.now = store, RunState(), began or datetime.now(UTC)
        self.info, self._stored = RunInfo(uuid4().hex, id, SETTINGS.workspace, "", 0, {}), False
        self._entries, self._blobs, self._seals, self._calls = [], {}, [], 0
        if fork is None:
            self.add(
                "host",
                run.RunStarted(id, self.info.uid, program, SETTINGS, 1, 1, "0.1.0", "dev", tags),
            )
            return
        parent, seq = fork
        for record in store.records(parent, upto=seq):
            self.run.evolve(record)
        self.info = evolve(self.info, parent_uid=parent.uid, parent_seq=seq)
        self.add(
            "host", run.RunForked(id, self.info.uid, parent.id, parent.uid, seq, self.run.hash)
        )

    def add(self, actor, *events):
        for event in events:
            payload, moved = codec.encode(event, codec.event_json(event))
            self.now += timedelta(seconds=0.25)
            time = self.now.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
            previous, seq = self.run.hash or chain.GENESIS, self.run.seq + 1
            entry = chain.extend(previous, seq, time, actor, event.TYPE, payload)
            self._entries.append(entry)
            self._blobs |= moved
            self.run.evolve(codec.Record(self.info.id, seq, time, actor, event, entry.hash))
        return self

    def version(self, text):
        blob = name_blob(text.encode())
        self._blobs[blob.id] = text.encode()
        return files.FileVersion("file", blob.id[:40], blob)

    def change(self, actor, path, before, after):
        versions = (text and self.version(text) for text in (before, after))
        return self.add(actor, files.FilesChanged((files.FileChange(path, *versions),)))

    def reply(self, actor, text="", calls=(), usage=None, model=MODEL):
        message = AssistantMessage(text, tuple(calls), origin=model)
        called = agent.ModelCalled(model, uuid4().hex * 2, 1)
        return self.add(
            actor, called, agent.ModelReplied(message, usage or Usage(1200, 80, 900, 0, 0.0125))
        )

    def call(self, name, **arguments):
        self._calls += 1
        return ToolCall(f"{self.info.id}-{self._calls}", name, arguments)

    def tool(self, actor, call, output, by="", status="ok"):
        self.add(actor, tools.ToolInspected(call.id))
        if by:
            subject = f"{call.name}({next(iter(call.arguments.values()))})"
            self.add(actor, tools.PermissionDecided(call.id, status != "denied", by, subject))
        if status == "denied":
            return self.add(actor, tools.ToolRefused(call.id, call.name, status, output))
        started = tools.ToolStarted(call.id, call.name, call.arguments)
        return self.add(actor, started, tools.ToolFinished(call.id, call.name, status, output))

    def ask(self, actor, kind, prompt, value, by, evidence="", call_id=""):
        id, shape = self.run.next_request_id, "confirm" if isinstance(value, bool) else "text"
        question = requests.Question("q", prompt, shape)
        opened = requests.RequestOpened(id, kind, (question,), call_id=call_id)
        return self.add(actor, opened, requests.RequestAnswered(id, {"q": value}, by, evidence))

    def finish(self, outcome="success"):
        self.add("host", run.RunFinished(run.RunOutcome(outcome)))
        home = Path(self.store.name).parent
        seal = seal_head(home, {}, self.info.uid, self.run.seq, self.run.hash)
        self._seals.append((self.run.seq, seal))
        return self.commit()

    def resume(self):
        return self.add("host", run.RunResumed(SETTINGS, 1, 2, "0.1.0", "dev"))

    def commit(self):
        state = self.run
        self.info = evolve(
            self.info, created=state.created, head=state.seq, summary=summarise(state)
        )
        entries, seals = tuple(self._entries), tuple(self._seals)
        self.store.commit(Batch(self.info, entries, self._blobs, not self._stored, (), seals))
        self._entries, self._blobs, self._seals, self._stored = [], {}, [], True
        return self.info


BEFORE = "def total(prices):\n    return sum(prices[1:])\n\n\ndef tax(sum):\n    return sum / 5\n"
AFTER = BEFORE.replace("prices[1:]", "prices")


def release(store, id="r1", *, say="", **options):
    """A program that tests, fixes with a subagent's help, stops once, is approved and pushes.

    `say` is put into every kind of text that a run holds.
    """
    log, fixer = Log(store, id, **options), "fix/agent"
    plan = tuple(map(program.PlannedStep, ("test", "fix", "ship"), ("run", "agent", "gate")))
    source = program.ProgramSource("release", "release.toml", f"# {say}")
    log.add(
        "program",
        program.ProgramLoaded("release", (source,), description=f"Fix, then ship.{say}", plan=plan),
    )
    log.add("test", program.StepStarted("run"), program.CommandStarted(f"{say}pytest -q"))
    log.add(
        "test", program.CommandFinished("exited", 1, f"{say}FAILED test_total\n1 failed, 41 passed")
    )
    log.add("test", program.StepFinished("success"))
    log.add("fix", program.StepStarted("agent", say))
    log.add(fixer, agent.AgentPrompted(f"{say}Make the failing test pass.", step="fix"))
    offered = (ToolSpec("shell", "Run a command.", {"type": "object"}),)
    log.add(fixer, agent.AgentBriefed(f"{say}You fix code. " * 60, offered, 200_000))

    read, spawn = (
        log.call("read_file", path="cart.py"),
        log.call("spawn_agent", prompt="Find callers."),
    )
    log.reply(fixer, f"{say}I will read the code and look for its callers.", [read, spawn])
    log.tool(fixer, read, say + BEFORE * 8)
    child = f"{fixer}/{spawn.id}"
    log.add(fixer, tools.ToolStarted(spawn.id, spawn.name, spawn.arguments))
    log.add(child, agent.AgentPrompted("Find callers.", AgentSpec(parent=fixer)))
    log.reply(child, "Only checkout calls it.", usage=Usage(300, 20, cost=0.002))
    log.add(child, agent.AgentFinished("success", "Only checkout calls it."))
    log.add(fixer, tools.ToolFinished(spawn.id, spawn.name, "ok", "Only checkout calls it."))

    edit = log.call("edit_file", path="cart.py", old="prices[1:]", new=f"prices{say}")
    fetch, check = (
        log.call("shell", command=f"{say}git fetch"),
        log.call("shell", command="pytest -q"),
    )
    log.reply(fixer, "The sum skips the first price.", [edit, fetch, check])
    log.tool(fixer, edit, "Edited cart.py.", "rule").change(fixer, "cart.py", BEFORE, AFTER + say)
    log.tool(fixer, fetch, "Permission denied.", "rule", "denied")
    log.ask(fixer, "permission", "Allow shell(pytest -q)?", True, "dev", call_id=check.id)
    log.tool(fixer, check, "42 passed · naïve ✓", "dev")
    log.ask(fixer, "question", f"{say}Which version is next?", f"{say}1.4.1", "dev")
    log.reply(fixer, f"{say}Fixed: total() skipped the first price.")
    log.add(fixer, agent.AgentFinished("success", f"{say}Fixed: total() skipped the first price."))
    log.add("fix", program.StepFinished("success"))
    log.add("ship", program.StepStarted("gate")).finish("waiting")

    log.resume().ask(
        "ship", "gate", f"{say}Push the branch?", True, "maintainer", "https://example.com/pull/7"
    )
    log.add("ship", program.StepFinished("success")).finish()
    return log


def long_run(store, id, events):
    """An agent that reads a different 2 KB file at every step."""
    log = Log(store, id, "")
    log.add("agent", agent.AgentPrompted("Read everything."))
    while log.run.seq < events:
        call = log.call("read_file", path=f"src/module_{log.run.seq}.py")
        lines = (f"{n:4} value_{n} = compute({log.run.seq}, {n})\n" for n in range(60))
        log.reply("agent", "", [call]).tool("agent", call, "".join(lines))
        if len(log._entries) >= 5000:
            log.commit()
    return log.finish()
