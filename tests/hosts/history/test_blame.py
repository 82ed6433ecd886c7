import json
import time

import pytest

from playbill import ProgramInput, run_program_sync
from playbill_events.indexes.forgetting import forget_runs
from playbill_events.store.opening import open_store
from tests.support.authors import Shop, Story, text_of
from tests.support.cli import tool
from tests.support.folders import git, repository, write
from tests.support.landing import LINES, shell
from tests.support.stand_in_cli import stand_in

pytestmark = pytest.mark.slow

NEW = ["def total(prices):", "    return sum(prices)"]


def having(*additions):
    """The first file, with each (line number, lines) put in after that line."""
    lines = LINES.splitlines()
    for after, added in sorted(additions, reverse=True):
        lines[after:after] = added
    return text_of(lines)


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path / "shop")


def test_blame_tells_the_run_the_request_the_words_and_who_allowed_it(either):
    cli = either
    repository(cli.workspace, {"src/cart.py": "one\r\ntwo\r\n"})
    assert cli("blame", "src/cart.py").stdout == "No run has changed src/cart.py.\n"
    edit = tool("edit_file", path="src/cart.py", old="two", new="two\nthree")
    turns = [
        tool("read_file", path="src/cart.py"),
        edit | {"text": "A third is missing."},
        tool("shell", command="printf 'four \\033[2J' >> src/cart.py"),
        "Done.",
    ]
    model, allowed = cli.script(turns), ("--allow", "edit_file(src/**)", "--yes")
    cli("run", "-m", "Count to four", "--model", model, "--run-id", "r", *allowed)
    _, edited, ran = (each["seq"] for each in cli.events("r", "tool.started"))

    lines = json.loads(cli("blame", "cart.py", "--json", cwd=cli.workspace / "src").stdout)
    places = [(line["line"], line["run"], line["seq"]) for line in lines]
    assert places == [(1, None, None), (2, None, None), (3, "r", edited), (4, "r", ran)]
    told = {"request": "Count to four", "model": model, "said": "A third is missing."}
    assert lines[2].items() >= (told | {"allowed_by": "rule", "rule": "edit_file(src/**)"}).items()
    assert lines[3]["allowed_by"] == "--yes"

    shown = cli("blame", "src/cart.py", "-L", "2,+3").stdout
    assert f"r:{edited}  3  three" in shown
    assert "Allowed by: rule edit_file(src/**)" in shown
    assert "one" not in shown.split()
    assert "\x1b" not in shown
    with cli.store() as store:
        forget_runs(store, [store.latest().uid])
        assert not store.query("SELECT 1 FROM index_writes")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["missing"], "Cannot read missing: No such file"),
        (["."], "is not a file"),
        (["picture"], "is binary"),
        (["a", "-L", "3,2"], '-L cannot be "3,2"'),
        (["a", "-L", "9"], "a has 1 line, so none at 9"),
    ],
)
def test_bad_input_is_explained(cli, arguments, complaint):
    write(cli.workspace, {"a": "a\n", "picture": b"\x89PNG\0"})
    assert complaint in cli("blame", *arguments, code=2).stderr


def test_what_a_vendor_cli_writes_is_its_runs(cli):
    repository(cli.workspace, {"a": "mine\n"})
    body = "input(); say(type='control_response', response={}); input()\n"
    body += "open('a', 'a').write('theirs\\n'); succeed()"
    path = stand_in(cli.root, "claude", body)["PATH"] + ":/usr/bin:/bin"
    cli("run", "-m", "Add", "--model", "cli/claude", "--run-id", "r", "--yes", env={"PATH": path})
    mine, theirs = json.loads(cli("blame", "a", "--json").stdout)
    assert (mine["run"], theirs["run"], theirs["model"]) == (None, "r", "cli/claude")


def test_a_command_that_a_person_types_in_a_chat_is_the_persons(cli):
    repository(cli.workspace, {"a": "mine\n"})
    model = cli.script([shell("echo theirs >> a"), "Done."])
    chat = cli.start("run", "chat", "--no-tui", "--model", model, "--run-id", "r", "--yes")
    for text, ending in (("!echo typed >> a", "tool.finished"), ("Go", "turn.finished")):
        print(text, file=chat.stdin, flush=True)
        cli.wait_for(ending, "r")
    chat.communicate()
    lines = json.loads(cli("blame", "a", "--json").stdout)
    assert [(line["text"], line["run"]) for line in lines][1:] == [("typed", None), ("theirs", "r")]


@pytest.mark.parametrize("commits", [False, True])
def test_a_persons_line_with_the_same_text_is_not_the_runs(shop, commits):
    shop.by_hand({"a": having((2, NEW))})
    shop.writes("r", {"a": having((2, NEW), (9, NEW))})
    shop.by_hand({"a": having((2, NEW), (5, NEW), (9, NEW), (15, NEW)), "b": text_of(NEW)})
    if commits:
        shop.git("commit", "-qam", "All of it")
    assert shop.credits("a") == {14: "r", 15: "r"}
    assert shop.credits("b") == {}


