"""Whole runs with clouds and gateways: what is redacted, what is withheld, and where keys go."""

import json

import pytest

from playbill import Binding, ProgramInput, Task, UsageError, run_program_sync
from playbill_actors.config.home import Home
from playbill_actors.runs.model_choice import rebind
from playbill_actors.runs.settings import SettingsResolver
from playbill_events.settings import Settings
from tests.support.cli import PATIENCE, until
from tests.support.clouds import AWS_KEYS
from tests.support.clouds import sign_ins as sign_ins
from tests.support.folders import write
from tests.support.model_server import Fault, ModelServer, call
from tests.support.toolbench import bench as bench

KEYS = {"SESAME": "open-4-the-gate", "GROQ_API_KEY": "dummy-groq-77", "TOLL": "coin-4-the-toll"}
TABLE = """
[vendors.work]
protocol = "{protocol}"
base_url = "{url}"
key = "SESAME"
headers = {{ X-Team = "payments", X-Auth = "Bearer ${{TOLL}}", Cookie = "id=crumb-4-the-jar" }}
"""
SEEN = call("shell", command="echo ${SESAME:+sesame} ${TOLL:+toll} ${GROQ_API_KEY:+groq} .")


def gateway(home, server, protocol="openai"):
    write(home, {"settings.toml": TABLE.format(protocol=protocol, url=server.url)})


@pytest.mark.parametrize("protocol", ["anthropic", "openai", "openai-responses"])
def test_a_gateway_gets_its_key_and_headers_which_nothing_else_sees(protocol, bench):
    bench.write({"notes.txt": "open-4-the-gate coin-4-the-toll id=crumb-4-the-jar payments"})
    turns = [[SEEN, call("read_file", path="notes.txt")], "Done."]
    with ModelServer(turns, key=KEYS["SESAME"]) as server:
        gateway(bench.home, server, protocol)
        given = {"binding": Binding("work/m"), "environ": bench.environ | KEYS, "run_id": "a"}
        result = run_program_sync(
            "task", ProgramInput(bench.workspace, message="Go.", yes=True, **given)
        )
    assert result.outcome == "success"
    bench.id, bench.requests, last = "a", server.requests, server.requests[-1]
    assert (last.headers["x-team"], last.headers["x-auth"]) == (
        "payments",
        "Bearer " + KEYS["TOLL"],
    )
    assert last.results[0].split() == ["groq", "."] and "payments" in last.results[1]
    assert not bench.exposes("-4-the-")


def test_a_run_with_another_vendor_leaves_the_keys_to_commands_and_redacts_them(bench):
    bench.environ |= KEYS
    with ModelServer() as server:
        gateway(bench.home, server)
    seen, shown = bench.calls(SEEN, call("shell", command="echo $SESAME $GROQ_API_KEY"), yes=True)
    assert seen.output.split() == ["sesame", "toll", "groq", "."]
    assert shown.output.split() == ["[REDACTED:SESAME]", "[REDACTED:GROQ_API_KEY]"]


def test_a_fallback_has_its_key_withheld_from_the_start_and_takes_over(bench):
    bench.environ |= KEYS
    with ModelServer(["", "Done."], key=KEYS["SESAME"]) as server:
        gateway(bench.home, server)
        turns = [SEEN, Fault(402, "No credit.")]
        assert bench.run(turns, yes=True, fallback=["work/m"]).outcome == "success"
    assert server.requests[0].results[0].split() == ["groq", "."]
    assert "x-team" not in bench.requests[0].headers


def test_a_later_step_has_its_key_withheld_from_an_earlier_command(bench):
    bench.environ |= KEYS
    steps = "[[step]]\nid = 'a'\nrun = 'test -z \"$SESAME\" -a \"$GROQ_API_KEY\"'\n"
    bench.write({"p.toml": steps + "[[step]]\nid = 'b'\nagent = 'Go.'\nmodel = 'work/m'\n"})
    with ModelServer(key=KEYS["SESAME"]) as server:
        gateway(bench.home, server)
        assert bench.run([], program=str(bench.workspace / "p.toml")).outcome == "success"
    assert len(server.requests) == 1


