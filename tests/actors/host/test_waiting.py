"""An agent's request when nobody is there: it parks the run, or is refused and listed as unmet."""

import json
import signal
from pathlib import Path

import pytest
import trio

from playbill import Binding, ProgramInput, RunConfig, RunInput, run_agent_sync, run_program_sync
from playbill_actors.host.remote import RemoteLink
from playbill_actors.protocol.frames import Reply
from playbill_events.errors import UsageError
from tests.support.cli import PATIENCE, tool
from tests.support.ports import Served

COLOUR = {"id": "colour", "prompt": "Which colour?"}
ASK = tool("ask", questions=[COLOUR])
TOUCH = tool("shell", command="echo x >> made")
DONE = {"text": "Done."}


def start(cli, turns, *, frontends=(), **options):
    given = ProgramInput(
        cli.workspace, binding=Binding(cli.script(turns)), message="Go.", run_id="r", **options
    )
    return run_program_sync("task", given, frontends=frontends)


def resume(cli, *, frontends=(), **options):
    given = ProgramInput(cli.workspace, resume="r", **options)
    return run_program_sync(None, given, frontends=frontends)


def answer(cli, request, value, **fields):
    with cli.store() as store:
        trio.run(
            RemoteLink(store, store.named("r")[0], "ada").send, Reply(request, value, **fields)
        )


def data(cli, type, run="r"):
    return [event["data"] for event in cli.events(run, type)]


def pending(outcome):
    assert outcome.outcome == "waiting", outcome
    return [(request.id, request.kind) for request in outcome.snapshot.pending]


def unmet(outcome):
    return [(need.kind, need.text) for need in outcome.snapshot.unmet]


class Absent:
    """A frontend that nobody comes to, as the control socket is."""

    name, patient, steers = "socket", True, False

    async def serve(self, link):
        async for _ in link.frames():
            pass


class Leaver:
    """A frontend that leaves at the first request."""

    name = "leaver"

    async def serve(self, link):
        async for frame in link.frames():
            if hasattr(frame, "questions"):
                return


def test_the_printed_commands_take_a_run_through_a_question_and_a_permission(cli):
    options = ("-m", "Go.", "--model", cli.script([ASK, TOUCH, DONE]), "--run-id", "r")
    parked = cli("run", *options, "--when-asked", "wait", code=3)
    assert "playbill answer r colour=VALUE" in parked.stdout
    cli("answer", "r", "colour=blue")
    assert "playbill answer r req-2=true" in cli("resume", "r", code=3).stdout
    assert not (cli.workspace / "made").exists()
    cli("answer", "r", "req-2=true")
    assert "Unmet" not in cli("resume", "r").stdout
    assert (cli.workspace / "made").read_text() == "x\n"
    assert data(cli, "tool.finished")[0]["output"] == '{"colour": "blue"}'
    assert len(data(cli, "model.called")) == 3


@pytest.mark.parametrize("turn, kind", [(ASK, "question"), (TOUCH, "permission")])
def test_a_resume_with_no_answer_parks_on_the_same_request_unless_it_is_told_to_refuse(
    cli, turn, kind
):
    assert pending(start(cli, [turn, DONE], when_asked="wait")) == [("req-1", kind)]
    assert pending(resume(cli)) == [("req-1", kind)]
    refused = resume(cli, when_asked="refuse")
    assert refused.outcome == "success"
    assert [need.kind for need in refused.snapshot.unmet] == [kind]


@pytest.mark.parametrize(
    "rules, made",
    [({"allow": ["shell"]}, True), ({"yes": True}, True), ({"deny": ["shell"]}, False)],
)
def test_the_rules_of_a_resume_settle_a_parked_permission(cli, rules, made):
    start(cli, [TOUCH, DONE], when_asked="wait")
    assert resume(cli, **rules).outcome == "success"
    assert (cli.workspace / "made").exists() == made


def test_always_holds_for_a_parked_run_and_for_the_project(cli):
    touch = tool("shell", command="touch made")
    start(cli, [touch, touch, DONE], when_asked="wait")
    answer(cli, "req-1", True, always=True)
    assert resume(cli).outcome == "success"
    config = RunConfig("Go.", Binding(cli.script([touch, DONE])), when_asked="wait")
    assert run_agent_sync(config, RunInput(cli.workspace)).outcome == "success"


