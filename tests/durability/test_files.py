import json
import subprocess
import sys

from tests.support.cli import PLAYBILL, tool
from tests.support.folders import add_submodule, git, repository, snapshot, write

TURNS = [
    tool("edit_file", path="a", old="zero", new="one"),
    "First.",
    tool("shell", command=r"echo two >> a; printf '\0\1' > b; chmod +x b; rm c"),
    "Second.",
]


def test_a_runs_files_are_diffed_forked_compared_and_undone(cli):
    start = snapshot(repository(cli.workspace, {"a": "zero\n", "c": "doomed\n"}))
    cli("run", "-m", "Go.", "--yes", "--run-id", "r", "--model", cli.script(TURNS))
    after_one_turn = snapshot(cli.workspace)
    cli("resume", "r", "-m", "More.")
    end, log = snapshot(cli.workspace), cli.events("r")
    git(write(cli.root / "copy", start), "apply", stdin=cli("diff", "r").stdout.encode())
    assert snapshot(cli.root / "copy") == end

    in_flight = cli.events("r", "files.changed")[1]["seq"]
    other = cli.script([*TURNS[:3], "Another ending."])
    options = ["--run-id", "f", "--model", other, "--deny", "shell"]
    forked = cli("fork", "r", "--at", in_flight, "-C", cli.root / "fork", *options)
    assert "were being changed" in forked.stdout + forked.stderr
    assert git(cli.root / "fork", "rev-parse", "HEAD") == git(cli.workspace, "rev-parse", "HEAD")
    assert snapshot(cli.root / "fork") == after_one_turn
    assert (snapshot(cli.workspace), cli.events("r")) == (end, log)

    compared = cli("diff", "r", "f").stdout
    assert "share events 1 to" in compared and "shell ended denied" in compared
    assert "Another ending." in compared and "-two\n" in compared

    cli.write("a", "a person's\n")
    assert "not the run's, in a" in cli("undo", "r", code=1).stderr
    write(cli.workspace, end)
    cli("undo", "r", "--turn")
    assert snapshot(cli.workspace) == after_one_turn
    cli("undo", "last")
    assert snapshot(cli.workspace) == start
    cli("verify", "r")


def test_undo_in_a_live_conversation_goes_back_a_turn_and_tells_the_model(cli):
    start = snapshot(write(cli.workspace, {"a": "zero\n"}))
    process = cli.start("stdio", "--yes", "--model", cli.script([*TURNS[:2], "I see."]))
    for text, event, count in (
        ("Go.", "turn.finished", 1),
        ("/undo", "files.changed", 2),
        ("And now?", "turn.finished", 2),
    ):
        print(json.dumps({"text": text}), file=process.stdin, flush=True)
        cli.wait_for(event, count=count)
    process.communicate()
    assert snapshot(cli.workspace) == start
    assert "undid changes" in cli.events(type="agent.told")[0]["data"]["text"]


def test_a_typo_in_a_late_step_is_mended_without_paying_for_the_earlier_ones(cli):
    text = (
        '[[step]]\nid = "write"\nagent = "Write."\n'
        '[[step]]\nid = "mark"\nrun = "echo once >> ../marks"\n'
        '[[step]]\nid = "copy"\nrun = "touch debris; cpp2 a b"\n'
    )
    write(cli.root, {"typo.toml": text, "mended.toml": text.replace("touch debris; cpp2", "cp")})
    model = cli.script([tool("write_file", path="a", content="text"), "Done."])
    cli.write("there before", "1")
    cli("run", "../typo.toml", "--yes", "--model", model, code=1)
    cli(
        "fork",
        "last",
        "--at",
        "copy",
        "--program",
        "../mended.toml",
        "-C",
        "../new",
        "--run-id",
        "f",
    )
    assert sorted(snapshot(cli.root / "new")) == ["a", "b", "there before"]
    assert (cli.root / "marks").read_text() == "once\n" and cli.show("f")["calls"] == 0


def test_a_worktree_run_leaves_a_branch_that_a_follow_up_extends(cli):
    start = snapshot(repository(cli.workspace, {"a": "zero\n", "c": "doomed\n"}))
    arguments = ["-m", "Go.", "--yes", "--run-id", "r", "--model", cli.script(TURNS)]
    done = cli("run", "--worktree", *arguments)
    assert "playbill/r" in done.stdout + done.stderr
    cli("resume", "r", "-m", "More.")
    assert git(cli.workspace, "show", "playbill/r:a") == "one\ntwo\n"
    cli("undo", "r", "--turn")
    assert git(cli.workspace, "show", "playbill/r:a") == "one\n"
    assert snapshot(cli.workspace) == start and git(cli.workspace, "status", "--short") == ""


def test_items_that_conflict_are_reported_and_a_resume_retries_on_the_merged_files(cli):
    repository(cli.workspace, {"list": "start\n"})
    both_begun = (
        "touch $TALLY/{{ item }}; until [ -e $TALLY/a -a -e $TALLY/b ]; do sleep 0.02; done"
    )
    program = (
        '[[step]]\nid = "add"\nfor_each = ["a", "b"]\nparallel = 2\nworktree = true\n'
        f'env = {{ TALLY = "{cli.root}" }}\nrun = "{both_begun}; echo {{{{ item }}}} >> list"\n'
    )
    cli("run", write(cli.root, {"p.toml": program}) / "p.toml", code=1)
    assert "changes.patch" in cli.show()["failure"]["message"]
    assert len((cli.workspace / "list").read_text().split()) == 2
    cli("resume", "last")
    assert sorted((cli.workspace / "list").read_text().split()) == ["a", "b", "start"]


