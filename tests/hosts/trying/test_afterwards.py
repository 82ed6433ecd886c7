"""The history of runs that were landed, mended or tried again."""

import json
from pathlib import Path

import pytest

from tests.support.cli import until
from tests.support.folders import write
from tests.support.landing import Project, shell


@pytest.fixture
def project(cli):
    return Project(cli.workspace)


def authors(cli, path):
    return [(line["text"], line["run"]) for line in json.loads(cli("blame", path, "--json").stdout)]


def test_a_run_that_was_handed_back_keeps_its_lines_its_calls_and_its_task(cli, project):
    mend = shell("sed -i '/^[<=>]\\{7\\}/d' b; echo mended >> b")
    project.run("r", "echo first >> b; echo new > c", mend, "Kept both.", until="test -e c")
    project.commit({"b": "b\nby hand\n"})
    assert project.land("r", fix=True)[0].outcome == "landed"
    assert authors(cli, "b") == [("b", None), ("by hand", None), ("first", "r"), ("mended", "r")]
    assert authors(cli, "c") == [("new", "r")]

    found = json.loads(cli("bisect", "r", "--json", "--", "test -e c").stdout)
    assert found["seq"] == cli.events("r", "tool.started")[0]["seq"]
    assert "fixed the command: `land --fix`" in cli("bisect", "r", "--", "grep hand b").stdout

    assert " 1/1 " in cli("eval", "r", "--batch", "e").stdout
    assert not cli.events("e-1", "input.received")


def test_a_try_counts_under_its_repository_writes_no_line_and_is_erased_from_the_page(cli, project):
    secret, lines = "zanzibar<quokka", "one line of a try\nand another line\n"
    write(cli.root, {"leak": secret, "lines": lines})
    project.run("r", "touch c", until=f"test -e c || ! cat {cli.root}/leak")
    model = cli.script([shell(f"cp {cli.root}/lines d"), "No.", "No.", "No."])
    page = Path(json.loads(cli("eval", "r", "--model", model, "--json").stdout)["page"])
    [total] = json.loads(cli("runs", "--by", "repository", "--json").stdout)
    assert total["runs"] == 2
    project.commit({"d": lines})
    assert [run for _, run in authors(cli, "d")] == [None, None]

    assert "quokka" in page.read_text()
    assert f"the report {page}." in cli("erase", "--all", input=secret).stdout
    assert "quokka" not in page.read_text()


@pytest.mark.parametrize("command", ["discard", "prune"])
def test_removing_a_run_that_was_stopped_among_its_tries_removes_their_copies(
    cli, project, command
):
    model = cli.script([shell(f"touch {cli.root}/began; sleep 60"), "Done."])
    run = cli.start("run", "-m", "Go.", "--best-of", 2, "--worktree", "--yes", "--model", model)
    until((cli.root / "began").exists)
    run.terminate()
    run.communicate()
    assert list(cli.home.glob("copies/*/*/base"))
    assert "working copies" not in cli(command, cli.show()["id"]).stdout
    assert not [*cli.home.glob("copies/*"), *cli.home.glob("trash/*")]


def test_pruning_names_the_copy_of_a_parallel_item_and_leaves_its_work(cli, project):
    step = '{ for_each = ["a"], worktree = true, run = "echo work > made; false" }'
    cli("run", write(cli.root, {"p.toml": f"step = [{step}]"}) / "p.toml", "--run-id", "r", code=1)
    [made] = cli.home.glob("copies/*/*/work/made")
    assert f"working copies in {made.parents[2]} stay" in cli("prune", "r").stdout
    assert made.read_text() == "work\n"