def test_a_granted_write_spares_a_file_that_the_person_changed_while_the_run_was_parked(cli):
    notes = cli.write("notes", "old\n")
    turns = [tool("read_file", path="notes"), tool("write_file", path="notes", content="new\n")]
    start(cli, [*turns, DONE], when_asked="wait")
    notes.write_text("mine\n")
    answer(cli, "req-1", True)
    resume(cli)
    assert notes.read_text() == "mine\n"


def test_subagents_that_ask_the_same_are_answered_one_by_one(cli):
    from tests.support.model_server import ModelServer
    from tests.support.model_turns import Reply as Says
    from tests.support.model_turns import call
    from tests.support.ports import model_options

    def model(request):
        if request.results:
            return Says(" ".join(request.results))
        if request.prompt.startswith("child"):
            return Says(calls=[call("ask", questions=[COLOUR, {"id": "size", "prompt": "Size?"}])])
        return Says(calls=[call("spawn_agent", prompt=f"child {n}") for n in (1, 2)])

    with ModelServer(model) as server:
        options = ("-m", "Go.", "--run-id", "r", "--when-asked", "wait")
        parked = cli("run", *options, *model_options(cli, server), code=3)
        assert "playbill answer r req-2.colour=VALUE req-2.size=VALUE" in parked.stdout
        cli("answer", "r", "req-2.colour=red", "req-2.size=S")
        assert "answer r colour=VALUE size=VALUE" in cli("resume", "r", code=3).stdout
        answer(cli, "req-1", {"colour": "blue", "size": "L"})
        cli("resume", "r")
    said = data(cli, "agent.finished")[-1]["text"]
    assert '{"colour": "red", "size": "S"}' in said and '{"colour": "blue", "size": "L"}' in said
    assert len(data(cli, "request.opened")) == 2


def test_a_secret_is_given_to_a_resume_and_is_never_stored(cli):
    secret = "hunter2-of-the-night"
    ask = tool("ask", questions=[{"id": "key", "prompt": "The key?", "sensitive": True}])
    store = tool("set_env", path=".env", values={"KEY": "[REDACTED:key]"})
    start(cli, [ask, store, DONE], when_asked="wait", yes=True)
    assert "playbill resume r" in cli("answer", "r", f"key={secret}", code=2).stderr
    assert resume(cli, answers={"key": secret}).outcome == "success"
    assert secret in (cli.workspace / ".env").read_text()
    assert secret not in json.dumps(cli.events("r"))


def test_a_fork_of_a_parked_run_takes_an_answer_of_its_own(cli):
    start(cli, [ASK, DONE], when_asked="wait")
    head = cli.events("r")[-1]["seq"]
    given = ProgramInput(resume="r", fork_at=head, run_id="f", answers={"colour": "red"})
    assert run_program_sync(None, given).outcome == "success"
    assert data(cli, "tool.finished", "f")[0]["output"] == '{"colour": "red"}'


def test_the_setting_and_the_argument_of_a_lone_agent(cli):
    binding, where = Binding(cli.script([ASK, DONE])), RunInput(cli.workspace)
    assert run_agent_sync(RunConfig("Go.", binding, when_asked="wait"), where).outcome == "waiting"
    with pytest.raises(UsageError, match='takes "wait" or "refuse", not True'):
        run_agent_sync(RunConfig("Go.", binding, when_asked=True), where)
    cli.home.joinpath("settings.toml").write_text('when_asked = "wait"')
    assert run_agent_sync(RunConfig("Go.", binding), where).outcome == "waiting"
    refusing = RunConfig("Go.", binding, when_asked="refuse")
    assert run_agent_sync(refusing, where).outcome == "success"
    cli.home.joinpath("settings.toml").write_text('when_asked = "park"')
    with pytest.raises(UsageError, match='"when_asked" must be "wait" or "refuse"'):
        run_agent_sync(RunConfig("Go.", binding), where)


@pytest.mark.parametrize(
    "turn, kind, value", [(ASK, "question", {"colour": "blue"}), (TOUCH, "permission", True)]
)
def test_a_control_timeout_leaves_the_request_open(cli, turn, kind, value):
    parked = start(cli, [turn, DONE], frontends=[Absent()], control_timeout=0)
    assert pending(parked) == [("req-1", kind)]
    answer(cli, "req-1", value)
    assert resume(cli).outcome == "success"
    assert [result["status"] for result in data(cli, "tool.finished")] == ["ok"]


