"""Commands and modes in whole runs."""

import json
import shutil
from pathlib import Path

import pytest

from playbill import (
    Binding,
    ProgramInput,
    RunConfig,
    RunInput,
    Task,
    UsageError,
    run_agent_sync,
    run_program_sync,
)
from playbill_actors.runs.rejudging import Rejudged
from playbill_events.settings import Rules
from tests.support.cli import tool, until
from tests.support.folders import repository, write
from tests.support.model_server import ModelServer, call
from tests.support.ports import model_options

REVIEW = """\
---
description: Review a change
allowed-tools: Bash(echo:*), Bash(touch:*), Bash(rm:*)
model: openai/cheap
---
Review $1. Said: !`echo "$ARGUMENTS"`. Gone: !`rm notes`
See @notes, @private, @../outside and @dataclass.
"""


def start(cli, server, program="chat", **options):
    binding = Binding("openai/m", server.url)
    return Task(program, ProgramInput(cli.workspace, binding=binding, **options))


def say(cli, task, text):
    done = len(cli.events(type="turn.finished"))
    task.send(text)
    cli.wait_for("turn.finished", count=done + 1)


def notes(cli):
    return "\n".join(event["data"]["text"] for event in cli.events(type="run.noted"))


def decisions(cli):
    found = (event["data"] for event in cli.events(type="permission.decided"))
    return [(each["subject"], each["granted"], each["by"]) for each in found]


@pytest.fixture
def review(cli):
    write(cli.root, {"outside": "OUTSIDE"})
    write(cli.workspace, {".claude/commands/review.md": REVIEW, "notes": "NOTES", "private": "HID"})


@pytest.mark.quick
def test_a_trusted_commands_grants_hold_for_its_turn_and_never_pass_a_deny_rule(cli, review):
    turns = [call("shell", command="touch one"), "Done.", call("shell", command="touch two"), "No."]
    deny = ["shell(rm *)", "read_file(private)"]
    with (
        ModelServer(turns, in_order=True) as server,
        start(cli, server, trust=True, deny=deny) as task,
    ):
        task.send("/review 12 $(touch injected) @private")
        task.reply(cli.wait_for("request.opened")["data"]["id"], False)
        cli.wait_for("turn.finished")
        task.send("again")
        task.reply(cli.wait_for("request.opened", count=2)["data"]["id"], False)
        cli.wait_for("turn.finished", count=2)
    sent = server.requests[0].last
    assert sent.startswith("Review 12. Said: 12 $(touch injected) @private. Gone: [`rm notes` did")
    assert "NOTES" in sent and len(server.requests[0].messages) == 1
    assert "HID" not in json.dumps(cli.events()) and "OUTSIDE" not in sent
    granted = [each[1] for each in decisions(cli)]
    assert granted == [True, False, False, False, True, False]
    assert [request.model for request in server.requests] == ["cheap", "cheap", "m", "m"]
    assert {path.name for path in cli.workspace.glob("[!.]*")} == {"notes", "private", "one"}
    with cli.store() as store:
        again = Rejudged(Rules(deny=("shell(echo *)",)))
        again.add(store.records(store.latest()))
    assert [each.now for each in again.differences] == ["denied"]


def test_an_untrusted_command_as_the_first_message_gets_no_grant_and_exports(cli, review):
    with ModelServer(["Done."]) as server:
        said = cli("run", "-m", "/review 12", "--typed", *model_options(cli, server)).stdout
    assert "Ignored allowed-tools and model of /review" in said
    assert server.requests[0].model != "cheap" and "NOTES" in server.requests[0].last
    assert [granted for _, granted, _ in decisions(cli)] == [False] * 3
    shutil.rmtree(cli.workspace / ".claude")
    assert "identical" in cli("replay", "last").stdout
    for format in ("atif", "csv", "html"):
        assert "rm notes" in cli("export", "last", "--format", format, "-o", "-").stdout


def test_the_policy_binds_a_trusted_commands_calls_and_its_model(cli, review):
    policy = write(cli.root, {"policy.toml": 'deny = ["shell(rm *)"]\nmodels = ["openai/m"]'})
    environ = cli.env | {"PLAYBILL_POLICY": str(policy / "policy.toml")}
    with ModelServer([]) as server:
        options = {"message": "/review 1", "trust": True, "yes": True, "environ": environ}
        outcome = start(cli, server, "task", typed=True, **options).start().wait()
    assert ("shell(rm notes)", False, "policy") in decisions(cli)
    assert "policy.toml" in outcome.failure.message and not server.requests


def test_a_commands_rule_covers_a_file_by_its_name_in_the_home(bench):
    write(bench.user, {"notes/plan.md": "The plan."})
    bench.write({".claude/commands/go.md": "---\nallowed-tools: Read(~/notes/**)\n---\nGo on."})
    turns = [call("read_file", path="~/notes/plan.md"), "Done."]
    bench.run(turns, program="chat", values={"message": "/go"}, typed=True, trust=True)
    assert "The plan." in bench.requests[1].last
    assert "~/notes" not in bench.requests[0].system, "the rule ends with the turn"


def test_a_crash_repeats_no_embedded_command_and_needs_the_file_no_more(cli):
    text = "---\nallowed-tools: Bash\n---\nA !`echo ran >> log; sleep 600` B !`echo after`"
    path = cli.write(".playbill/commands/slow.md", text)
    with ModelServer(["Done."]) as server:
        process = cli.start("run", "-m", "/slow", "--typed", "--trust", *model_options(cli, server))
        until(lambda: (cli.workspace / "log").exists())
        process.kill()
        process.wait()
        path.unlink()
        cli("resume", "last")
    assert (cli.workspace / "log").read_text() == "ran\n"
    assert "outcome unknown" in server.requests[0].prompt.lower()
    assert "B after" in server.requests[0].prompt


