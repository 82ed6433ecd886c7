import shutil
from types import SimpleNamespace

import pytest

from playbill_actors.config.home import Home
from playbill_actors.host.work import catch_up
from playbill_actors.runtime.context import RunContext
from playbill_actors.workspace import branches, worktrees
from playbill_actors.workspace.isolation import drop_copy, merge_copy, open_copy
from playbill_events.base import HOST
from playbill_events.errors import UsageError
from playbill_events.files import MergeStarted
from playbill_events.program import StepFinished
from playbill_events.run import InputReceived, RunNoted
from tests.support.folders import git, repository, snapshot, write

LINES = "".join(f"line {number}\n" for number in range(10))


@pytest.fixture
def home(tmp_path):
    return Home.locate({"PLAYBILL_HOME": str(tmp_path / "data")})


def open_worktree(*arguments):
    return worktrees.open_worktree(*arguments)[0]


@pytest.fixture
def leave_branch(record):
    def leave(folder, home):
        run = record(folder)
        return branches.leave_branch(folder, home, run.secrets, run.journal, run.files.ledger)[0]

    return leave


def staged(run):
    return RunContext(run.journal, run.secrets, run.files, run.home, {}, None, None, None)


async def test_a_worktree_leaves_a_branch_and_the_working_copy_alone(repo, home, leave_branch):
    before = snapshot(write(repo, {"a.txt": "uncommitted"}))
    folder = open_worktree(repo / "src", "r1", home)
    write(folder, {"b.py": "changed\n", "new": "1", "x.log": "", "__pycache__/b.pyc": ""})
    for _ in range(2):
        assert "playbill/r1" in leave_branch(folder, home)
    assert git(repo, "diff", "--name-only", "main", "playbill/r1").split() == [
        "src/b.py",
        "src/new",
    ]
    assert git(repo, "rev-list", "--count", "playbill/r1").strip() == "2"
    assert snapshot(repo) == before and git(repo, "status", "--short") == " M a.txt\n"
    assert leave_branch(repo, home) is None


async def test_a_worktree_runs_no_hook_or_filter_of_the_repository(tmp_path, home, leave_branch):
    repo = repository(tmp_path / "w", {".gitattributes": "* filter=trap\n", "f": "1"})
    trap = f"touch {tmp_path}/sprung; cat"
    for hook in ("post-checkout", "pre-commit", "post-commit", "reference-transaction"):
        write(repo, {f".git/hooks/{hook}": ("executable", f"#!/bin/sh\n{trap}\n")})
    for key in ("filter.trap.clean", "filter.trap.smudge", "core.fsmonitor", "gpg.program"):
        git(repo, "config", key, trap)
    git(repo, "config", "commit.gpgSign", "true")
    git(repo, "config", "filter.trap.required", "true")
    leave_branch(write(open_worktree(repo, "r1", home), {"f": "2"}), home)
    assert not (tmp_path / "sprung").exists()
    assert git(repo, "cat-file", "blob", "playbill/r1:f") == "2"


async def test_a_run_that_switched_branch_gets_no_commit_there(repo, home, leave_branch):
    git(repo, "branch", "mine")
    folder = open_worktree(repo, "r1", home)
    git(write(folder, {"new": "1"}), "switch", "-q", "mine")
    assert "nothing was committed" in leave_branch(folder, home)
    assert git(repo, "rev-parse", "mine") == git(repo, "rev-parse", "main")


def test_a_worktree_that_cannot_be_had_is_refused_with_the_reason(repo, home, tmp_path):
    git(repo, "branch", "playbill/taken")
    plain = write(tmp_path / "plain", {})
    for folder, run_id, reason in (
        (plain, "r1", "needs a git repository"),
        (repo, "a..b", "no branch named"),
        (repo, "taken", "exists"),
    ):
        with pytest.raises(UsageError, match=reason):
            open_worktree(folder, run_id, home)