def test_after_a_crash_a_persons_work_is_undone_only_with_force(cli):
    start = snapshot(repository(cli.workspace, {"a": "zero\n", "b": "zero\n"}))
    slow = tool("shell", command="echo begun; sleep 600")
    model = cli.script([tool("edit_file", path="a", old="zero", new="one"), slow, "Done."])
    process = cli.start("run", "-m", "Go.", "--yes", "--run-id", "r", "--model", model)
    cli.wait_for("tool.printed")
    process.kill()
    process.wait()
    write(cli.workspace, {"b": "a day's work\n", "c": "more\n"})
    doubt = "The changes to b, c were found after a crash"
    for output in (cli("resume", "r").stdout, cli("show", "r").stdout, cli("diff", "r").stderr):
        assert doubt in output
    for format in ("md", "html"):
        assert doubt in cli("export", "r", "--format", format).stdout
    assert doubt in cli("undo", "r", "--turn", code=1).stdout
    theirs = snapshot(cli.workspace)
    assert [theirs[name][1] for name in "abc"] == [b"zero\n", b"a day's work\n", b"more\n"]
    said = cli("undo", "r", "--turn", "--force").stdout
    way_back = said.split("To undo this undo: `playbill ")[1].split("`")[0].split()
    assert snapshot(cli.workspace) == start
    cli(*way_back)
    assert snapshot(cli.workspace) == theirs


def test_a_second_run_in_a_folder_is_warned_and_its_work_is_not_undone_by_the_first(cli):
    repository(cli.workspace, {"sub/a": "zero\n"})
    waits = tool("shell", command="echo begun; until [ -e sub/done ]; do sleep 0.02; done")
    first = cli.start(
        "run", "-m", "Go.", "--yes", "--run-id", "one", "--model", cli.script([waits, "."])
    )
    cli.wait_for("tool.printed")
    model = cli.script([tool("write_file", path="done", content="1"), "Done."])
    second = cli("run", "-m", "Go.", "--yes", "--run-id", "two", "--model", model, "-C", "sub")
    assert "Run one is also working in this folder" in second.stdout + second.stderr
    assert first.wait() == 0
    assert "while another run worked" in cli("undo", "one", code=1).stdout
    cli("undo", "two")
    assert not (cli.workspace / "sub/done").exists()
    later = cli("run", "-m", "Go.", "--model", cli.script(["Done."]))
    assert "also working" not in later.stdout + later.stderr
    assert not any((cli.home / "busy").iterdir())


def test_file_tools_are_recorded_in_submodules_and_ignored_files(cli):
    add_submodule(repository(cli.workspace, {".gitignore": "local.ini"}), "lib", {"a": "zero\n"})
    start = snapshot(write(cli.workspace, {"local.ini": "mine\n"}))
    turns = [
        tool("edit_file", path="lib/a", old="zero", new="one"),
        tool("write_file", path="local.ini", content="theirs\n"),
        "Done.",
    ]
    assert (
        "lib/a, local.ini" in cli("run", "-m", "Go.", "--yes", "--model", cli.script(turns)).stdout
    )
    cli("undo", "last")
    assert snapshot(cli.workspace) == start


def test_a_worktree_has_its_submodules_and_never_commits_a_withheld_file(cli):
    add_submodule(repository(cli.workspace, {"a": "zero\n"}), "lib", {"b": "zero\n"})
    command = "cp lib/b copy; echo one > lib/b; echo API_TOKEN=hunter2-hunter2 > .env"
    model = cli.script([tool("shell", command=command), "Done."])
    done = cli("run", "--worktree", "-m", "Go.", "--yes", "--run-id", "r", "--model", model)
    assert "only in the worktree" in (said := done.stdout + done.stderr) and ".env, lib/" in said
    assert git(cli.workspace, "diff", "--name-only", "main", "playbill/r") == "copy\n"
    assert "hunter2" not in git(cli.workspace, "cat-file", "--batch-all-objects", "--batch")


def test_an_item_beside_a_large_file_needs_no_memory_for_it(cli):
    repository(cli.workspace, {"a": "zero\n"})
    with (cli.workspace / "large").open("wb") as large:
        large.truncate(300 * 2**20)
    program = '[[step]]\nid = "s"\nfor_each = ["x"]\nworktree = true\nrun = "echo one > a"\n'
    # A child's peak starts at its parent's, so a small process stands between it and this one.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [*PLAYBILL, "run", write(cli.root, {"p.toml": program}) / "p.toml"]
    said = subprocess.check_output(
        [sys.executable, "-c", measure, *command], cwd=cli.workspace, env=cli.env
    )
    assert (cli.workspace / "a").read_text() == "one\n"
    assert int(said.split()[-1]) < 250 * 1024
