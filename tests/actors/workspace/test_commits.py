import random

import pytest

from playbill_actors.workspace.commits import put_commits
from playbill_actors.workspace.restore import restore
from playbill_actors.workspace.survey import MAX_FILE
from playbill_events.base import HOST
from playbill_events.commits import CommitsRecorded
from playbill_events.errors import UsageError
from playbill_events.run import RunResumed
from playbill_events.settings import Settings
from tests.support.folders import git, repository, snapshot, write

LINES = "".join(f"line {number}\n" for number in range(10))
SECRET = "hunter2-hunter2-hunter2"


def commit(folder, files, message="Work"):
    git(write(folder, files), "add", "--all")
    git(folder, "commit", "--quiet", "--allow-empty", "--message", message)


def clone(folder, name="clone", *options):
    git(folder.parent, "clone", "--quiet", *options, f"file://{folder}", name)
    return folder.with_name(name)


def state(folder):
    head = git(folder, "rev-parse", "HEAD", "--symbolic-full-name", "HEAD")
    return head, git(folder, "status", "--porcelain"), snapshot(folder)


def recorded(run):
    return [r.event for r in run.records() if isinstance(r.event, CommitsRecorded)]


@pytest.mark.parametrize("seed", range(3))
async def test_a_clone_from_before_the_run_gets_its_head_whatever_git_commands_it_ran(
    repo, record, seed
):
    other, run, dice = clone(repo), record(repo), random.Random(seed)

    def files():
        name = dice.choice(["a.txt", "src/b.py", "new/c", "caf\udce9"])
        return {name: dice.choice([None, ("executable", "x"), ("link", "a"), str(dice.random())])}

    await run.effect(lambda: commit(repo, files()))
    moves = [
        lambda: commit(repo, files()),
        lambda: write(repo, files()),
        lambda: git(repo, "commit", "-q", "--amend", "--allow-empty", "-m", str(dice.random())),
        lambda: git(repo, "switch", "-qc", f"topic/{dice.random()}"),
        lambda: git(repo, "switch", "-q", "--detach"),
    ]
    for move in dice.sample(moves, 5):
        await run.effect(move)
    run.restore(other)
    assert state(other) == state(repo)
    git(other, "fsck", "--strict")


async def test_a_fork_has_the_commits_of_its_point_and_no_later_one(repo, record, tmp_path):
    run = record(repo)
    first = await run.effect(lambda: commit(repo, {"a.txt": "1"}))
    then = state(repo)
    await run.effect(lambda: commit(repo, {"a.txt": "2"}))
    run.restore(tmp_path / "fork", first, fork=True)
    assert state(tmp_path / "fork") == then


async def test_commits_go_into_a_repository_without_moving_a_ref(repo, record):
    other, run = clone(repo), record(repo)
    await run.effect({"a.txt": "1"})
    assert put_commits(run.store, run.journal.info, other) is None
    await run.effect(lambda: commit(repo, {"b": "2"}))
    before, tip = state(other), put_commits(run.store, run.journal.info, other)
    assert git(other, "show", f"{tip}:b") == "2" and state(other) == before
    with pytest.raises(UsageError, match="Fetch those first"):
        put_commits(run.store, run.journal.info, repository(repo.with_name("alien"), {"x": "1"}))


async def test_a_commit_that_a_crash_hid_is_logged_by_the_resume(repo, record):
    other, run = clone(repo), record(repo)
    await run.begin()
    commit(repo, {"a.txt": "1"})
    run = await run.resumed()
    await run.files.catch_up("step")
    await run.journal.flush()
    run.restore(other)
    assert state(other) == state(repo)


async def test_a_branch_that_was_there_before_stays_out_of_the_log(repo, record):
    git(repo, "switch", "-qc", "private")
    commit(repo, {"diary": "Dear diary"})
    commit(repo, {"diary": None})
    git(repo, "switch", "-q", "main")
    run = record(repo)
    await run.effect(lambda: git(repo, "switch", "-q", "private"))
    assert [(each.branch, each.objects) for each in recorded(run)] == [("private", ())]


@pytest.mark.parametrize(
    ("files", "message", "why"),
    [
        ({"key": SECRET}, "Work", "key in them may hold a secret"),
        ({".env": "TOKEN=a-value-that-nobody-saw"}, "Work", ".env in them may hold a secret"),
        ({"key": "none"}, f"Use {SECRET}", "a message"),
        ({"big": b"\0" * (MAX_FILE + 1)}, "Work", "over the limits"),
    ],
    ids=["secret", "env file", "message", "size"],
)
async def test_a_commit_that_the_log_may_not_hold_stays_behind(repo, record, files, message, why):
    other, run = clone(repo), record(repo)
    run.secrets.learn({"API_TOKEN": SECRET})
    await run.effect(lambda: commit(repo, {"a.txt": "1"}))
    safe = git(repo, "rev-parse", "HEAD")

    def commit_and_cover_up():
        commit(repo, files, message)
        commit(repo, dict.fromkeys(files) | {"a.txt": "2"})

    await run.effect(commit_and_cover_up)
    assert recorded(run)[-1].objects == ()
    assert why in " ".join(run.restore(other))
    assert git(other, "rev-parse", "HEAD") == safe and snapshot(other) == snapshot(repo)
    with pytest.raises(UsageError, match=why):
        put_commits(run.store, run.journal.info, other)