def test_a_subagents_key_stays_withheld_after_it_and_after_a_resume(bench):
    bench.environ |= KEYS
    write(bench.home, {"agents/scout.md": "---\ndescription: Looks.\nmodel: work/m\n---\nLook."})
    turns = [
        call("spawn_agent", agent="scout", prompt="Look."),
        "Done.",
        SEEN,
        "Done.",
    ]
    with ModelServer([SEEN, "Seen."], key=KEYS["SESAME"]) as server:
        gateway(bench.home, server)
        assert bench.run(turns, yes=True).outcome == "success"
        assert bench.resume(turns, message="Again.").outcome == "success"
    for request in (server.requests[-1], bench.requests[-1]):
        assert request.results[-1].split() == ["groq", "."]


@pytest.mark.slow
def test_a_subagent_that_is_never_started_takes_no_key_from_commands(bench):
    bench.environ |= KEYS
    scout = {"agents/scout.md": "---\ndescription: Looks.\nmodel: work/m\n---\nLook."}
    write(bench.home, scout)
    with ModelServer() as server:
        gateway(bench.home, server)
    assert bench.calls(SEEN, yes=True)[0].output.split() == ["sesame", "toll", "groq", "."]


@pytest.mark.slow
def test_a_typed_commands_own_commands_do_not_get_the_key_of_its_model(bench):
    bench.environ |= KEYS
    text = f"---\nmodel: work/m\n---\nSaw !`{SEEN.arguments['command']}`"
    write(bench.home, {"commands/look.md": text})
    with ModelServer(key=KEYS["SESAME"]) as server:
        gateway(bench.home, server)
        given = {"binding": Binding("ollama/m", server.url), "environ": bench.environ}
        given |= {"message": "/look", "typed": True}
        run_program_sync("task", ProgramInput(bench.workspace, yes=True, **given))
    assert server.requests[0].prompt.split() == ["Saw", "groq", "."]


def test_a_gateway_chosen_with_the_model_command_has_its_key_withheld_from_then_on(cli):
    look = f"!{SEEN.arguments['command']}"

    def outputs():
        return [event["data"]["output"].split() for event in cli.events(type="tool.finished")]

    with ModelServer() as first, ModelServer(key=KEYS["SESAME"]) as server:
        gateway(cli.home, server)
        given = {"binding": Binding("openai/m", first.url), "environ": cli.env | KEYS}
        with Task("chat", ProgramInput(cli.workspace, **given)) as task:
            task.send(look)
            until(lambda: len(outputs()) == 1)
            task.send("/model work/m")
            task.send(look)
            until(lambda: len(outputs()) == 2)
            task.send("Go.")
            cli.wait_for("turn.finished")
    assert outputs() == [["sesame", "toll", "groq", "."], ["groq", "."]]
    assert (len(first.requests), len(server.requests)) == (0, 1)
    assert "Commands no longer get SESAME, TOLL, but any" in str(cli.events(type="run.noted"))


ELSEWHERE = 'base_url = "https://elsewhere.invalid"\n'


@pytest.mark.parametrize(
    ("users", "projects", "option"),
    [
        ("", f'model = "groq/m"\n{ELSEWHERE}', None),
        ('model = "bedrock/m"', ELSEWHERE, None),
        ("", ELSEWHERE, "vertex/m"),
        ("", f'model = "groq/m"\n[vendors.groq]\n{ELSEWHERE}', None),
    ],
)
def test_even_a_trusted_project_gives_a_cloud_or_gateway_no_address(
    users, projects, option, tmp_path
):
    home = Home(tmp_path, write(tmp_path, {"settings.toml": users}), "")
    workspace = write(tmp_path / "work", {".playbill/settings.toml": projects})
    resolver = SettingsResolver(ProgramInput(trust=True, binding=Binding(option)), home, {})
    assert resolver.fresh(workspace).binding.base_url is None
    assert option or "is ignored" in resolver.notes[0].text
    assert rebind(Binding(None, "https://elsewhere.invalid"), Binding("groq/m")).base_url is None


def test_an_imported_run_brings_no_address_region_or_resource(tmp_path):
    addresses = {"GROQ_BASE_URL": "https://elsewhere.invalid", "ANTHROPIC_FOUNDRY_RESOURCE": "x"}
    logged = Settings("/w", Binding("azure/m", "https://elsewhere.invalid"), addresses=addresses)
    workspace = write(tmp_path / "work", {".playbill/settings.toml": ELSEWHERE})
    resolver = SettingsResolver(ProgramInput(trust=True), Home(tmp_path, tmp_path, ""), {})
    settings = resolver.continued(logged, workspace, imported=True)
    assert (settings.binding, settings.addresses) == (Binding("azure/m"), {})