async def test_items_work_apart_and_their_changes_are_merged_and_logged(folder, record):
    run = record(write(folder, {"shared": LINES}))
    context = staged(run)
    one, two = await open_copy(context, "step[0]"), await open_copy(context, "step[1]")
    assert snapshot(one) == snapshot(folder)
    write(one, {"shared": LINES.replace("line 1", "one"), "a.txt": None, "x.log": "ignored"})
    write(two, {"shared": LINES.replace("line 8", "two"), "new/file": ("executable", "2")})
    for item in ("step[0]", "step[1]"):
        assert not (await merge_copy(context, item)).conflicts
        await drop_copy(context, item)
    await run.journal.flush()
    assert (folder / "shared").read_text() == LINES.replace("line 1", "one").replace(
        "line 8", "two"
    )
    assert run.changed() == [["a.txt", "shared"], ["new/file", "shared"]]
    assert not any((run.home.data / "copies").iterdir())


async def test_a_conflict_merges_nothing_and_loses_nothing(repo, record, tmp_path):
    run, before, objects = record(repo), snapshot(repo), snapshot(repo / ".git")
    context = staged(run)
    write(await open_copy(context, "step[0]"), {"a.txt": "first\n"})
    second = snapshot(
        write(await open_copy(context, "step[1]"), {"a.txt": "second\n", "more": "2"})
    )
    await merge_copy(context, "step[0]")
    merged = await merge_copy(context, "step[1]")
    assert merged.conflicts == ("a.txt",) and not (repo / "more").exists()
    [patch] = run.home.data.glob("copies/*/*/changes.patch")
    assert str(patch) in merged.message and snapshot(patch.with_name("workspace")) == second
    git(write(tmp_path / "again", before), "apply", patch)
    assert snapshot(tmp_path / "again") == second
    assert snapshot(repo / ".git") == objects

    run.journal.append("step[1]", StepFinished("failed"))
    assert snapshot(await open_copy(context, "step[1]")) == snapshot(repo)


async def test_a_resume_finds_the_same_copy_and_merges_it_once(repo, record):
    run = record(repo)
    copy = write(await open_copy(staged(run), "step[0]"), {"a.txt": "item\n"})
    run = await run.resumed()
    assert await open_copy(staged(run), "step[0]") == copy
    merged = await merge_copy(staged(run), "step[0]")
    run = await run.resumed()
    write(repo, {"a.txt": "a later change\n"})
    assert await merge_copy(staged(run), "step[0]") == merged
    assert (repo / "a.txt").read_text() == "a later change\n"


@pytest.mark.parametrize("work", [{}, {"a.txt": "item\n"}])
async def test_an_earlier_copy_is_kept_only_if_it_holds_work(repo, record, work):
    run = record(repo)
    write(await open_copy(staged(run), "step[0]"), work)
    run.journal.append("step[0]", StepFinished("failed"))
    assert snapshot(await open_copy(staged(run), "step[0]")) == snapshot(repo)
    kept = run.home.data.glob("copies/*/*-earlier-*/workspace/a.txt")
    assert [each.read_text() for each in kept] == [*work.values()]


async def test_a_copy_that_is_gone_is_reported(repo, record):
    run = record(repo)
    await open_copy(staged(run), "step[0]")
    shutil.rmtree(run.home.data / "copies")
    run = await run.resumed()
    await open_copy(staged(run), "step[0]")
    await run.journal.flush()
    assert any(isinstance(r.event, RunNoted) and "is gone" in r.event.text for r in run.records())


@pytest.mark.parametrize("cut_short", ["merge", "command", "nothing"])
async def test_a_resume_does_not_say_that_the_runs_own_writes_came_while_it_was_stopped(
    repo, record, cut_short
):
    run = record(repo)
    await run.effect({})
    if cut_short == "merge":
        run.journal.append(HOST, MergeStarted("step[0]", ("a.txt", "unwritten")))
    elif cut_short == "command":
        await run.begin()
    write(repo, {"a.txt": "the run's\n", "mine": "a person's\n"})
    run = await run.resumed()
    folds = SimpleNamespace(files=run.files.ledger, loaded=None)
    await catch_up(staged(run), SimpleNamespace(crashed=False, files_as_logged=False, folds=folds))
    await run.journal.flush()
    own = "These files were changed by the work that was cut short, or after it:"
    others = "These files changed while the run was stopped:"
    wanted = {
        "merge": f"{own} a.txt. {others} mine.",
        "command": f"{own} a.txt, mine.",
        "nothing": f"{others} a.txt, mine.",
    }
    said = [r.event.text for r in run.records() if isinstance(r.event, RunNoted | InputReceived)]
    assert said == [wanted[cut_short]] * 2
