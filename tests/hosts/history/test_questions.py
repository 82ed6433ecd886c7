"""Rules tried on past calls, totals, and what a fork says of its prompt."""

import json
import shutil
from datetime import UTC, datetime
from pathlib import Path

from playbill_events import run
from playbill_events.messages import Usage
from playbill_events.settings import Settings
from tests.support.authors import Shop
from tests.support.cli import tool
from tests.support.landing import shell
from tests.support.logs import Log


def test_rules_are_tried_on_the_calls_of_several_runs(either):
    cli = either
    cli.write("notes/a.txt", "a")
    first = [shell("touch x"), tool("read_file", path="notes/a.txt"), shell("mkdir d"), "Done."]
    cli("run", "-m", "Go", "--model", cli.script(first), "--run-id", "r1", "--yes")
    second = [shell("rmdir d"), shell("touch y"), "Done."]
    cli("run", "-m", "Go", "--model", cli.script(second), "--run-id", "r2")
    cli("fork", "r1", "--at", cli.show("r1")["events"], "--run-id", "r3")

    rules = (
        "--deny",
        "shell(touch *)",
        "--deny",
        "read_file(notes/**)",
        "--allow",
        "shell(*dir *)",
    )
    told = json.loads(cli("replay", "r1", "r2", "r3", *rules, "--json", code=1).stdout)
    assert told["calls"] == 5
    assert [(d["run"], d["call"], d["was"], d["by"], d["now"]) for d in told["differences"]] == [
        ("r1", "shell(touch x)", "allowed", "--yes", "denied"),
        ("r1", "read_file(notes/a.txt)", "allowed", "", "denied"),
        ("r2", "shell(rmdir d)", "asked", "nobody", "allowed"),
        ("r2", "shell(touch y)", "asked", "nobody", "denied"),
    ]
    seq = cli.events("r1", "permission.decided")[0]["seq"]
    shown = cli("replay", "r1", "--deny", "shell(touch *)", code=1).stdout
    assert shown.splitlines() == [
        f"r1:{seq}  shell(touch x)",
        "  Was allowed by --yes. Would be denied: the deny rule shell(touch *).",
        "1 of 3 calls would have been decided differently.",
    ]
    assert cli("replay", "r1", "--deny", "shell(curl *)").stdout.startswith("None of 3 calls")


def test_the_runs_of_the_released_version_are_judged_replayed_together_and_added_up(cli):
    cli.home.mkdir(parents=True)
    shutil.copy(Path(__file__).parents[2] / "durability" / "format-1.db", cli.home / "store.db")
    [total] = json.loads(cli("runs", "--by", "user", "--json").stdout)
    with cli.store() as store:
        runs = store.runs()
        assert (total["key"], total["runs"]) == (next(store.records(runs[0])).event.user, len(runs))
    names = [info.id for info in runs]
    assert "Would be denied" in cli("replay", *names, "--deny", "*", code=1).stdout
    results = cli("replay", *names[:2], "--json").stdout.splitlines()
    assert [json.loads(line)["run"] for line in results] == names[:2]
    assert "names no tool" in cli("replay", names[0], "--deny", "shel(x)", code=2).stderr


def test_totals_by_week_tag_and_user(either):
    either.replays = False
    with either.store() as store:
        for name, day, tags in (("a", 3, ("ci", "docs")), ("b", 4, ("ci",)), ("c", 10, ())):
            log = Log(store, name, tags=tags, began=datetime(2027, 1, day, 12, tzinfo=UTC))
            info = log.reply("agent", usage=Usage(10, 1, cost=day)).commit()
        fork = Log(store, "fork", fork=(info, info.head), began=datetime(2027, 1, 11, tzinfo=UTC))
        fork.add("host", run.RunResumed(Settings("/fork"), 1, 2, "0", "ada")).commit()

    def totals(by):
        rows = json.loads(either("runs", "--by", by, "--json").stdout)
        return {row["key"]: (row["runs"], row["cost"]) for row in rows}

    assert totals("week") == {"2026-W53": (1, 3), "2027-W01": (2, 14), "2027-W02": (1, 0)}
    assert totals("tag") == {"": (2, 10), "ci": (2, 7), "docs": (1, 3)}
    assert totals("user") == {"ada": (1, 0), "dev": (3, 17)}


def test_a_subfolder_a_worktree_and_a_fork_count_under_their_repository(cli, tmp_path):
    shop = Shop(tmp_path / "shop", {"pkg/a": "a\n"})
    shop.act("inner", folder=shop.folder / "pkg")
    shop.act("apart", shell("touch x"), worktree=True)
    shop.act("loose", folder=cli.workspace)
    cli("fork", "apart", "--at", cli.show("apart")["events"])
    rows = json.loads(cli("runs", "--by", "repository", "--json").stdout)
    assert {row["key"]: row["runs"] for row in rows} == {str(shop.folder): 3, str(cli.workspace): 1}


def test_a_fork_before_a_step_says_that_its_prompt_stands_and_the_advice_works(cli):
    cli("run", "-m", "Use a list", "--model", cli.script(["Done.", "Done."]), "--run-id", "r")

    def fork(*options):
        done = cli("fork", "r", *options)
        return done.stdout + done.stderr, cli.events(type="agent.prompted")[0]["data"]["text"]

    said, prompt = fork("--at", "task", "-m", "Use a set")
    assert "The old prompt still stands" in said
    assert "--set message=TEXT" in said
    assert prompt == "Use a list"
    said, prompt = fork("--at", "task", "--set", "message=Use a set")
    assert ("still stands" in said, prompt) == (False, "Use a set")
    assert "still stands" not in fork("--at", cli.show("r")["events"], "-m", "More")[0]