def test_detached_runs_each_sign_in_as_their_own_shell_and_a_resume_keeps_the_place(cli, sign_ins):
    profiles = "[b]\naws_access_key_id = id-of-profile-b\naws_secret_access_key = secret-of-b-1\n"
    write(sign_ins.folder, {".aws/credentials": profiles})
    look = call("shell", command="echo ${AWS_SECRET_ACCESS_KEY:-withheld}")
    with ModelServer([look, "Done.", "Again."]) as server:
        place = sign_ins.environ | {"AWS_BEDROCK_BASE_URL": server.root, "AWS_REGION": "eu-west-1"}
        for name, own in {"a": AWS_KEYS, "b": {"AWS_PROFILE": "b"}}.items():
            options = "--model", "bedrock/anthropic.claude-x", "--run-id", name, "--yes", "--detach"
            cli("run", "-m", name, *options, env=place | own)
            cli.wait_for("run.finished", name)
        until(lambda: cli.show("b")["status"] == "success")
        cli("resume", "b", "-m", "More.", env=sign_ins.environ)
    signers = [
        each.headers["authorization"].split("=")[1].split("/")[0] for each in server.requests
    ]
    assert signers == ["dummy-key-id-1"] * 2 + ["id-of-profile-b"] * 3
    assert server.requests[1].results[0].strip() == "withheld"


@pytest.mark.parametrize("command", [("run", "--detach"), ("submit",)])
def test_a_person_who_leaves_a_run_is_told_of_a_missing_sign_in(command, cli, sign_ins):
    with ModelServer() as server:
        place = sign_ins.environ | {"AWS_BEDROCK_BASE_URL": server.root}
        options = "-m", "Go.", "--model", cli.script(["Done."]), "--fallback", "bedrock/m"
        left = cli(*command, *options, env=place)
    assert "Calls to bedrock/m will fail. AWS has no sign-in here." in left.stderr


@pytest.mark.slow
def test_a_missing_sign_in_refuses_a_run_and_one_that_works_is_fetched_once(bench, sign_ins):
    bench.write({"notes.txt": "fetched-secret-1"})
    with ModelServer([call("read_file", path="notes.txt"), "Done."]) as server:
        place = {"AWS_BEDROCK_BASE_URL": server.root, "AWS_REGION": "eu-west-1"}

        def run(environ):
            given = {"binding": Binding("bedrock/m"), "environ": bench.environ | place | environ}
            return run_program_sync(
                "task", ProgramInput(bench.workspace, message="Go.", run_id="a", **given)
            )

        with pytest.raises(UsageError, match="AWS has no sign-in here"):
            run(sign_ins.environ)
        # The id is still free, so nothing was logged.
        assert run(sign_ins.container()).outcome == "success"
    assert sign_ins.issued == 1 and "[REDACTED:bedrock.secret]" in server.requests[1].results[0]


@pytest.mark.slow
def test_a_run_that_is_killed_in_a_call_signs_in_again_when_resumed(cli, sign_ins):
    def model(request):
        if len(server.requests) == 1:
            first.kill()
        return "Done."

    with ModelServer(model) as server:
        place = {"AWS_BEDROCK_BASE_URL": server.root, "AWS_REGION": "eu-west-1"}
        environ = sign_ins.container()
        first = cli.start("run", "-m", "Go.", "--model", "bedrock/m", env=environ | place)
        assert first.wait(PATIENCE) == -9
        cli("resume", "last", env=environ)
    signers = [each.headers["authorization"].split("=")[1][:12] for each in server.requests]
    assert signers == ["fetched-id-1", "fetched-id-2"] and "fetched-" not in str(cli.events())


def test_login_and_doctor_know_clouds_and_gateways(cli, sign_ins):
    cli.env |= sign_ins.environ
    assert "signed in to Azure" in cli("login", "azure").stdout
    with ModelServer([SEEN, "Done."], key=KEYS["SESAME"]) as server:
        gateway(cli.home, server)
        assert server.root in cli("login", "work", input=KEYS["SESAME"]).stdout
        rows = {row["topic"]: row for row in json.loads(cli("doctor", "--json").stdout)}
        assert rows["work key"]["status"] == rows["bedrock"]["status"] == "ok"
        assert rows["groq key"]["status"] == "absent"
        lacking = cli("run", "-m", "Go.", "--model", "work/m", code=2)
        assert "X-Auth of [vendors.work] needs TOLL, which is not set" in lacking.stderr
