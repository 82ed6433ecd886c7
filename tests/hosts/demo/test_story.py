"""`playbill demo --backlog`, which checks its own story, run from an untidy shell."""

import re
import shlex
import signal
from pathlib import Path

import pytest

from playbill_events.errors import PlaybillError
from playbill_hosts.demo.shell import Shell
from tests.support.cli import Cli, is_alive
from tests.support.folders import git, repository, snapshot, write


def demo_of(cli):
    """A `Cli` for the home that the demo made."""
    (folder,) = cli.root.glob("playbill-demo-*")
    return Cli(cli.root / "after", folder / "home")


def test_the_story_ends_in_three_commits_and_uses_nothing_of_the_persons(cli):
    mine = repository(cli.root / "mine", {"hooks/pre-commit": ("executable", "#!/bin/sh\nexit 1")})
    config = f"[core]\nhooksPath = {mine}/hooks\n[commit]\ngpgSign = true\n[user]\nname = Ada\n"
    write(mine, {".gitconfig": config, "playbill/settings.toml": 'deny = ["edit_file"]'})
    before = snapshot(mine)
    shell = {
        **{"HOME": str(mine), "PLAYBILL_HOME": str(mine / "playbill"), "TMPDIR": str(cli.root)},
        **{"GIT_DIR": str(mine / ".git"), "GIT_AUTHOR_NAME": "Ada", "PLAYBILL_MODEL": "cli/none"},
    }
    said = cli("demo", "--backlog", env=shell, cwd=mine).stdout
    after = demo_of(cli)
    assert after.workers() == []
    assert snapshot(mine) == before and git(mine, "log", "--format=%s") == "Start\n"
    assert "scripted" in said.splitlines()[0]
    typed = [line.split()[1:3] for line in said.splitlines() if line.startswith("$ ")]
    steps = ["submit", "-9", "resume", "land", "log", "blame"]
    assert [second for _, second in typed if second in steps] == steps
    assert git(after.home.with_name("invoice"), "log", "--format=%an").split() == ["Demo"] * 4
    for run in ("night-1", "night-2", "night-3"):
        assert after.events(run, "run.resumed")[1:] and after.events(run, "model.waiting")
    home, *_, verb, run = shlex.split(re.search(r"PLAYBILL_HOME=(.* show .*)", said)[1])
    assert Path(home) == after.home and "landed" in after(verb, run).stdout.lower()
    after.replay_all()


def test_ctrl_c_leaves_no_worker(cli):
    demo = cli.start("demo", "--backlog", env={"TMPDIR": str(cli.root)})
    next(line for line in demo.stdout if line.startswith("$ playbill fleet night"))
    (worker,) = demo_of(cli).workers()
    demo.send_signal(signal.SIGINT)
    assert "Traceback" not in demo.communicate()[1]
    assert demo.returncode == 130 and not is_alive(worker)


def test_a_policy_holds_and_the_demo_claims_no_success(cli):
    policy = cli.write("policy.toml", 'models = ["anthropic/*"]')
    done = cli(
        "demo", "--backlog", env={"TMPDIR": str(cli.root), "PLAYBILL_POLICY": policy.name}, code=2
    )
    assert 'add "openai/scripted"' in done.stderr and not list(cli.root.glob("playbill-demo-*"))
    policy.write_text('deny = ["shell"]')
    done = cli(
        "demo", "--backlog", env={"TMPDIR": str(cli.root), "PLAYBILL_POLICY": policy.name}, code=1
    )
    assert "policy.toml holds here too" in done.stdout and "Checked" not in done.stdout
    assert "The demo has stopped" in done.stderr and demo_of(cli).workers() == []


def test_without_the_option_it_leaves_one_run_in_the_persons_store(cli):
    assert "no other option" in cli("demo", "--backlog", "--yes", code=2).stderr
    cli("demo", env={"TMPDIR": str(cli.root)})
    assert (cli.show()["program"], cli.events()[-1]["data"]["outcome"]) == ("fix-tests", "success")


def test_a_command_that_fails_unseen_stops_the_demo_with_its_output(tmp_path):
    (shell := Shell(tmp_path)).repository.mkdir()
    with pytest.raises(PlaybillError, match="exited with 3. Broken"):
        shell.ask("sh -c 'echo Broken; exit 3'")
