"""What the soak kills. Each scene is judged by what it leaves outside Playbill.

A scene's `aims` are (cue, the most cues to wait for, the longest delay after that).
"""

import json
import sqlite3
import zlib
from collections import Counter
from contextlib import closing, suppress

from tests.support.cli import tool
from tests.support.folders import git, repository, snapshot, write


def act(tag):
    """A command that leaves its mark outside the workspace, where nothing can undo it."""
    return f"echo {tag} >> ~/marks; echo {tag}; sleep 0.01; echo {tag} >> made-{tag}"


def turn(*calls):
    listed = [{"name": name, "arguments": arguments} for name, arguments in calls]
    return {"text": "I will do that now.", "calls": listed}


def shell(tag):
    return "shell", {"command": act(tag)}


def edit(tag):
    return "edit_file", {"path": "notes", "old": "END", "new": f"{tag}\nEND"}


def create(path, content):
    return "write_file", {"path": path, "content": content}


def printed(*types):
    return rf'^print .*"type": ?"({"|".join(types)})"'


READ = "read_file", {"path": "notes"}
FILES = {"notes": "END\n"}
MODEL = ["--model", "script/../script.json", "--json", "--yes"]


class Scene:
    """By default, a program that is resumed until it ends. `fault` takes a kind and a sentence."""

    most_kills = 8
    program, script, answers = "", {"turns": []}, {}
    stdin, environ = "", {}
    amends = False
    """Whether events are meant to change."""

    def __init__(self, root, run, fault):
        self.root, self.work, self.run, self.fault = root, root / "work", run, fault
        self.notice = lambda cue: None
        write(root, {"program.toml": self.program, "script.json": json.dumps(self.script)})
        write(root, {"answers.json": json.dumps(self.answers)})

    def prepare(self):
        repository(self.work, FILES)

    def command(self, logs):
        start = ["resume", "r"] if logs else ["run", "../program.toml", "--run-id", "r"]
        return [*start, *MODEL, "--answers", "../answers.json"]

    def after_kill(self):
        pass

    def close(self):
        pass

    def expect(self, kind, found, wanted):
        if found != wanted:
            self.fault(kind, f"Found {found!r} in place of {wanted!r}.")

    def marks(self):
        """Those that commands have left, of which none may be there twice."""
        path = self.root / "marks"
        marks = Counter(path.read_text().splitlines() if path.exists() else ())
        self.expect("repeated", [mark for mark, times in marks.items() if times > 1], [])
        return marks


def outcomes(records):
    """What the log says of each command, by its text."""
    commands, statuses = {}, {}
    for record in records:
        event = record.event
        key = record.actor, getattr(event, "call_id", None)
        if event.TYPE in ("tool.started", "command.started"):
            commands[key] = getattr(event, "command", None) or event.arguments.get("command")
        elif event.TYPE in ("tool.finished", "command.finished"):
            statuses[commands[key]] = event.status
    return statuses


def events(records, type):
    return [record.event for record in records if type == record.event.TYPE]


class Commands(Scene):
    """An agent, a subagent, commands and a fan-out."""

    aims = [
        *[("^print", 40, 0.03)] * 3,
        *[(printed("command.started", "tool.started"), 3, 0.03)] * 3,
        ("^rename .*/notes$", 1, 0.002),
        ("^start", 1, 0.15),
    ]
    tags = ("prepare", "one", "child", "two", "a", "b", "c")
    answers = dict.fromkeys(["prepare", "each"], "skip")
    script = {
        "pace": 0.002,
        "agents": [
            {"prompt": "child", "turns": [turn(READ, shell("child")), "Done."]},
            {
                "prompt": "parent",
                "turns": [
                    turn(READ, READ, edit("first"), shell("one")),
                    turn(("spawn_agent", {"prompt": "child"}), READ),
                    turn(edit("second"), shell("two")),
                    "Done.",
                ],
            },
        ],
    }
    program = f"""
        [[step]]
        id = "prepare"
        run = "{act("prepare")}"

        [[step]]
        id = "work"
        agent = "parent"

        [[step]]
        id = "each"
        for_each = ["a", "b", "c"]
        parallel = 3
        run = "{act("{{ item }}")}"

        [[step]]
        id = "again"
        run = "echo again"
        idempotent = true
        until = "true"
    """

    def judge(self, logs):
        self.marks()
        statuses = outcomes(logs["r"])
        known = [tag for tag in self.tags if statuses.get(act(tag)) != "unknown"]
        self.expect("unfinished", [t for t in known if not (self.work / f"made-{t}").exists()], [])
        self.expect("unfinished", (self.work / "notes").read_text(), "first\nsecond\nEND\n")
        # The script's turns go by the conversation, so a reply paid for twice is one too many.
        turns = sum(len(agent["turns"]) for agent in self.script["agents"])
        self.expect("repeated", len(events(logs["r"], "model.replied")), turns)


