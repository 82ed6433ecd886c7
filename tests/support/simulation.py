"""Runs the real host, runner, agents, tools and store in a simulated world, and crashes them.

Simulated are the clock, the threads (their work is done in place, after a seeded delay) and the
commands. A run is made once, with the world noted at every commit. A crash is then a prefix of its
log together with a world that could have gone with that prefix.
"""

import os
import random
import shutil
import sys
from collections import Counter
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from unittest.mock import patch

import outcome
import trio
import trio.testing
from attrs import evolve

from playbill import AbortSignal, Binding, ProgramInput, run_program
from playbill_actors.models.script import ScriptBackend
from playbill_actors.processes import commands as process
from playbill_actors.processes import logged
from playbill_actors.runtime.actor import Actor
from playbill_actors.runtime.journal import Journal
from playbill_actors.tools import shell
from playbill_actors.triggers import keeping
from playbill_events.store.opening import open_store
from playbill_events.store.rows import Batch
from tests.support.folders import snapshot, write

SECRET = "sk-simulated-0123456789"
PATIENCE = 600
"""Simulated seconds, after which a run counts as stuck."""


@dataclass
class World:
    """All that outlives a crash, beside the log."""

    files: dict
    commands: Counter = field(default_factory=Counter)
    """How often each was begun."""
    seconds: float = 0.0


@dataclass
class Life:
    """One process's time with the run."""

    first_seq: int
    outcome: str = ""
    crashes: list = field(default_factory=list)
    """Each (last durable event, world) in which it might have died."""
    asked: list = field(default_factory=list)
    """Each (agent, replies so far) for which the model was called."""
    early: list = field(default_factory=list)
    """Effects that began before their intent was durable."""


