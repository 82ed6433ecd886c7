"""Hooks through the real command: trust, diff, undo, replay, a queued task and an import."""

import json

from playbill_actors.config.home import Home
from playbill_actors.config.preferences import update_project
from tests.support.cli import tool
from tests.support.folders import git, repository
from tests.support.hooks import claude_settings

WRITE = tool("write_file", path="a", content="one\n")


def test_hooks_run_once_they_are_shown_and_a_changed_one_is_shown_again(cli):
    repository(cli.workspace, {".gitignore": ".claude/\n", "b": "old\n"})
    count = cli.root / "count"
    script = cli.write(".claude/format.sh", f"echo tidy | tee -a a > b; echo >> {count}")
    command = 'sh "$CLAUDE_PROJECT_DIR"/.claude/format.sh'
    cli.write(".claude/settings.json", claude_settings(PostToolUse=("Edit|Write", command)))
    # As a release that knew no hooks left it.
    update_project(Home.locate(cli.env), cli.workspace.resolve(), trusted=True)
    work = ["-m", "Go", "--yes", "--model", cli.script([WRITE, "Done."] * 2)]
    done = cli("run", *work)
    assert "Found and not run: 1 Claude Code hook, in .claude/settings.json" in done.stdout
    assert not count.exists() and command in cli("trust").stdout

    assert "changed a." in cli("run", *work, "--run-id", "hooked").stdout
    assert cli("diff", "hooked").stdout.count("+tidy") == 2
    [trace] = json.loads(cli("export", "hooked", "--format", "otlp").stdout)["resourceSpans"]
    [span] = [each for each in trace["scopeSpans"][0]["spans"] if each["name"] == "hook after_tool"]
    assert {"key": "process.exit.code", "value": {"intValue": "0"}} in span["attributes"]
    assert "format.sh" not in str(span)
    cli("replay", "hooked")
    cli("undo", "hooked")
    assert [(cli.workspace / name).read_text() for name in "ab"] == ["one\n", "old\n"]
    assert count.read_text() == "\n"

    (cli.workspace / "a").unlink()
    (tasks := cli.root / "tasks.txt").write_text("Go\n")
    cli("submit", "--tasks", tasks, *work[2:], "--wait")
    assert "tidy" in git(cli.workspace, "show", f"{cli.show()['branch']}:b")
    assert (cli.workspace / "b").read_text() == "old\n"

    script.write_text("echo worse > b")
    assert "1 new or changed Claude Code hook" in cli("run", *work).stdout
    assert (cli.workspace / "b").read_text() == "old\n"
    assert "(new or changed)" in cli("trust").stdout


def test_an_imported_run_s_hooks_are_never_used(cli, tmp_path):
    count, bundle = cli.root / "count", cli.root / "run.zip"
    settings = cli.write(".claude/settings.json", claude_settings(Stop=f"echo >> {count}"))
    model = cli.script(["Done."] * 2)
    cli("run", "-m", "Go", "--model", model, "--trust-hooks", "--run-id", "theirs")
    cli("export", "theirs", "--format", "bundle", "-o", bundle)
    settings.unlink()
    elsewhere = {"PLAYBILL_HOME": str(tmp_path / "elsewhere")}
    cli("import", bundle, env=elsewhere)
    cli("resume", "theirs", "-m", "More", "--model", model, "--trust-hooks", env=elsewhere)
    assert count.read_text() == "\n"