class Hooks(Scene):
    """Each hook marks its start, and its end if Playbill is still there to hear it."""

    aims = [*[(printed("hook.started"), 4, 0.04)] * 5, (printed("run.finished"), 1, 0)]
    points = ("run_start", "before_tool", "after_tool", "turn_end", "run_end")
    tags = ("one", "two", "three", "four")
    program = 'step = [{ agent = "Go." }]'
    script = {
        "turns": [
            *({"calls": [turn(shell(tag))["calls"][0] | {"id": tag}]} for tag in tags),
            "Done.",
        ]
    }
    hook = r"""
        [[ $(cat) =~ \"tool_use_id\":\ ?\"([a-z]+) ]]; what="$1 ${BASH_REMATCH[1]}"
        echo "began $what" >> ~/marks; sleep 0.02
        echo && echo "ended $what" >> ~/marks
    """

    def prepare(self):
        super().prepare()
        tables = (f'[[hook]]\non = "{on}"\nrun = "bash ~/hook {on}"\n' for on in self.points)
        write(self.root, {"hook": self.hook, "home/settings.toml": "".join(tables)})

    def judge(self, logs):
        marks, statuses = self.marks(), outcomes(logs["r"])
        finished = events(logs["r"], "hook.finished")
        said = {f"{e.on} {e.subject * e.on.endswith('tool')}": e.status for e in finished}
        due = ["run_start ", "turn_end ", "run_end ", *(f"before_tool {t}" for t in self.tags)]
        due += [f"after_tool {tag}" for tag in self.tags if statuses.get(act(tag)) == "ok"]
        for hook in due:
            if f"ended {hook}" not in marks and said.get(hook) != "unknown":
                self.fault("unfinished", f"The hook {hook} did not run, and the log is silent.")
        for tag in self.tags:
            if tag in marks and f"ended before_tool {tag}" not in marks:
                self.fault("unguarded", f"The command {tag} ran, though its guard did not end.")
            cut = "unknown" in (said.get(f"before_tool {tag}"), statuses.get(act(tag)))
            if not (cut or (self.work / f"made-{tag}").exists()):
                self.fault("unfinished", f"The command {tag} did not run.")


class Forge(Scene):
    """Two comments, a pull request and a review, on a real Gitea."""

    most_kills = 12
    aims = [
        ("^forge", 10, 0.02),
        ("^forge POST .*(comments|pulls|reviews)$", 1, 0),
        ("^forge POST .*(comments|pulls|reviews)$", 1, 0.02),
        ("^exec git .* push ", 2, 0.2),
        (printed("forge.called"), 2, 0.15),
    ]
    program = """
        [[step]]
        forge = "comment"
        with = { number = 1, body = "Begun." }

        [[step]]
        agent = "Go."
        until = "grep -q first notes"

        [[step]]
        id = "offer"
        forge = "pull_request"
        with = { title = "Add a note" }

        [[step]]
        id = "pull"
        forge = "read_pull"
        with = { number = 2 }

        [[step]]
        forge = "review"
        with.number = 2
        with.commit = "{{ steps.pull.value.commit }}"
        with.base = "{{ steps.pull.value.base }}"
        with.summary = "Reviewed."

        [[step]]
        forge = "comment"
        with = { number = 1, body = "Ended." }
    """
    script = {"turns": [turn(READ, edit("first")), "Done."]}
    hosted, notes, commits = None, "first\nEND\n", 1

    def prepare(self):
        from tests.support.gitea import Hosted

        self.hosted = Hosted(self.work, FILES)
        self.hosted.issue("Add a note")
        self.hosted.relay.hook = lambda method, path: self.notice(f"forge {method} {path}")
        self.environ = self.hosted.env

    def judge(self, logs):
        comments = [each.split()[0] for each in self.hosted.comments(1)]
        self.expect("twice", comments, ["Begun.", "Ended."])
        self.expect("twice", len(self.hosted("GET", "/pulls/2/reviews")), 1)
        self.judge_pull()

    def judge_pull(self):
        self.expect("twice", [pull["title"] for pull in self.hosted.pulls()], ["Add a note"])
        theirs = self.hosted.clone(self.root / "reviewer", "--branch", "playbill/r")
        self.expect("unfinished", (theirs / "notes").read_text(), self.notes)
        commits = git(theirs, "rev-list", "--count", "origin/main..HEAD")
        self.expect("twice", int(commits), self.commits)
        self.expect("unfinished", len(git(theirs, "notes", "--ref=playbill").splitlines()), 1)

    def close(self):
        if self.hosted:
            self.hosted.relay.close()


