"""A backlog is handed over, meets a crash and an outage, and is landed in the morning."""

import json
import os
import shlex
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import click

from playbill_actors.models.script_file import load_script
from playbill_actors.policy.locating import policy_files
from playbill_actors.policy.reading import read_policy
from playbill_events.agent import ModelWaiting
from playbill_events.base import Event
from playbill_events.errors import PlaybillError, UsageError
from playbill_events.store.opening import open_store
from playbill_events.tools import ToolStarted
from playbill_hosts.demo.model import ModelServer
from playbill_hosts.demo.shell import PYTHON, Shell, has_ended
from playbill_projections.policy import model_refusal
from playbill_projections.text import count

BATCH, TEST = "night", f"{PYTHON} -m unittest"
MODEL = "openai/scripted"
QUESTION = "playbill blame invoice/money.py -L 4,6"
PATIENCE = 120
"""Seconds for which a run outlives the model's server, should the demo itself be killed."""


def tell(sample: Path, program: str) -> None:
    """Raises PlaybillError if anything goes otherwise than the story says.

    `program` is how the person starts Playbill.
    """
    if not shutil.which("git"):
        raise UsageError("The demo lands commits, so it needs git. Install git 2.38 or later.")
    policies = [read_policy(path) for path in policy_files(os.environ)]
    if refusal := model_refusal(policies, MODEL):
        raise UsageError(
            f"{refusal} The demo's model is only a script on this machine. "
            f'Ask the administrator to add "{MODEL}" to "models".'
        )
    shell = Shell(Path(tempfile.mkdtemp(prefix="playbill-demo-")).resolve())
    # By its second reply, each task has made its first edits.
    with ModelServer(load_script(sample / "night.toml"), stall_at=2).serving() as model:
        click.echo("The model is scripted, so this needs no key. Everything else is real.")
        click.echo(f"It all happens in {shell.home.parent}, and touches nothing of yours.")
        for policy in policies:
            click.echo(f"The policy {policy.file} holds here too, and may stop the demo.")
        try:
            _prepare(shell, sample, model)
            for part in (_evening, _crash, _outage, _morning, _check):
                part(shell, model)
        finally:
            shell.end_workers()
    _say_what_next(shell, program)


def _prepare(shell: Shell, sample: Path, model: ModelServer) -> None:
    skip = shutil.ignore_patterns("__pycache__")
    for part in ("project", "night"):
        shutil.copytree(sample / part, shell.repository, ignore=skip, dirs_exist_ok=True)
    shell.home.mkdir(mode=0o700)
    settings = f'model = "{MODEL}"\nbase_url = "{model.url}"\npatience = {PATIENCE}\n'
    (shell.home / "settings.toml").write_text(settings)
    shell.ask("git init --quiet --initial-branch=main")
    shell.ask("git config user.name Demo")
    shell.ask("git config user.email demo@example.com")
    shell.ask("git add --all")
    shell.ask("git commit --quiet --message 'Add totals and a backlog'")


def _evening(shell: Shell, model: ModelServer) -> None:
    shell.say("Evening. Hand over the backlog. A task is done only when the tests pass.")
    shell.type("cat backlog.md")
    shell.type(f'playbill submit --tasks backlog.md --batch {BATCH} --until "{TEST}"')


def _crash(shell: Shell, model: ModelServer) -> None:
    _wait(shell, lambda: len(model.stalled) == len(model.turns), "each task had made its edits")
    shell.say("Night. Each task is half done when the worker is killed.")
    for pid in shell.workers():
        shell.type(f"kill -9 {pid}")
        _require(has_ended(pid, PATIENCE), "the worker is dead")
    shell.type("playbill fleet")


def _outage(shell: Shell, model: ModelServer) -> None:
    def all_wait() -> bool:
        return all(any(isinstance(e, ModelWaiting) for e in log) for log in _logs(shell))

    model.go_down()
    shell.say("The work is taken up again. But now the model's server answers only 503.")
    shell.type("playbill resume --status queued --status crashed --detach")
    _wait(shell, all_wait, "each task had met the outage")
    shell.type(f"playbill fleet {BATCH}")
    shell.say("The server comes back. Nobody has to do anything.")
    model.come_back()
    shell.type(f"playbill fleet {BATCH} --wait")


def _morning(shell: Shell, model: ModelServer) -> None:
    shell.say("Morning. Each change is tested again on top of main, and becomes one commit.")
    shell.type(f"playbill land --batch {BATCH}")
    shell.type("git log --oneline")
    shell.say("Who wrote that line, and why? The log knows.")
    shell.type(QUESTION)


def _check(shell: Shell, model: ModelServer) -> None:
    turns = [turn for listed in model.turns.values() for turn in listed]
    scripted = Counter(call.name for turn in turns for call in turn.calls)
    made = Counter(e.name for log in _logs(shell) for e in log if isinstance(e, ToolStarted))
    _require(made == scripted, "each tool call was made once")
    _require([*model.given.values()] == [1] * len(turns), "each reply was sent once")
    runs = [f"{BATCH}-{number + 1}" for number in range(len(model.turns))]
    landed = shell.ask("git log --reverse --format=%(trailers:key=Playbill-Run,valueonly)")
    _require(landed.split() == runs, "each task is one commit on main")
    shell.ask(TEST)
    _require(not shell.ask("git status --porcelain"), "the checkout is clean")
    blamed = [line["run"] for line in json.loads(shell.ask(f"{QUESTION} --json"))]
    _require(blamed == [None, None, runs[0]], "blame names the task that wrote the line")
    shell.say(
        f"Checked: main has {count(len(runs), 'new commit')}, and its tests pass. "
        f"None of the {len(turns)} replies\n# and {made.total()} tool calls was lost or repeated."
    )


def _say_what_next(shell: Shell, program: str) -> None:
    look = f"PLAYBILL_HOME={shlex.quote(str(shell.home))} {program}"
    click.echo(
        f"\nLook around:\n"
        f"  git -C {shlex.quote(str(shell.repository))} log --patch\n"
        f"  {look} show {BATCH}-1\n"
        f"  {look} watch {BATCH}-1\n"
        f"Then, in a repository of yours, with a real model:\n"
        f"  {program} login\n"
        f'  {program} submit --tasks backlog.md --batch {BATCH} --until "make test"'
    )


def _logs(shell: Shell) -> list[list[Event]]:
    with open_store(shell.store) as store:
        return [[record.event for record in store.records(info)] for info in store.batch(BATCH)]


def _wait(shell: Shell, condition: Callable[[], bool], what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while True:
        is_hopeless = not shell.workers() or time.monotonic() > deadline or _needs_someone(shell)
        if condition():
            return
        if is_hopeless:
            shell.type(f"playbill fleet {BATCH}")
            raise PlaybillError(f"The demo has stopped, because the work ended before {what}.")
        time.sleep(0.2)


def _needs_someone(shell: Shell) -> bool:
    """Whether a task has stopped for good, as a policy may make it."""
    with open_store(shell.store) as store:
        statuses = {info.summary.get("status") for info in store.batch(BATCH)}
    return bool(statuses & {"failed", "aborted", "waiting"})


def _require(is_true: bool, claim: str) -> None:
    if not is_true:
        raise PlaybillError(f"The demo has stopped, because it is not true that {claim}.")
