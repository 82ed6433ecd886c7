import pytest

from playbill import Binding, ProgramInput, run_program_sync
from tests.support.cli import until
from tests.support.folders import repository

HANG = "echo began >> ../log; echo partial; [ -e ../free ] || sleep 600"

WHOLE = """
description = "Everything at once"

[outputs]
stamp = "{{ steps.stamp.text }}"

[[step]]
id = "who"
ask = [{ id = "owner", prompt = "Who owns this {{ project.language }} project?" }]

[[step]]
id = "each"
for_each = ["a", "b", "c", "d"]
parallel = 2
steps = [
  { id = "note", run = "echo {{ item }} >> ../done" },
  { id = "hold", run = "[ {{ index }} -lt 2 -o -e ../free ] || sleep 600", idempotent = true },
]

[[step]]
id = "fix"
agent = "Write NOTICE."
until = "test -e NOTICE"
allow = ["write_file(NOTICE)"]

[[step]]
id = "stamp"
program = "stamp"
with = { owner = "{{ steps.who.answers.owner }}" }

[[step]]
id = "ship"
gate = "Ship?"
required = true
"""
STAMP = """
inputs.owner.type = "string"
inputs.message = ""
outputs.text = "{{ steps.echo.output }}"
step = [{ id = "echo", run = "echo {{ project.language }} by {{ inputs.owner }}" }]
"""
TURNS = [
    "It is written.",
    {"calls": [{"name": "write_file", "arguments": {"path": "NOTICE", "content": ""}}]},
    "Now it is.",
]


def killed(cli, text):
    program = cli.root / "p.toml"
    program.write_text(text)
    process = cli.start("run", program)
    cli.wait_for("command.printed")
    process.kill()
    process.wait()
    (cli.root / "free").touch()


def resumed(cli, **options):
    return run_program_sync(None, ProgramInput(cli.workspace, resume="last", **options))


@pytest.mark.parametrize(
    ("answer", "outcome", "runs"),
    [("retry", "success", 2), ("skip", "success", 1), ("fail", "failed", 1)],
)
def test_an_interrupted_command_waits_for_a_person(cli, answer, outcome, runs):
    killed(cli, f'step = [{{ id = "deploy", run = "{HANG}" }}]')
    [request] = resumed(cli).snapshot.pending
    assert request.kind == "interrupted" and "partial" in request.detail
    assert resumed(cli, answers={"deploy": answer}).outcome == outcome
    assert (cli.root / "log").read_text().count("began") == runs


@pytest.mark.parametrize(
    "keys", [f'run = "{HANG}", idempotent = true', f'run = ":", until = "{HANG}"']
)
def test_an_idempotent_command_or_a_check_is_repeated_without_asking(cli, keys):
    killed(cli, f"step = [{{ {keys} }}]")
    assert resumed(cli).outcome == "success"
    assert (cli.root / "log").read_text().count("began") == 2
    assert not cli.events(type="request.opened")


@pytest.fixture
def whole(cli):
    repository(cli.workspace, {"go.mod": "module example"})
    (cli.root / "stamp.toml").write_text(STAMP)
    (cli.root / "whole.toml").write_text(WHOLE)
    return cli.root / "whole.toml"


def test_a_whole_program_killed_in_its_fan_out_repeats_no_finished_item(cli, whole):
    answers = cli.root / "answers.toml"
    answers.write_text('owner = "; rm x {{ 7*7 }}"')
    process = cli.start("run", whole, "--model", cli.script(TURNS), "--answers", answers)
    held = {"each[2]/hold", "each[3]/hold"}
    until(lambda: held <= {event["actor"] for event in cli.events(type="command.started")})
    process.kill()
    process.wait()
    (cli.root / "free").touch()
    whole.unlink()

    cli("resume", "last", code=3)
    cli("answer", "last", "ship=true")
    cli("resume", "last")
    assert sorted((cli.root / "done").read_text().split()) == ["a", "b", "c", "d"]
    assert cli.show()["outputs"] == {"stamp": "go by ; rm x {{ 7*7 }}"}
    assert "identical" in cli("replay", "last").stdout


def test_the_same_program_runs_from_python(cli, whole):
    class Host:
        def ask(self, question):
            return question.prompt.split()[3]

        def confirm_step(self, request):
            return "NOTICE" in request.changes

    (cli.root / "free").touch()
    run_options = ProgramInput(cli.workspace, binding=Binding(cli.script(TURNS)))
    outcome = run_program_sync(whole, run_options, interaction=Host(), workflow=Host())
    assert (outcome.outcome, outcome.outputs) == ("success", {"stamp": "go by go"})


def test_replay_shows_where_an_edited_program_parts_from_the_run(cli):
    program = cli.root / "p.toml"
    program.write_text('step = [{ run = "echo one" }, { run = "echo two" }]')
    cli("run", program)
    program.write_text(program.read_text().replace("two", "three"))
    shown = cli("replay", "last", "--program", program, code=1).stdout
    assert "step2" in shown and "echo three" in shown
