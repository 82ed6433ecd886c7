"""Real runs in which the model does nothing but call the tools that a test names."""

import os
import subprocess
import sys

import pytest

from playbill import Binding, ProgramInput, run_program_sync
from playbill_actors.runs.replay import replay
from playbill_events.store.opening import find_run, open_store
from playbill_events.tools import ToolFinished, ToolRefused
from tests.support.folders import write
from tests.support.model_server import ModelServer

MODEL_KEY = "sk-dummy-0123456789abcdef"


def by_prompt(scripts):
    """A model that plays, for each agent, the turns listed under its prompt."""
    return lambda request: scripts[request.prompt.strip()][request.replies]


class Toolbench:
    """Each run is replayed as it ends. `id` names the latest."""

    model = "openai/m"

    def __init__(self, folder):
        self.folder = folder.resolve()
        self.workspace, self.home = write(self.folder / "work", {}), self.folder / "home"
        self.user = write(self.folder / "user", {})
        self.environ = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.user),
            "PLAYBILL_HOME": str(self.home),
            "OPENAI_API_KEY": MODEL_KEY,
        }
        self._runs, self._processes = 0, []

    def write(self, files):
        write(self.workspace, files)

    def read(self, name):
        return (self.workspace / name).read_bytes()

    def calls(self, *calls, **run_options):
        """Make these calls, one a turn, and return the event that ended each."""
        assert self.run([*calls, "Done."], **run_options).outcome == "success"
        return self.events(ToolFinished | ToolRefused)

    def one(self, call, **run_options):
        (ended,) = self.calls(call, **run_options)
        return ended

    def run(self, turns, *, program="task", hooks=None, **run_options):
        self._name_a_run()
        message = "Work." if program == "task" else None
        return self._go(program, turns, hooks, run_id=self.id, message=message, **run_options)

    def resume(self, turns, *, hooks=None, **run_options):
        return self._go(None, turns, hooks, resume=self.id, **run_options)

    def _name_a_run(self):
        self._runs += 1
        self.id = f"run{self._runs}"

    def _go(self, program, turns, hooks, **run_options):
        with ModelServer(turns) as server:
            self.requests = server.requests
            binding = Binding(self.model, server.url)
            given = ProgramInput(
                self.workspace, binding=binding, environ=self.environ, **run_options
            )
            result = run_program_sync(program, given, **hooks or {})
        assert replay(self.records()).divergence is None
        return result

    def start(self, server, *options):
        """A run in a process of its own, to be killed."""
        self._name_a_run()
        main = "from playbill_hosts.cli.entry import main; main()"
        model = ["--model", self.model, "--base-url", server.url]
        command = [sys.executable, "-c", main, "run", "-m", "Work.", "--run-id", self.id, *model]
        cache = {k: v for k, v in os.environ.items() if k == "PYTHONPYCACHEPREFIX"}
        process = subprocess.Popen(
            [*command, *options],
            cwd=self.workspace,
            env=self.environ | cache,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
        )
        self._processes.append(process)
        return process

    def close(self):
        for process in self._processes:
            process.kill()
            process.wait()

    def records(self):
        with open_store(str(self.home / "store.db")) as store:
            return list(store.records(find_run(store, self.id, self.workspace, anywhere=True)))

    def events(self, kind):
        return [record.event for record in self.records() if isinstance(record.event, kind)]

    def blob(self, blob):
        with open_store(str(self.home / "store.db")) as store:
            return store.blob(blob.id)

    def exposes(self, text):
        """Whether the log of the latest run, or a request to its model, holds this text."""
        kept = [self.blob(event.full) for event in self.events(ToolFinished) if event.full]
        return text in repr([self.records(), kept, [request.body for request in self.requests]])


@pytest.fixture
def bench(tmp_path):
    bench = Toolbench(tmp_path)
    yield bench
    bench.close()