class Offer(Forge):
    """`land --pr` of a run whose worktree the person has edited, so its check runs again."""

    aims = [*Forge.aims[:4], *[("^exec git", 60, 0.004)] * 3]
    notes, commits = "first\nby hand\n", 2

    def prepare(self):
        super().prepare()
        own = ["--run-id", "r", "--worktree", "--until", "grep -q first notes"]
        self.run(["run", "-m", "Add a note", *own, *MODEL])
        write(self.root / "home/worktrees/r", {"notes": self.notes})

    def command(self, logs):
        return ["land", "r", "--pr"]

    def judge(self, logs):
        self.judge_pull()
        self.expect("destroyed", (self.root / "home/worktrees/r/notes").read_text(), self.notes)


class WithOwnWork(Scene):
    """The checkout has a changed file, a staged one and an untracked one of the person's."""

    own = {"changed": "mine\n", "staged": "mine, and more\n", "untracked": "mine\n"}

    def prepare(self):
        repository(self.work, FILES | {"changed": "", "staged": ""})
        git(write(self.work, {"staged": "mine\n"}), "add", "staged")
        write(self.work, self.own)

    def files(self):
        return {name: content.decode() for name, (_, content) in snapshot(self.work).items()}

    def after_kill(self):
        found = {name: (p := self.work / name).exists() and p.read_text() for name in self.own}
        self.expect("destroyed", found, self.own)
        self.expect("destroyed", git(self.work, "show", ":staged"), "mine\n")


class BestOf(WithOwnWork):
    """Of three tries, the first is larger than the second, and the third fails its check."""

    aims = [
        ("^print", 40, 0.02),
        ("^exec git", 25, 0.005),
        (printed("step.isolated", "try.measured"), 3, 0.02),
        (printed("try.kept", "step.merging", "merge.started"), 2, 0.004),
        ("^rename .*two-[0-9]$", 8, 0),
    ]
    program = """
        [[step]]
        id = "work"
        agent = "Go."
        best_of = 3
        until = "test ! -e three-1"
        attempts = 1
    """
    script = {
        "agents": [
            {
                "path": f"work[{number}]",
                "turns": [
                    turn(READ, edit(tag), ("shell", {"command": f"echo {tag} >> ~/marks"})),
                    turn(*(create(f"{tag}-{n}", f"{tag}\n" * lines) for n in range(1, 6))),
                    "Done.",
                ],
            }
            for number, (tag, lines) in enumerate([("one", 2), ("two", 1), ("three", 1)])
        ]
    }

    def judge(self, logs):
        self.marks()
        self.after_kill()
        kept = {"notes": "two\nEND\n"} | {f"two-{n}": "two\n" for n in range(1, 6)}
        self.expect("kept", self.files(), self.own | kept)
        self.expect("kept", len(events(logs["r"], "try.kept")), 1)
        self.expect("unfinished", [*self.root.glob("home/copies/*/*")], [])
        self.expect("unfinished", len(git(self.work, "worktree", "list").splitlines()), 1)


