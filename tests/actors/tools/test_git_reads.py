import shlex
import subprocess

import pytest

from playbill_actors.permissions.git_reads import as_git_read
from playbill_events.tools import PermissionDecided
from tests.support.model_server import call


def git(folder, line):
    identity = ["-c", "user.name=A", "-c", "user.email=a@example.com"]
    command = ["git", *identity, *shlex.split(line)]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, text=True).stdout


@pytest.fixture
def repo(bench):
    """Two commits, of which only the first has `secrets/key`, and a change to `src/a.py`."""
    bench.write({"src/a.py": "one\n", "secrets/key": "hunter-two\n", "notes": "far away\n"})
    for line in ("init -q -b main", "add -A", "commit -qm First"):
        git(bench.workspace, line)
    bench.write({"src/a.py": "two\n"})
    git(bench.workspace, "commit -qam Second")
    bench.write({"src/a.py": "three\n"})
    return bench


def check(bench, free=(), asked=(), **options):
    commands = [*free, *asked]
    results = bench.calls(*(call("shell", command=each) for each in commands), **options)
    expected = dict.fromkeys(free, "ok") | dict.fromkeys(asked, "denied")
    assert {each: r.status for each, r in zip(commands, results, strict=True)} == expected
    return results


@pytest.mark.parametrize(
    "command",
    [
        *(
            "git diff --output=x",
            "git log --output x",
            "git diff --out=x",
            "git diff --no-index a b",
        ),
        *("git -c core.pager=x log", "git -C .. status", "git --git-dir=x log", "git -p log"),
        *("git diff --ext-diff", "git diff -Ox", "git status -v", "git log --show-signature"),
        *("git log --format=%G?", "git blame --contents x a", "git log --remerge-diff", "git"),
        *("git branch new", "git branch -D old", "git branch -- new", "git push", "./git status"),
        *("git diff $A", "git diff *", "git diff ~/a b", "git diff {--output=x,}", "git log -n"),
        *("git diff -S /e* b", "git diff -- .*/a b", "A=1 git status", "git log -n1 --output=x"),
    ],
)
def test_only_listed_options_count_as_reading(command):
    assert as_git_read(command.split()) is None


def test_git_commands_that_only_read_need_no_permission(repo):
    free = [
        *("git diff", "git status -sb", "git --no-pager log --oneline -n 5 2>&1 | head -3"),
        f"cd {repo.workspace} && git status && git diff --stat HEAD~1..HEAD -- '*.py'",
        *("git show HEAD:src/a.py", "git log -p --graph --format='%h [%an]' --grep Sec src"),
        *("git blame -L 1,1 src/a.py", "git branch --show-current", "git ls-files", "git show"),
    ]
    outside = repo.user / "mine"
    outside.write_text("private")
    asked = [f"git diff {outside} notes", "git diff > out", "git status; touch x", "git log | wc"]
    for mode in ({}, {"plan": True}):
        results = check(repo, free, asked, **mode)
        assert "+three" in results[0].output and len(repo.events(PermissionDecided)) == len(asked)
    allow = ["shell(wc *)", "shell(cd *)"]
    check(repo, ["git log | wc"], ["cd src && git log"], allow=allow)
    check(repo, ["git status"], ["git log"], deny=["shell(git log *)"])
    assert "unknown revision" in repo.one(call("shell", command="git diff nowhere")).output


def test_a_folder_that_is_no_repository_gets_no_free_diff(bench):
    check(bench, asked=["git diff a b"])


def test_a_denied_file_is_not_shown(repo):
    blob, tree = git(repo.workspace, "rev-parse HEAD:secrets/key HEAD:secrets").split()
    git(repo.workspace, f"tag -a -m Key key {blob}")
    git(repo.workspace, "mv secrets/key moved")
    free = ["git status", "git diff", "git show", "git log --stat", "git log -p -- src"]
    free += ["git show --stat HEAD~1", "git show HEAD:notes"]
    asked = ["git log -p", "git show HEAD~1", "git diff --cached", "git log -S hunter"]
    asked += ["git show -s HEAD:secrets/key", "git show HEAD:./src/../secrets/key"]
    asked += [f"git show --stat {blob}", f"git diff {tree} HEAD:src", "git show key"]
    asked += ["git blame HEAD -- secrets/key", "git diff --stat -p HEAD", "git show :0:moved"]
    check(repo, free, asked, deny=["read_file(secrets)"])
    assert not repo.exposes("hunter-two")


def test_an_old_file_for_secrets_and_files_outside_the_workspace_are_not_shown(repo):
    repo.write({"src/.env": "OLD_TOKEN=abcdefgh1234\n"})
    for line in ("add -A", "commit -qm Oops", "rm -q src/.env", "commit -qm Undo"):
        git(repo.workspace, line)
    repo.write({"src/a.py": "four\n", "notes": "changed\n"})
    repo.workspace /= "src"
    asked = ["git show", "git diff", "git show HEAD:notes", "git diff ../notes"]
    check(repo, ["git status", "git diff .", "git show HEAD:./a.py"], asked)


@pytest.mark.parametrize(
    "setting", ["core.fsmonitor", "diff.external", "diff.x.textconv", "filter.x.clean", "hook"]
)
def test_a_repositorys_own_programs_are_not_run(repo, setting):
    name = ".git/hooks/post-index-change" if setting == "hook" else ".git/program"
    repo.write(
        {name: f"#!/bin/sh\ntouch {repo.folder}/ran\n", ".gitattributes": "* diff=x filter=x"}
    )
    (repo.workspace / name).chmod(0o755)
    (repo.workspace / "notes").touch()
    if setting != "hook":
        git(repo.workspace, f"config {setting} {repo.workspace / name}")
    check(repo, asked=["git status", "git diff"])
    assert not (repo.folder / "ran").exists()
    repo.one(call("shell", command="git status; git diff"), yes=True)
    assert (repo.folder / "ran").exists()


def test_a_submodules_programs_count_and_the_users_own_do_not(repo):
    (repo.user / ".gitconfig").write_text('[filter "lfs"]\nclean = git-lfs clean -- %f\n')
    repo.write({"lib/b": "b"})
    for line in ("-C lib init -q", "-C lib add b", "-C lib commit -qm B", "add lib"):
        git(repo.workspace, line)
    check(repo, ["git status"])
    git(repo.workspace, "-C lib config core.fsmonitor ./watch")
    check(repo, asked=["git status"])


def test_a_git_from_the_workspace_is_not_run(repo):
    repo.write({"bin/git": f"#!/bin/sh\ntouch {repo.folder}/ran\n"})
    (repo.workspace / "bin/git").chmod(0o755)
    repo.environ["PATH"] = f"bin:{repo.environ['PATH']}"
    check(repo, asked=["git status"])
    assert not (repo.folder / "ran").exists()
