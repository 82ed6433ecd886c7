"""Real workers on a real server, and the storm that the tests and the benchmark put them in."""

import json
import random
import re
import subprocess
import sys
import time
from collections import Counter
from datetime import datetime

import pytest
from attrs import frozen

from playbill_actors.runs.replay import replay
from playbill_hosts.fleet.status import survey
from tests.support.cli import until
from tests.support.folders import repository
from tests.support.model_server import ModelServer, Reply, call

on_postgres = pytest.mark.parametrize("fleet", ["postgres"], indirect=True)
"""For a test of what only a fleet of machines has."""


class Fleet:
    """Points a `Cli` at a database. Each worker has a home of its own, as on its own machine."""

    def __init__(self, cli, url):
        self.cli, self.url, self._started = cli, url, 0
        cli.env["PLAYBILL_STORE"] = url
        self._opened = cli.store()
        self.store = self._opened.__enter__()

    def close(self):
        self._opened.__exit__(None, None, None)

    def worker(self, *options, env=None):
        self._started += 1
        home = self.cli.root / f"worker-{self._started}"
        home.mkdir()
        with (home / "output").open("w") as output:
            process = self.cli.start(
                *("worker", *options),
                env={"PLAYBILL_HOME": str(home), "OPENAI_API_KEY": "dummy", **(env or {})},
                stdout=output,
                stderr=subprocess.STDOUT,
            )
        process.home, process.said = home, (home / "output").read_text
        return process

    def kill(self, worker):
        """Also ages the jobs, since upkeep leaves alone one that was fetched a moment ago."""
        worker.kill()
        worker.wait()
        self.store.query("UPDATE procrastinate_events SET at = at - interval '5s'")

    def submit(self, *arguments, **options):
        return self.cli("submit", *arguments, **options).stdout.split()

    def summary(self, run):
        return self.store.named(run)[0].summary

    def reaches(self, run, *statuses):
        """Wait for a run to stop, and check how."""
        until(lambda: self.summary(run)["status"] not in ("queued", "running"), f"{run} to stop")
        assert self.summary(run)["status"] in statuses, self.summary(run)
        return self.summary(run)

    def view(self):
        return json.loads(self.cli("fleet", "--json").stdout)

    def busy(self):
        return survey(self.store).total.busy

    def sources(self, count, name, clones=0):
        """A list of so many workspaces: that many of them git URLs, and the rest folders."""
        root = self.cli.root / name
        origin = repository(root / "origin", {"notes.txt": "notes\n"})
        lines = []
        for number in range(count):
            place = root / str(number)
            if number * clones // count != (number + 1) * clones // count:
                place.symlink_to(origin)
                lines.append(f"file://{place}")
            else:
                place.mkdir()
                (place / "notes.txt").write_text("notes\n")
                lines.append(str(place))
        (root / "list").write_text("\n".join(lines))
        return root / "list"


_NO_SLOTS = """
import os
from playbill_actors.config.home import Home
from playbill_hosts.background.brief import Brief
from playbill_hosts.background.registry import Card, Registry, our_release
from playbill_hosts.fleet.local.starting import work

home = Home.locate(os.environ)
name, listener = (registry := Registry(home.store)).listen()
registry.show(card := Card(name, f"idle:{os.getpid()}", 0, our_release()))
work(Brief(home, card, "stopped"), listener)
"""


class LocalFleet(Fleet):
    """The same on the default store, where the workers share the `Cli`'s home.

    A worker with no slots keeps `submit` from starting one, so a test says when work begins.
    """

    def __init__(self, cli):
        cli.env |= {"OPENAI_API_KEY": "dummy", "OPENAI_BASE_URL": "http://127.0.0.1:9/v1"}
        super().__init__(cli, "")
        command = [sys.executable, "-c", _NO_SLOTS]
        self._idle = subprocess.Popen(command, env=cli.env, stdout=subprocess.DEVNULL)
        until(cli.workers, "the worker with no slots")

    def close(self):
        self._idle.kill()
        self._idle.wait()
        super().close()

    def worker(self, *options, env=None):
        process = super().worker(*options, env={"PLAYBILL_HOME": str(self.cli.home), **(env or {})})
        process.home = self.cli.home
        return process

    def kill(self, worker):
        worker.kill()
        worker.wait()

    def view(self):
        view = super().view()
        return view | {"workers": [each for each in view["workers"] if each["slots"]]}


@frozen
class Aftermath:
    succeeded: int
    identical: int
    repeats: int
    """Commands that ran more than once."""
    lost: int
    """Commands that never ran, though the model was told that they had."""
    kills: int
    takeovers: list
    """Seconds from the death of a run's worker to the run's next `run.resumed`."""


def storm(fleet, runs, workers, slots, kills, seed=1):
    """Work through a batch while workers are killed, at even steps of its progress."""
    tally, dice, serials = fleet.cli.root / "tally", random.Random(seed), iter(range(10**9))
    tally.touch()

    def model(request):
        if request.replies == 3:
            return Reply("Done.", delay=0.3)
        # A serial for each reply, so a line that comes twice is one call that was made twice.
        command = f"echo {next(serials)} | tee -a {tally} >> work.txt; sleep 0.2"
        return Reply(calls=[call("shell", command=command)], delay=0.3)

    with ModelServer(model, record=False) as server:
        fleet.submit(
            *("--each", fleet.sources(runs, "storm", runs // 4), "--batch", "storm", "--yes"),
            *("-m", "Work.", "--model", "openai/m", "--base-url", server.url),
        )
        alive, died = [fleet.worker("--concurrency", slots) for _ in range(workers)], {}
        for number in range(1, kills + 1):
            due = 4 * runs * number // (kills + 2)
            until(lambda due=due: server.count >= due, "the batch to get on")
            time.sleep(dice.random() * 0.4)
            # One that is still starting has nothing to lose.
            victim = dice.choice([each for each in alive if ": " in each.said()] or alive)
            victim.kill()
            died[victim.pid] = time.time()
            alive[alive.index(victim)] = fleet.worker("--concurrency", slots)
        until(lambda: time.sleep(0.25) or not fleet.busy(), "the batch to end")
        for worker in alive:
            worker.terminate()
            worker.wait()

    infos = [info for info in fleet.store.runs() if info.summary["batch"] == "storm"]
    logs = [list(fleet.store.records(info)) for info in infos]
    ran = Counter(tally.read_text().split())
    return Aftermath(
        sum(info.summary["status"] == "success" for info in infos),
        sum(replay(log).identical for log in logs),
        sum(times - 1 for times in ran.values()),
        sum(serial not in ran for log in logs for serial in _said_to_have_run(log)),
        len(died),
        [seconds for log in logs for seconds in _takeovers(log, died)],
    )


def _said_to_have_run(log):
    started = {r.event.call_id: r.event for r in log if r.event.TYPE == "tool.started"}
    ended = (r.event for r in log if r.event.TYPE == "tool.finished" and r.event.status == "ok")
    return [started[event.call_id].arguments["command"].split()[1] for event in ended]


def _takeovers(log, died):
    holder = lost_at = None
    for record in log:
        if record.event.TYPE == "run.noted" and record.event.text.startswith("Taken by"):
            lost_at = lost_at or died.get(holder)
            holder = int(re.search(r"process (\d+)", record.event.text)[1])
        elif record.event.TYPE == "run.resumed" and lost_at:
            yield datetime.fromisoformat(record.time).timestamp() - lost_at
            lost_at = None