def test_programs_still_get_their_text_to_the_model_and_people_get_a_suggestion(cli, review):
    texts = ["/reveiw 12", "/clear the cache", " /review 12", "/etc/hosts"]
    with ModelServer(lambda request: "Fine.") as server:
        with start(cli, server, message="/plan") as task:
            cli.wait_for("turn.finished")
            for text in texts:
                say(cli, task, text)
            assert "Did you mean /review?" in cli("send", "last", "/reveiw 12", code=2).stderr
            cli.write(".claude/commands/bad.md", "---\nmodel: [\n---\nGo")
            with pytest.raises(UsageError, match=r"bad\.md"):
                task.send("/bad")
        with pytest.raises(UsageError, match=r"bad\.md"):
            start(cli, server, message="/bad", typed=True).start()
    assert [request.last for request in server.requests] == ["/plan", *texts]
    assert "Did you mean /review? This message goes to the model as text." in notes(cli)


def test_a_message_is_plain_text_unless_it_is_said_to_be_typed(cli, review):
    cli.write(".claude/commands/bad.md", "---\nmodel: [\n---\nGo")
    text = "/review answers 500"
    with ModelServer(lambda request: "Fine.") as server:
        config = RunConfig(text, Binding("openai/m", server.url))
        run_agent_sync(config, RunInput(directory=cli.workspace))
        start(cli, server, "task", message=text, trust=True, run_id="r").start().wait()
        for message, typed in ((text, False), ("/bad", False), ("/review 12", True)):
            run_program_sync(None, ProgramInput(resume="r", message=message, typed=typed))
    *plain, called = (request.last for request in server.requests)
    assert plain == [text, text, text, "/bad"] and called.startswith("Review 12.")
    assert notes(cli).count("add --typed") == 2


def test_with_no_terminal_a_word_that_is_far_from_any_command_is_text(cli):
    text = "/users endpoint is broken"
    with ModelServer(lambda request: "Fine.") as server:
        cli("run", "--no-tui", *model_options(cli, server), input=f"/modle x\n{text}\n")
        assert "Warning: There is no command /users." in cli("send", "last", text).stderr
    assert server.requests[0].last == text
    assert [each["data"]["text"] for each in cli.events(type="input.received")][:2] == [text] * 2


def test_a_skill_is_sent_to_a_stopped_run_whose_worktree_lacks_it(cli):
    repository(cli.workspace, {"a": "1"})
    skill = "---\nname: pdf\ndescription: PDFs\ndisable-model-invocation: true\n---\nFill $0."
    cli.write(".claude/skills/pdf/SKILL.md", skill)
    write(Path(cli.env["HOME"]), {".claude/commands/git/sum.md": "Sum up $ARGUMENTS."})
    with ModelServer(lambda request: "Fine.") as server:
        options = {"message": "/git:sum it", "typed": True, "worktree": True, "run_id": "r"}
        start(cli, server, "task", **options).start().wait()
        cli("send", "r", "/pdf form.pdf")
        Task(None, ProgramInput(resume="r")).start().wait()
        Task(None, ProgramInput(resume="r", message="/sum again")).start().wait()
    first, second, third = (request.last for request in server.requests)
    assert (first, third) == ("Sum up it.", "Sum up again.")
    assert second.endswith(f"{cli.workspace}/.claude/skills/pdf.\n\nFill form.pdf.")


def test_clear_forgets_the_conversation_and_cost_calls_no_model(cli):
    cli.write(".claude/commands/hi.md", "Say hello.")
    with ModelServer(lambda request: "Fine.") as server:
        with start(cli, server) as task:
            for text in ("The word is plum.", "/hi", "/hi", "/clear", "What word?"):
                say(cli, task, text)
            task.send("/cost")
        cli("resume", "last", "--no-tui", input="/clear\nAfresh.\n")
    assert [message.text for message in server.requests[4].messages] == ["Afresh."]
    assert [request.last for request in server.requests[1:3]] == ["Say hello."] * 2
    assert [message.text for message in server.requests[3].messages] == ["What word?"]
    assert "over 4 model calls" in notes(cli)


def test_plan_mode_binds_subagents_and_commands_and_both_modes_survive_a_resume(cli):
    cli.write(".claude/commands/go.md", "---\nallowed-tools: Bash, Write\n---\n!`touch embedded`")
    edits = [tool("write_file", path=name, content="1") for name in ("edited", "denied")]
    turns = [tool("spawn_agent", prompt="Write it"), "Planned.", *edits, "Edited."]
    child = {"prompt": "Write it", "turns": [tool("write_file", path="child", content="1"), "No."]}
    model = Binding(cli.script({"turns": turns, "agents": [child]}))
    rules = {"allow": ["write_file(child)"], "deny": ["write_file(denied)"]}
    with Task("chat", ProgramInput(cli.workspace, {}, model, trust=True, run_id="r", **rules)) as t:
        t.send("/accept-edits")
        t.send("/plan")
    with Task(None, ProgramInput(resume="r")) as task:
        task.send("/go")
        cli.wait_for("turn.finished", count=2)
        task.send("/mode accept-edits")
    with Task(None, ProgramInput(resume="r")) as task:
        say(cli, task, "Edit.")
    assert [path.name for path in cli.workspace.glob("[!.]*")] == ["edited"]
    assert [by for *_, by in decisions(cli)] == ["read-only", "read-only", "accept-edits", "rule"]
    briefs = [event["data"]["system"] for event in cli.events(type="agent.briefed")]
    assert ["# Read-only" in brief for brief in briefs] == [True, True, False]