async def test_what_a_commit_has_beyond_the_workspace_is_checked_out_too(repo, record):
    other, run = clone(repo), record(repo / "src")
    await run.effect(lambda: commit(repo, {"src/b.py": "1", "a.txt": None, "docs/new": "2"}))
    run.restore(other / "src")
    assert state(other) == state(repo)


async def test_a_restore_moves_no_branch_that_holds_other_work(repo, record):
    other, run = clone(repo), record(repo)
    git(other, "switch", "-qc", "topic")
    commit(other, {"mine": "1"})
    git(other, "switch", "-q", "main")
    refs = git(other, "show-ref")
    await run.effect(lambda: (git(repo, "switch", "-qc", "topic"), commit(repo, {"a.txt": "1"})))
    assert "A branch topic is here already" in " ".join(run.restore(other))
    assert git(other, "show-ref") == refs and snapshot(other) == snapshot(repo)


def merge(run, target):
    return restore(run.store, run.journal.info, run.journal.info.head, target, run.home, "merge")


@pytest.mark.parametrize("options", [[], ["--depth=1"]], ids=["whole", "shallow"])
async def test_a_restore_on_a_new_head_merges_three_ways(repo, record, options):
    commit(repo, {"shared": LINES, "both": "0"})
    upstream, run = clone(repo, "upstream"), record(repo)
    mine = {"a.txt": None, "new": ("executable", "1"), "both": "same"}
    await run.effect(mine | {"shared": LINES.replace("line 1", "mine")})
    commit(upstream, {"shared": LINES.replace("line 8", "theirs"), "both": "same", "more": "2"})
    ahead = clone(upstream, "ahead", *options)
    write(upstream, mine | {"shared": LINES.replace("line 1", "mine").replace("line 8", "theirs")})
    for _ in range(2):
        assert merge(run, ahead).merged_onto == git(upstream, "rev-parse", "HEAD").strip()
        assert state(ahead) == state(upstream)


async def test_on_a_new_head_the_commits_are_made_again_and_travel_on(repo, record):
    commit(repo, {"shared": LINES})
    ahead, run = clone(repo, "ahead"), record(repo)
    await run.effect(lambda: commit(repo, {"shared": LINES.replace("line 1", "mine")}, "One"))
    await run.effect(lambda: commit(repo, {"a.txt": None, "new": "1"}, "Two"))
    await run.effect({"new": "2"})
    commit(ahead, {"shared": LINES.replace("line 8", "theirs")}, "Meanwhile")
    third, onto = clone(ahead, "third"), merge(run, ahead).merged_onto
    assert git(ahead, "log", "-3", "--format=%s").split() == ["Two", "One", "Meanwhile"]
    assert git(ahead, "status", "--porcelain") == " M new\n"

    run.journal.append(HOST, RunResumed(Settings(str(ahead)), 1, 2, "0", merged_onto=onto))
    run = await run.resumed(ahead)
    await run.files.catch_up(None)
    await run.journal.flush()
    assert not merge(run, third).merged_onto and state(third) == state(ahead)


async def test_commits_that_the_new_head_has_are_not_made_twice(repo, record):
    run = record(repo)
    await run.effect(lambda: commit(repo, {"a.txt": "mine"}))
    commit(repo, {"more": "1"})
    before, restored = state(repo), merge(run, repo)
    assert state(repo) == before and len(restored.notes) == 1 and restored.merged_onto


@pytest.mark.parametrize(
    ("committed", "loose", "said"),
    [
        ({"a.txt": "theirs"}, {}, "conflict.*a.txt"),
        ({"a.txt": None}, {}, "conflict.*a.txt"),
        ({"new/file": "in the way"}, {}, "conflict.*new"),
        ({}, {"a.txt": "by hand"}, "would overwrite.*a.txt"),
    ],
)
async def test_a_merge_that_would_lose_something_changes_nothing(
    repo, record, committed, loose, said
):
    ahead, run = clone(repo), record(repo)
    await run.effect({"a.txt": "mine", "new": "1", "src/b.py": "2"})
    commit(ahead, committed)
    before = state(write(ahead, loose))
    with pytest.raises(UsageError, match=said):
        merge(run, ahead)
    assert state(ahead) == before