def test_a_line_that_was_committed_removed_and_typed_again_is_the_persons(shop):
    shop.writes("r", {"a": having((2, NEW))})
    shop.git("commit", "-qam", "The run's")
    assert shop.credits("a") == {3: "r", 4: "r"}
    shop.commit({"a": LINES})
    shop.by_hand({"a": having((2, NEW))})
    assert shop.credits("a") == {}
    shop.git("commit", "-qam", "Mine")
    assert shop.credits("a") == {}


def test_a_line_typed_after_an_undo_or_after_a_later_run_saw_it_gone_is_the_persons(shop, cli):
    shop.writes("undone", {"a": having((2, NEW))})
    cli("undo", "undone", cwd=shop.folder)
    shop.by_hand({"a": having((2, NEW))})
    assert shop.credits("a") == {}
    shop.writes("first", {"b": text_of(["b", *NEW])})
    shop.git("checkout", "b")
    shop.writes("second", {"b": "top\nb\n"})
    shop.by_hand({"b": text_of(["top", "b", *NEW])})
    assert shop.credits("b") == {1: "second"}


def test_of_two_equal_lines_of_which_one_went_the_other_is_not_credited(shop):
    shop.by_hand({"b": "b\nlog(x)\n"})
    shop.writes("r", {"b": "b\nlog(x)\nkeep\nlog(x)\n"})
    shop.by_hand({"b": "b\nlog(x)\n"})
    assert shop.credits("b") == {}


def test_a_run_in_a_worktree_is_not_credited_with_what_a_person_types_alike(shop):
    shop.writes("part", {"a": having((2, [*NEW, "more"]))}, worktree=True)
    shop.writes("one", {"b": "b\nimport os\n"}, worktree=True)
    shop.writes("dropped", {"a": having((9, NEW))}, worktree=True)
    assert shop.credits("b", shop.worktree("one")) == {2: "one"}
    shop.discard("dropped", force=True)
    shop.commit({"a": having((2, NEW), (9, NEW)), "b": "b\nimport os\n"})
    assert shop.credits("a") == shop.credits("b") == {}
    alike = shop.blame("b").lines[1]
    assert (alike.act.run, alike.doubt) == ("one", "alike")


def test_what_a_person_saved_before_a_run_wrote_the_same_elsewhere_is_the_persons(shop):
    shop.by_hand({"a": having((2, NEW))})
    shop.writes("r", {"a": having((2, NEW))}, worktree=True)
    assert shop.credits("a") == {}
    shop.git("checkout", "a")
    shop.git("merge", "--squash", "playbill/r")
    assert shop.credits("a") == {3: "r", 4: "r"}


def test_a_run_in_another_repository_is_not_credited(shop, tmp_path):
    other = repository(tmp_path / "other", {"a": LINES})
    shop.writes("r", {"a": having((2, NEW))}, folder=other)
    shop.commit({"a": having((2, NEW))})
    assert not shop.blame("a").touched


def test_a_run_whose_lines_stayed_on_another_branch_is_not_credited_with_one_of_them(shop):
    shop.git("checkout", "-qb", "idea")
    shop.writes("r", {"a": having((2, [*NEW, "more", "and more"]))})
    shop.git("commit", "-qam", "An idea")
    shop.git("checkout", "-q", "main")
    shop.commit({"a": having((2, NEW[:1]))})
    assert shop.credits("a") == {}


@pytest.mark.parametrize("how", ["land", "merge", "squash", "pick", "land and squash"])
def test_lines_from_a_worktree_are_followed_however_they_came(shop, how):
    shop.writes("r", {"a": having((10, NEW))}, worktree=True)
    shop.commit({"a": having((1, ["by hand"]))})
    if "land" in how:
        shop.land("r")
    if how == "merge":
        shop.git("merge", "-q", "playbill/r")
    elif how == "pick":
        shop.git("cherry-pick", "playbill/r")
    elif "squash" in how:
        shop.git(
            *(
                ["reset", "--soft", "HEAD~2"]
                if "land" in how
                else ["merge", "--squash", "playbill/r"]
            )
        )
        shop.git("commit", "-qm", "No trailer")
    if "land" not in how:
        time.sleep(1)
        shop.discard("r", force=True)
    shop.git("reflog", "expire", "--expire=now", "--all")
    shop.git("gc", "-q", "--prune=now")
    assert shop.credits("a") == {12: "r", 13: "r"}


def test_a_line_that_the_agent_committed_itself_is_followed_through_a_rebase(shop):
    shop.act("r", shell("echo x >> a && git commit -qam Mine"), worktree=True)
    shop.commit({"a": having((1, ["by hand"]))})
    shop.git("cherry-pick", "playbill/r")
    assert shop.credits("a") == {22: "r"}


