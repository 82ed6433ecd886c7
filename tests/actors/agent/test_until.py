"""`--until`: a task, a turn of a chat or a lone agent is done only when a command passes."""

import pytest

from playbill import Binding, ProgramInput, RunConfig, RunInput, Task, UsageError, run_agent_sync
from playbill_events.program import CommandStarted
from playbill_events.run import RunNoted
from tests.support.cli import tool, until
from tests.support.folders import write
from tests.support.model_server import ModelServer, call
from tests.support.toolbench import bench  # noqa: F401

# ruff: noqa: F811
CHECK = "cat wanted"
MAKE = call("write_file", path="wanted", content="x")


def verdicts(result):
    return [(check.command, check.passed, check.current) for check in result.snapshot.checks]


def heard(request):
    return "\n".join(message.text for message in request.messages)


def test_the_agent_sees_the_failure_and_its_word_does_not_count(bench):
    result = bench.run(["Done.", MAKE, "Done now."], until=CHECK, yes=True)
    assert result.outcome == "success" and verdicts(result) == [(CHECK, True, True)]
    assert CHECK in bench.requests[0].system and "No such file" in heard(bench.requests[1])


def test_after_three_attempts_the_run_fails_and_a_resume_shows_the_last_failure(bench):
    counting = "echo x >> tries; echo try $(wc -l < tries); cat wanted"
    result = bench.run(["Done."] * 3, until=counting, yes=True)
    assert result.outcome == "failed" and "Gave up after 3 attempts" in result.reason
    assert verdicts(result) == [(counting, False, True)]
    result = bench.resume([*["Done."] * 5, MAKE, "Done."])
    assert result.outcome == "success" and "try 3" in heard(bench.requests[0])


def test_a_follow_up_is_checked_unless_it_only_talks(bench):
    turns = [MAKE, "Done.", call("read_file", path="wanted"), "It says x."]
    turns += [call("shell", command="rm wanted"), *["Gone."] * 3]
    bench.run(turns, until=CHECK, yes=True)
    assert bench.resume(turns, message="What is in it?").outcome == "success"
    assert len(bench.events(CommandStarted)) == 1
    result = bench.resume(turns, message="Tidy.")
    assert result.outcome == "failed" and verdicts(result) == [(CHECK, False, True)]


def test_a_new_check_reopens_a_run_that_had_succeeded(bench):
    bench.run(["Done."], until="true", yes=True)
    result = bench.resume(["Done.", MAKE, "Done."], until=CHECK)
    assert result.outcome == "success"
    assert verdicts(result) == [("true", True, False), (CHECK, True, True)]


def test_a_task_that_waits_for_background_work_is_checked_after_it(bench):
    job = call("shell", command="sleep 0.3; touch wanted", background=True)
    result = bench.run([job, "Waiting.", "Done."], until=CHECK, yes=True)
    assert result.outcome == "success" and len(bench.events(CommandStarted)) == 1


def test_each_turn_of_a_chat_is_checked_and_a_failed_one_leaves_it_open(tmp_path):
    with ModelServer([*["Done."] * 3, MAKE, "Done."]) as server:
        binding = Binding("openai/m", server.url)
        given = ProgramInput(write(tmp_path / "w", {}), binding=binding, until=CHECK, yes=True)
        with Task("chat", given) as task:
            ends = (event.data["status"] for event in task.outbox if event.type == "turn.finished")
            for message, status in (("Go.", "failed"), ("Write it.", "success")):
                task.send(message)
                assert next(ends) == status
    assert task.wait().outcome == "success"


def test_a_lone_agent_takes_a_check_that_holds_a_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "it's-0123456789")
    check = 'test "$SHOP_TOKEN" = "it\'s-0123456789"'
    with ModelServer(["Done."]) as server:
        config = RunConfig("Go.", Binding("openai/m", server.url), until=check)
        result = run_agent_sync(config, RunInput(write(tmp_path / "w", {})))
    assert verdicts(result) == [('test "$SHOP_TOKEN" = "[REDACTED:SHOP_TOKEN]"', True, True)]


def test_only_a_trusted_workspace_s_settings_run_a_command(bench):
    bench.write({".playbill/settings.toml": 'until = "touch ran"'})
    assert verdicts(bench.run(["Done."], yes=True)) == []
    assert any("until" in note.text for note in bench.events(RunNoted))
    assert not (bench.workspace / "ran").exists()
    assert verdicts(bench.run(["Done."], trust=True)) == [("touch ran", True, True)]
    assert verdicts(bench.run(["Done."], trust=True, until="true")) == [("true", True, True)]
    assert verdicts(bench.run(["A plan."], trust=True, plan=True)) == []


def test_another_program_refuses_the_option_and_ignores_the_setting(bench):
    program = write(bench.folder, {"p.toml": 'step = [{ agent = "Go." }]'}) / "p.toml"
    write(bench.home, {"settings.toml": 'until = "false"'})
    assert bench.run(["Done."], program=program).outcome == "success"
    with pytest.raises(UsageError, match="for task and chat"):
        bench.run([], program=program, until="true")
    with pytest.raises(UsageError, match="takes a shell command"):
        bench.run([], until=" ")


def test_in_a_fork_a_check_that_names_the_parent_s_folder_needs_a_yes(bench):
    bench.run(["Done."], until=f"cd {bench.workspace} && echo x >> ran", yes=True)
    at = next(r.seq for r in bench.records() if isinstance(r.event, CommandStarted)) - 1
    bench.workspace, parent = bench.folder / "fork", bench.workspace
    result = bench.resume([], fork_at=at, run_id="fork")
    bench.id = "fork"
    assert result.outcome == "waiting" and (parent / "ran").read_text() == "x\n"
    assert bench.resume([], answers={"req-1": False}).outcome == "failed"
    assert bench.resume(["Done."] * 2, answers={"req-2": True}).outcome == "success"
    assert (parent / "ran").read_text() == "x\nx\n"


def test_a_killed_check_runs_again_and_every_report_has_its_verdict(cli):
    check = "test -f ../go || { touch ../go; sleep 60; }"
    model = cli.script([tool("write_file", path="a", content="a"), "Done."])
    process = cli.start("run", "-m", "Go.", "--model", model, "--yes", "--until", check)
    until((cli.root / "go").exists)
    process.kill()
    process.wait()
    done = cli("resume", "last")
    assert f"Check:   passed: {check}" in done.stdout + done.stderr
    shown = cli.show()
    assert shown["checks"] == [{"command": check, "passed": True, "current": True}]
    assert [step["path"] for step in shown["steps"]] == ["task"]
    cli("undo", "last")
    for command in (["show"], ["export", "--format", "md"], ["export", "--format", "html"]):
        assert "passed, and the run changed files afterwards" in cli(*command, "last").stdout


def test_cancelling_the_turn_ends_its_check_which_has_then_not_passed(tmp_path):
    with ModelServer(["Done."]) as server:
        binding = Binding("openai/m", server.url)
        given = ProgramInput(write(tmp_path / "w", {}), binding=binding, until="echo on; sleep 60")
        with Task("chat", given) as task:
            task.send("Go.")
            next(event for event in task.outbox if event.type == "command.printed")
            task.cancel()
            ended = next(event for event in task.outbox if event.type == "turn.finished")
    assert ended.data["status"] == "cancelled"
    assert verdicts(task.wait()) == [(given.until, False, True)]


def test_a_pasted_no_break_space_is_refused_before_the_model_is_paid(bench):
    with pytest.raises(UsageError, match=r"--until is wrong.* no-break space \(U\+00A0\)"):
        bench.run(["Done."], until="cat\xa0wanted", yes=True)
