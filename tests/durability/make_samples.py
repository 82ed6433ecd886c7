"""Writes a small store for events that the other fixtures lack.

Add a scene below, and name it: `python -m tests.durability.make_samples NAME`. It is kept as
`format-1-NAME.db`, and is never made again once it is released.
"""

import sys
from pathlib import Path

from tests.durability.recording import ROOT, keep, make_cli
from tests.support.cli import tool
from tests.support.folders import git, repository, write
from tests.support.gitea import CHECK, FILES, Hosted
from tests.support.hooks import decides, tables


def run(cli, turns, *options, code=0):
    # A built-in program would put the path of this checkout in the log.
    path = write(ROOT, {"program.toml": 'step = [{ agent = "Work." }]'}) / "program.toml"
    cli("run", path, "--run-id", "sample", "--model", cli.script(turns), *options, code=code)


def files(cli):
    write(cli.workspace, {".gitignore": "*.log\n", "a.log": "kept\n", "b.log": "lost\n"})
    command = "mv a.log moved.log && rm b.log && mkdir empty && echo new > new"
    run(cli, [tool("shell", command=command), "Done."], "--yes")


def long_reads(cli):
    write(cli.workspace, {"long": "A line of some length, which is read once.\n" * 900})
    searches = [tool("glob", pattern=f"*{n}") for n in range(16)]
    return [
        tool("read_file", path="long"),
        tool("read_file", path="long", offset=2),
        *searches,
        "Done.",
    ]


def trimmed(cli):
    run(cli, long_reads(cli), "--effort", "low")


def hooks(cli):
    rewrite = {"on": "before_tool", "run": decides("allow", updatedInput={"content": "two\n"})}
    after = {"on": "after_tool", "match": "write_file", "run": "echo three >> a"}
    others = [{"on": on, "run": "echo Hello"} for on in ("run_start", "message", "turn_end")]
    write(cli.workspace, {".playbill/settings.toml": tables(rewrite, after, *others)})
    run(cli, [tool("write_file", path="a", content="one\n"), "Done."], "--trust")


def landing(cli):
    repository(cli.workspace, {"a": "one\n"})
    program = 'step = [{ agent = "Work.", until = "grep -q two a" }]'
    model = cli.script([tool("shell", command="echo two > a"), "Done."] * 2)
    path = write(ROOT, {"checked.toml": program}) / "checked.toml"
    cli("run", path, "--run-id", "sample", "--model", model, "--yes", "--worktree")
    write(cli.workspace, {"a": "other\n"})
    git(cli.workspace, "commit", "--quiet", "--all", "--message", "Change the same line")
    cli("land", "sample", code=1)
    cli("land", "sample", "--fix")
    run(cli, ["Done."], "--worktree", "--run-id", "unwanted")
    cli("discard", "unwanted")


def commits(cli):
    repository(cli.workspace, {"a": "one\n"})
    commit = "git -c user.name=A -c user.email=a@example.com commit -qam Two"
    turns = [tool("shell", command=f"echo two >> a && {commit} && echo new > b"), "Done."]
    run(cli, turns, "--yes", "--worktree", "--setup", "echo made > installed")


def capped(cli):
    path = write(ROOT, {"program.toml": 'step = [{ agent = "Work." }]'}) / "program.toml"
    cli.start("worker", "--machine", "laptop").stdout.readline()
    cli("submit", path, "--batch=b", "--batch-cost=5", "--wait", "--model", cli.script(["Done."]))
    cli.close()


def tries(cli):
    turns = [tool("write_file", path="a", content="one\n"), "Done."]
    run(cli, turns, "--yes", "--max-calls", "1", code=3)
    cli("resume", "sample", "--max-calls", "9", "--best-of", "2")


def erased(cli):
    run(cli, [tool("shell", command="echo the-old-word | tee kept"), "Done."], "--yes")
    cli("erase", "sample", input="the-old-word")


def trial(cli):
    program = 'step = [{ agent = "Work.", until = "test -e a" }]'
    path = write(ROOT, {"checked.toml": program}) / "checked.toml"
    model = cli.script([tool("write_file", path="a", content="one\n"), "Done."])
    cli("run", path, "--run-id", "sample", "--model", model, "--yes")
    cli.start("worker", "--machine", "laptop").stdout.readline()
    cli("eval", "sample", "--batch", "again")
    cli.close()


def commands(cli):
    text = "---\nallowed-tools: Bash(echo:*)\n---\nGreet !`echo $1`, as in @note."
    write(cli.workspace, {".claude/commands/greet.md": text, "note": "Be brief.\n"})
    program = 'step = [{ agent = "", converse = true }]'
    path = write(ROOT, {"talk.toml": program}) / "talk.toml"
    options = "--run-id", "sample", "--model", cli.script(["Hello."]), "--trust"
    cli("run", path, "--no-tui", *options, input="/accept-edits\n/greet Ann\n/clear\n")


def forge(cli):
    hosted = Hosted(cli.workspace, FILES)
    cli.env |= hosted.env
    steps = [
        f'{{ forge = "read_issue", with.number = {hosted.issue("The rate is wrong")} }}',
        '{ gate = "Go?", required = true }',
        f'{{ run = "echo RATE = 2 > price.py", until = "{CHECK}" }}',
        '{ forge = "pull_request", again = true }',
    ]
    path = write(ROOT, {"forge.toml": f"step = [{', '.join(steps)}]"}) / "forge.toml"
    cli("run", path, "--run-id", "sample", code=3)
    hosted.say(1, "yes")
    cli("resume", "sample")
    cli("resume", "sample")
    cli("land", "sample", "--pr")


if __name__ == "__main__":
    name = sys.argv[1]
    keep(lambda: globals()[name](make_cli()), Path(__file__).with_name(f"format-1-{name}.db"))
