"""Runs that have left a branch, made and landed in this process, which is much quicker."""

import json
import os
import shutil
from contextlib import contextmanager
from pathlib import Path

from playbill import Binding, ProgramInput, run_program_sync
from playbill_actors.config.home import Home
from playbill_actors.runs.replay import replay
from playbill_events.store.opening import open_store
from playbill_hosts.landing.discarding import discard
from playbill_hosts.landing.fixing import land_and_fix
from playbill_hosts.landing.lander import land
from playbill_hosts.landing.review import review
from tests.support.cli import tool
from tests.support.folders import git, repository, write

LINES = "".join(f"line {number}\n" for number in range(1, 21))


def shell(command):
    return tool("shell", command=command)


def killing_git(tmp_path, words, when):
    """The variables for a git that kills whoever called it, `before` or `after` that command."""
    real, kill = shutil.which("git"), "kill -9 $PPID; exit 1"
    act = kill if when == "before" else f'{real} "$@"; {kill}'
    script = f'#!/bin/sh\ncase " $* " in *" {words} "*) {act};; esac\nexec {real} "$@"\n'
    write(tmp_path / "bin", {"git": ("executable", script)})
    return {"PATH": f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}"}


class Project:
    """A person's repository, whose git knows their name."""

    def __init__(self, folder, files=None):
        self.folder = repository(folder, files or {"a": LINES, "b": "b\n", ".gitignore": "*.log\n"})
        git(folder, "config", "user.name", "Ada")
        git(folder, "config", "user.email", "ada@example.com")
        self.home = Home.locate(os.environ)

    def model(self, name, turns):
        path = self.folder.with_name(f"{name}.json")
        path.write_text(json.dumps(turns))
        return f"script/{path}"

    def run(self, name, command, *more, folder=None, **options):
        """A task whose agent runs a command. `more` are its turns when it goes on."""
        turns = [*([shell(command)] if command else []), f"Report of {name}.", *more]
        given = ProgramInput(
            folder or self.folder,
            binding=Binding(self.model(name, turns)),
            **{"message": f"Do {name}", "run_id": name, "yes": True, "worktree": True} | options,
        )
        return run_program_sync("task", given)

    def resume(self, name, message):
        return run_program_sync(None, ProgramInput(resume=name, message=message))

    def worktree(self, name):
        return Path(self.home.data, "worktrees", name)

    def commit(self, files, folder=None, message="By hand"):
        write(folder or self.folder, files)
        git(folder or self.folder, "add", "--", *files)
        git(folder or self.folder, "commit", "--quiet", "--message", message, "--", *files)

    def git(self, *arguments):
        return git(self.folder, *arguments).strip()

    def subjects(self):
        return self.git("log", "--format=%s").split("\n")

    def branches(self):
        return self.git("branch", "--format=%(refname:short)").split()

    @contextmanager
    def runs(self, names):
        with open_store(self.home.store) as store:
            yield store, [store.named(name)[0] for name in names]
            assert all(replay(store.records(info)).identical for info in store.runs())

    def land(self, *names, folder=None, fix=False):
        with self.runs(names) as (store, runs):
            return list(
                (land_and_fix if fix else land)(store, self.home, runs, folder or self.folder)
            )

    def discard(self, *names, force=False):
        with self.runs(names) as (store, runs):
            return list(discard(store, self.home, runs, force=force))

    def review(self, *names):
        with self.runs(names) as (store, runs):
            return review(store, runs)