@pytest.mark.parametrize("commits", [False, True])
def test_lines_that_a_person_moves_or_renames_stay_the_runs(shop, commits):
    def then(files):
        shop.by_hand(files)
        if commits:
            shop.git("add", "--all")
            shop.git("commit", "-qm", "Next")

    shop.writes("r", {"a": having((2, NEW)), "new": "x\ny\n"})
    then({"new": None, "newer": "x\ny\n"})
    assert shop.credits("newer") == {1: "r", 2: "r"}
    then({"a": having((18, NEW))})
    assert shop.credits("a") == {19: "r", 20: "r"}
    then({"a": LINES, "b": text_of(["b", *NEW])})
    assert shop.credits("b") == {2: "r", 3: "r"}
    then({"b": None, "deep/c": text_of(["mine", "b", *NEW])})
    assert shop.credits("deep/c") == {3: "r", 4: "r"}


@pytest.mark.parametrize(
    ("commands", "path"),
    [
        (["mv a c"], "c"),
        (["sort -r a -o a"], "a"),
        (["head -3 a >> b", "sed -i 1,3d a"], "b"),
        (["head -3 a >> a", "sed -i 1,3d a"], "a"),
        (["git stash -q", "git stash pop -q"], "b"),
        (["git checkout -q theirs"], "a"),
        (["git cherry-pick theirs"], "a"),
        (["git checkout theirs -- a"], "a"),
        (["sed -i 's/$/\\r/' a"], "a"),
    ],
)
def test_a_persons_lines_that_a_run_only_moves_or_fetches_are_not_the_runs(shop, commands, path):
    shop.git("checkout", "-qb", "theirs")
    shop.commit({"a": having((2, NEW))})
    shop.git("checkout", "-q", "main")
    shop.by_hand({"b": "b\nnot yet committed\n"})
    shop.act("r", *map(shell, commands))
    assert shop.blame(path).touched
    assert shop.credits(path) == {}


def test_a_change_beside_a_background_job_is_only_a_maybe(shop):
    job = tool("shell", command="echo x >> b", background=True)
    shop.act("r", job, "Waiting.")
    line = shop.blame("b").lines[1]
    assert (line.credited, line.act.run, line.doubt) == (None, "r", "job")


def test_a_fork_has_its_parents_lines_and_its_own(shop, tmp_path):
    shop.act("parent", shell("echo first >> b"))
    with open_store(shop.home.store) as store:
        head = store.latest().head
    shop.model("parent", [shell("true"), "Done.", shell("echo second >> b"), "Done."])
    fork = ProgramInput(
        tmp_path / "fork", resume="parent", fork_at=head, run_id="fork", message="On"
    )
    run_program_sync(None, fork)
    assert shop.credits("b", tmp_path / "fork") == {2: "parent", 3: "fork"}
    assert shop.credits("b") == {2: "parent"}


def test_a_folder_with_no_git_a_subfolder_and_a_repository_that_moved(shop, tmp_path):
    plain = write(tmp_path / "plain", {"notes/a b.txt": "mine\n"})
    shop.act("loose", shell("echo x >> 'notes/a b.txt'"), folder=plain)
    assert shop.credits("notes/a b.txt", plain) == {2: "loose"}
    shop.commit({"pkg/é[1].py": "mine\n"})
    shop.act("inner", shell("echo x >> é*"), folder=shop.folder / "pkg")
    shop.git("commit", "-qam", "Next")
    moved = shop.folder.rename(tmp_path / "moved")
    assert shop.credits("pkg/é[1].py", moved) == {2: "inner"}


def test_a_run_that_was_deleted_with_no_thought_for_the_index_is_not_named(shop):
    shop.act("r", shell("echo x >> b"))
    assert shop.credits("b") == {2: "r"}
    with open_store(shop.home.store) as store:
        store.delete(store.latest().uid)
    assert shop.credits("b") == {}


def test_the_try_that_was_kept_has_the_lines_in_a_repository_with_no_commit(shop, tmp_path):
    new = write(tmp_path / "new", {"a": "mine\n"})
    git(new, "init", "--quiet")
    shop.act("r", shell("echo x >> a") | {"text": "Adding."}, folder=new, best_of=2)
    mine, theirs = shop.blame("a", new).lines
    assert mine.act is None
    assert (theirs.act.run, theirs.act.said, theirs.act.allowed_by) == ("r", "Adding.", "--yes")


def test_a_file_that_the_log_lacks_is_said_to_be_so(shop):
    key = "-----BEGIN PRIVATE KEY-----\n" + "A" * 40 + "\n"
    write(shop.folder.parent, {"key": key})
    shop.act("r", shell("cat ../key >> b"))
    blamed = shop.blame("b")
    assert not any(line.act for line in blamed.lines)
    assert "The log lacks what r wrote" in blamed.notes[0]


@pytest.mark.parametrize("seed", range(3))
def test_in_a_seeded_history_each_line_goes_to_its_author(tmp_path, seed):
    story = Story(tmp_path / "shop", seed)
    for _ in range(3):
        for _ in range(5):
            story.step()
        assert not list(story.mistakes()), story.told