class Simulation:
    def __init__(self, root, store, scenario, seed):
        self.store, self.scenario, self.random = store, scenario, random.Random(seed)
        self.root, self.workspace = root, write(root / "world/work", scenario.files)
        write(root, {"program.toml": scenario.program, "script.json": scenario.script})
        self.commands, self.seconds = Counter(), 0.0
        self._log, self._joined, self._stretch = [], set(), None

    @property
    def info(self):
        return self.store.latest()

    def records(self):
        return list(self.store.records(self.info))

    def live(self, answers, *, abort_at=None):
        """Start or resume the run, and let it go on until it stops."""
        info, self._signal, self._abort_at = self.info, AbortSignal(), abort_at
        self._life = life = Life(info.head + 1 if info else 1)
        self._log = list(self.store.entries(info)) if info else []
        self._joined = {seq for seq in self._joined if seq < life.first_seq}
        run_options = ProgramInput(
            self.workspace,
            binding=Binding(f"script/{self.root}/script.json"),
            yes=True,
            deny=["shell(forbidden *)"],
            answers=answers,
            resume=info.id if info else None,
            home=self.root / "home",
            environ={"PATH": os.environ["PATH"], "SOME_TOKEN": SECRET},
        )

        async def main():
            self._epoch = trio.current_time() - self.seconds
            with trio.fail_after(PATIENCE):
                program = None if info else self.root / "program.toml"
                life.outcome = (
                    await run_program(program, run_options, signal=self._signal)
                ).outcome
            self.seconds = self._now()

        trio._core._run._r.seed(self.random.random())
        trio.run(main, clock=trio.testing.MockClock(autojump_threshold=0))
        return life

    def crash(self, entries, world):
        """Put the store and the world as a process would have left them."""
        info = evolve(self.info, head=len(entries), summary={})
        self.store.delete(info.uid)
        assert self._commit([Batch(info, tuple(entries), creates=True)])() == [None]
        for name, folder in self._places().items():
            shutil.rmtree(folder, ignore_errors=True)
            write(folder, world.files[name])
        self.commands, self.seconds = world.commands.copy(), world.seconds

    def _places(self):
        return {"work": self.workspace, "copies": self.root / "home/copies"}

    def _now(self):
        return trio.current_time() - self._epoch

    @contextmanager
    def simulated(self):
        self._commit, append, call, simulation = (
            self.store.begin,
            Journal.append,
            ScriptBackend.call,
            self,
        )

        class Calendar(datetime):
            @classmethod
            def now(cls, tz=None):
                return datetime(2030, 1, 1, tzinfo=UTC) + timedelta(seconds=simulation._now())

        def noting_groups(journal, actor, *events):
            seq, task = journal.run.seq, trio.lowlevel.current_task()
            # Events with no checkpoint between them commit together. Even so, a run must bear a
            # crash after any decision.
            stretch = (task, task._schedule_points)
            self._joined.update(range(seq + (stretch != self._stretch), seq + len(events)))
            decided = sys._getframe(1).f_code is Actor._act.__code__
            self._stretch = None if decided else stretch
            append(journal, actor, *events)

        async def calling(backend, request, context):
            agent = context.tools.agent
            self._life.asked.append((agent, request.replies))
            calls = [e.type for e in self._log if e.actor == agent and e.type.startswith("model.")]
            if calls[-1:] != ["model.called"]:
                self._life.early.append(f"a model call of {agent}")
            return await call(backend, request, context)

        async def no_orphans(uid):
            return 0

        with ExitStack() as stack:
            for owner, name, stand_in in (
                (trio._core._run, "_ALLOW_DETERMINISTIC_SCHEDULING", True),
                (trio.to_thread, "run_sync", self._in_place),
                (trio.lowlevel, "start_thread_soon", self._soon_in_place),
                (keeping, "datetime", Calendar),
                (shell, "run_command", self._command),
                (logged, "run_command", self._command),
                (process, "end_orphans", no_orphans),
                (self.store, "begin", lambda batches: partial(self._noting_crashes, batches)),
                (Journal, "append", noting_groups),
                (ScriptBackend, "call", calling),
                (os, "fsync", lambda descriptor: None),
            ):
                stack.enter_context(patch.object(owner, name, stand_in))
            yield self

    async def _in_place(self, function, *arguments, **options):
        await trio.lowlevel.checkpoint_if_cancelled()
        with trio.CancelScope(shield=True):
            await trio.sleep(self.random.choice([0, 0.001, 0.01]))
        return function(*arguments)

    def _soon_in_place(self, function, deliver):
        async def work():
            deliver(await outcome.acapture(self._in_place, function))

        trio.lowlevel.spawn_system_task(work)

    def _noting_crashes(self, batches):
        [batch] = batches
        files = {name: snapshot(folder) for name, folder in self._places().items()}
        world = World(files, commands=self.commands.copy(), seconds=self._now())
        # The first commit of a process is always whole.
        before, after = len(self._log), len(self._log) + len(batch.entries)
        for seq in range(before if before >= self._life.first_seq else after, after + 1):
            if seq not in self._joined:
                self._life.crashes.append((seq, world))
        assert self._commit(batches)() == [None]
        self._log += batch.entries
        if self._abort_at and after >= self._abort_at:
            self._signal.abort("SIGTERM")
        return [None]

    async def _command(self, run_context, command, *, directory, on_output=None, **options):
        """`act TAG SECONDS` adds a line to a file; `twice TAG 0` checks that it has two."""
        verb, tag, seconds = command.split()
        self.commands[command] += 1
        intents = [e for e in self._log if e.type in ("tool.started", "command.started")]
        if sum(f'"{command}"'.encode() in e.payload for e in intents) < self.commands[command]:
            self._life.early.append(command)
        file = Path(directory, f"act-{tag}")
        if verb == "twice":
            await trio.lowlevel.checkpoint()
            return process.CommandResult(int(len(file.read_text().split()) < 2), "Checked.")
        on_output(f"Begun, with {SECRET}.\n")
        await trio.sleep(float(seconds))
        with file.open("a") as opened:
            opened.write("once\n")
        await trio.sleep(float(seconds))
        return process.CommandResult(0, f"Ended, with {SECRET}.\n")


@contextmanager
def simulate(root, scenario, seed):
    with open_store(str(root / "home/store.db")) as store:
        store._writer("PRAGMA synchronous = OFF")
        with Simulation(root, store, scenario, seed).simulated() as simulation:
            yield simulation