class Land(WithOwnWork):
    """Three runs, each of which adds a file and a line."""

    most_kills = 12
    aims = [
        *[("^exec git", 70, 0.004)] * 3,
        *[("^exec git .* --ff-only", 1, 0.015)] * 2,
        ("^exec git .* (notes|update-ref|worktree|branch) ", 4, 0.004),
        ("^exec .*sleep", 1, 0.03),
        ("^rename .*/trash/", 1, 0.002),
    ]
    runs = ("a", "b", "c")
    lines = "".join(f"{run}\n\n\n\n\n" for run in runs)
    script = {
        "agents": [
            {
                "prompt": f"Task {run}",
                "turns": [
                    tool("shell", command=f"sed -i 's/^{run}$/&\\nnew {run}/' notes; echo >{run}"),
                    "Done.",
                ],
            }
            for run in runs
        ]
    }

    def prepare(self):
        super().prepare()
        git(write(self.work, {"notes": self.lines}), "commit", "--message=Lines", "notes")
        self.status = git(self.work, "status", "--porcelain")
        for run in self.runs:
            own = ["--run-id", run, "--worktree", "--until", f"sleep 0.02; test -e {run}"]
            self.run(["run", "-m", f"Task {run}", *own, *MODEL])

    def command(self, logs):
        return ["land", *self.runs]

    def judge(self, logs):
        self.after_kill()
        subjects = git(self.work, "log", "--reverse", "--format=%s").splitlines()
        self.expect("landed", subjects, ["Start", "Lines", *(f"Task {run}" for run in self.runs)])
        notes = "".join(f"{run}\nnew {run}\n\n\n\n\n" for run in self.runs)
        wanted = self.own | {"notes": notes} | dict.fromkeys(self.runs, "\n")
        self.expect("landed", self.files(), wanted)
        self.expect("destroyed", git(self.work, "status", "--porcelain"), self.status)
        self.expect("unfinished", git(self.work, "branch", "--format=%(refname:short)"), "main\n")
        self.expect("unfinished", len(git(self.work, "worktree", "list").splitlines()), 1)
        self.expect("unfinished", len(git(self.work, "notes", "--ref=playbill").splitlines()), 3)
        for run in self.runs:
            self.expect("landed", len(events(logs[run], "landing.finished")), 1)


class Erase(Scene):
    """A text is in two runs and a fork: in messages, outputs, files and the index."""

    most_kills, amends = 5, True
    aims = [
        ("^sql (BEGIN|COMMIT|INSERT|UPDATE|DELETE)", 30, 0.001),
        ("^sql (UPDATE|DELETE)", 10, 0),
        ("^sql COMMIT", 12, 0.002),
        ("^sql (VACUUM|PRAGMA wal_checkpoint)", 2, 0.003),
    ]
    stdin = "correct-horse-battery"
    script = {
        "turns": [
            turn(create("leak", f"{stdin}\n" + "filler\n" * 2000)),
            tool("shell", command="cat leak; seq 20000; cat leak"),
            tool("shell", command="rm leak"),
            f"I saw {stdin}.",
            f"I still see {stdin}.",
        ]
    }

    def prepare(self):
        super().prepare()
        for run in ("r", "second"):
            shown = self.run(["run", "-m", f"Find {self.stdin}.", "--run-id", run, *MODEL])
        end = str(len(shown.splitlines()))
        self.run(["fork", "second", "--at", end, "-m", "Again.", "--run-id", "fork", *MODEL])
        self.run(["search", self.stdin])
        # What is compressed is known, in a free page, by its last bytes, which hold a checksum.
        self.traces = [self.stdin.encode(), *(blob[-12:] for blob in self.blobs_with_text())]
        assert self.traces[1:] and self.files_with_traces()

    def command(self, logs):
        return ["erase", "--all"]

    def blobs_with_text(self):
        with closing(sqlite3.connect(self.root / "home/store.db")) as database:
            cells = [cell for row in database.execute("SELECT * FROM blobs") for cell in row]
        for cell in cells:
            with suppress(zlib.error, TypeError):
                if self.stdin.encode() in zlib.decompress(cell[1:]):
                    yield cell

    def files_with_traces(self):
        files = snapshot(self.root / "home").items()
        return [name for name, (_, data) in files if any(each in data for each in self.traces)]

    def after_kill(self):
        for run in ("r", "second", "fork"):
            self.run(["verify", run], "unverified")

    def judge(self, logs):
        self.expect("trace", self.files_with_traces(), [])
        self.expect("trace", len([*self.blobs_with_text()]), 0)
        self.expect("trace", self.run(["search", self.stdin, "--json"], None).strip(), "[]")
        self.after_kill()


SCENES = {
    "forge": Forge,
    "offer": Offer,
    "commands": Commands,
    "hooks": Hooks,
    "best_of": BestOf,
    "land": Land,
    "erase": Erase,
}
"""The slowest come first, so that two processes end at about the same time."""