@pytest.mark.parametrize("when_asked, outcome", [(None, "success"), ("wait", "waiting")])
def test_a_frontend_that_leaves_refuses_unless_the_run_was_told_to_wait(cli, when_asked, outcome):
    ended = start(cli, [TOUCH, DONE], frontends=[Leaver()], when_asked=when_asked)
    assert ended.outcome == outcome
    assert not (cli.workspace / "made").exists()


def test_a_signal_to_the_server_leaves_a_permission_open(cli):
    served = Served(cli, "--model", cli.script([TOUCH, DONE]), "--run-id", "r")
    served.start(program="task", message="Go.")
    cli.wait_for("request.opened", "r")
    served.process.send_signal(signal.SIGTERM)
    assert served.process.wait(PATIENCE) == 128 + signal.SIGTERM
    assert data(cli, "run.finished")[-1]["outcome"] == "waiting"
    answer(cli, "req-1", True)
    assert resume(cli).outcome == "success"
    assert (cli.workspace / "made").exists()


@pytest.mark.parametrize("way", ["--when-asked wait", "--partial-control --control-timeout 0"])
def test_a_run_keeps_its_process_for_a_background_command_and_says_so(cli, way):
    job = tool("shell", command="until test -e stop; do sleep 0.05; done", background=True)
    model = cli.script([job, ASK, DONE, DONE])
    run = cli.start("run", "-m", "Go.", "--model", model, "--run-id", "r", "--yes", *way.split())
    assert "`playbill answer r colour=VALUE`" in cli.wait_for("run.noted", "r")["data"]["text"]
    Path(cli.workspace, "stop").touch()
    assert run.wait(PATIENCE) == 3


def test_what_was_refused_is_listed_once_everywhere_until_it_is_granted(cli):
    secret = tool("read_file", path="private")
    model = cli.script([ASK, TOUCH, TOUCH, secret, DONE, TOUCH, DONE])
    cli.write("private", "")
    done = cli(
        "run", "-m", "Go.", "--model", model, "--run-id", "r", "--deny", "read_file(private)"
    )
    shown = cli.show()["unmet"]
    assert [(need["kind"], need["by"]) for need in shown] == [
        ("question", "nobody"),
        ("permission", "nobody"),
        ("permission", "rule"),
    ]
    lines = [
        "Not answered: Which colour?",
        f"Denied, as nobody answered: {shown[1]['text']}",
        "Denied by a rule: read_file(private)",
    ]
    assert [line for line in done.stdout.splitlines() if line.startswith("Unmet")] == [
        f"Unmet:   {line}" for line in lines
    ]
    for command in (["show"], ["export", "--format", "md"], ["export", "--format", "html"]):
        text = cli(*command, "r").stdout
        assert "Unmet" in text and lines[0] in text and lines[2] in text
    assert unmet(resume(cli, message="Again.", yes=True)) == [
        ("question", "Which colour?"),
        ("permission", "read_file(private)"),
    ]


@pytest.mark.parametrize(
    "options, told, untold",
    [
        ({}, ["Nobody can answer", "git status", "Edits and other commands will be denied"], []),
        (
            {"allow": ["shell(make *)"], "deny": ["shell(rm *)"]},
            ["allow: shell(make *)", "rm *"],
            [],
        ),
        ({"yes": True}, ["granted without one"], ["will be denied"]),
        ({"plan": True}, ["Nobody can answer"], ["Nobody can grant"]),
        ({"answers": {"colour": "red"}}, ["given in advance"], []),
        ({"when_asked": "wait"}, [], ["Nobody"]),
        ({"frontends": [Absent()]}, [], ["Nobody"]),
    ],
)
def test_the_model_is_told_when_nobody_is_there_and_what_it_may_do(cli, options, told, untold):
    start(cli, [DONE], **options)
    (brief,) = data(cli, "agent.briefed")
    assert [words for words in told + untold if words in brief["system"]] == told


def test_a_resume_in_mid_turn_tells_the_model_that_someone_has_come(cli):
    start(cli, [TOUCH, DONE], max_calls=1)
    assert resume(cli, max_calls=5, when_asked="wait").outcome == "success"
    assert ["Nobody is there" in brief["system"] for brief in data(cli, "agent.briefed")] == [
        True,
        False,
    ]
