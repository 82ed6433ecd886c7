"""Runs in the places, and with the settings, that real machines have."""

import os
import shutil
import subprocess

import pytest

from playbill import Binding, ProgramInput, RunConfig, RunInput, UsageError
from playbill import run_agent_sync as run_agent
from playbill import run_program_sync as run_program
from tests.support.cli import PLAYBILL, tool
from tests.support.model_server import ModelServer

GATE = '[[step]]\nid = "ship"\ngate = "Ship?"\nrequired = true\n'


def test_a_password_that_is_the_projects_name_leaves_its_path_alone(cli):
    folder = cli.write(
        "shopfront/.env", "POSTGRES_PASSWORD=shopfront\nAPI_KEY=k3y-k3y-k3y\n"
    ).parent
    model = cli.script([tool("shell", command="pwd; cat .env"), "Done."])
    cli("run", "-m", "Go.", "-C", folder, "--yes", "--model", model)
    output = cli.events(type="tool.finished")[0]["data"]["output"]
    assert str(folder) in output and "API_KEY=[REDACTED:API_KEY]" in output


def test_a_secret_that_is_a_word_of_the_log_is_removed_from_text_only(cli):
    words = ("workspace", "arguments", "permission", "unanswered", "executable")
    cli.write(".env", "".join(f"# secret\nTOKEN_{n}={word}\n" for n, word in enumerate(words)))
    model = cli.script([tool("shell", command="touch x"), "It was unanswered."])
    cli("run", "-m", "Go.", "--model", model)
    assert cli.events(type="request.opened")[0]["data"]["kind"] == "permission"
    assert cli.events(type="request.closed")[0]["data"]["reason"] == "unanswered"
    assert cli.events(type="agent.finished")[0]["data"]["text"] == "It was [REDACTED:TOKEN_3]."


def test_a_stand_in_password_stays_a_word_that_code_can_use(cli):
    cli.write(".env", "DB_PASSWORD=password\nURL=postgres://postgres:postgres@db/app\n")
    code = "def connect(password): return postgres(password)"
    model = cli.script([tool("write_file", path="db.py", content=code), "Done."])
    cli("run", "-m", "Go.", "--yes", "--model", model)
    assert (cli.workspace / "db.py").read_text() == code


def test_a_damaged_signing_key_is_refused_before_anything_is_logged(cli):
    program = cli.write("p.toml", GATE)
    cli("run", program, code=3)
    before, key = cli.events(), cli.home / "signing-key.pem"
    sound = key.read_text()
    key.write_text("")
    for command in (("run", program), ("resume", "last"), ("answer", "last", "ship=true")):
        assert str(key) in cli(*command, code=2).stderr
    assert cli.events() == before
    key.write_text(sound)
    cli("resume", "last", code=3)


@pytest.mark.parametrize("closed", ["<&-", ">&-", "<&- >&- 2>&-"])
def test_a_closed_standard_stream_does_not_stop_a_run(cli, closed):
    command = [*PLAYBILL, "run", "-m", "Go.", "--model", cli.script(["Done."])]
    subprocess.run(
        ["sh", "-c", f'exec "$@" {closed}', "sh", *command],
        cwd=cli.workspace,
        env=cli.env,
        check=True,
    )
    assert cli.events()[-1]["data"]["outcome"] == "success"


@pytest.fixture
def unprivileged(cli, monkeypatch):
    """`cli`, bound by the modes of files even if the tests run as root."""
    if os.geteuid() == 0:
        drop = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]
        if not shutil.which("setpriv") or subprocess.run([*drop, "true"]).returncode:
            pytest.skip("root cannot give up its privileges here")
        monkeypatch.setattr("tests.support.cli.PLAYBILL", [*drop, *PLAYBILL])
    return cli


@pytest.mark.parametrize("name", [".", "store.db"])
def test_a_read_only_store_can_be_read_and_refuses_work_with_exit_2(unprivileged, name):
    cli, program = unprivileged, unprivileged.write("p.toml", GATE)
    cli("run", program, code=3)
    (cli.home / name).chmod(0o500)
    assert "intact" in cli("verify", "last").stdout
    for command in (("run", program), ("answer", "last", "ship=true")):
        assert "read-only" in cli(*command, code=2).stderr
    (cli.home / name).chmod(0o700)
    cli("resume", "last", code=3)


def test_a_write_that_the_system_refuses_names_the_file_and_not_its_draft(unprivileged):
    (unprivileged.workspace / "kept").mkdir(mode=0o500)
    model = unprivileged.script([tool("write_file", path="kept/a.txt", content="x"), "Done."])
    told = unprivileged("run", "-m", "Go.", "--yes", "--model", model).stdout
    assert "kept/a.txt: Permission denied" in told


def test_a_workspace_behind_a_closed_folder_is_exit_2(unprivileged):
    program = unprivileged.write("p.toml", GATE)
    (unprivileged.root / "closed").mkdir(mode=0)
    done = unprivileged("run", program, "-C", "../closed/inner", code=2)
    assert "closed/inner: Permission denied" in done.stderr


@pytest.mark.parametrize(
    ("model", "complaint"), [("cli/claude", "npm install"), ("cli/opencode/x", "model")]
)
def test_a_vendor_cli_that_cannot_work_is_refused_before_a_run_exists(cli, model, complaint):
    options = ProgramInput(
        cli.workspace, {"message": "Go."}, Binding(model), environ={"PATH": ""}, home=cli.home
    )
    with pytest.raises(UsageError, match=complaint):
        run_program("task", options)
    assert not cli.events()


def test_an_empty_guide_does_not_hide_the_next_whatever_its_line_ends(cli):
    cli.write("AGENTS.md", "\n")
    cli.write("CLAUDE.md", "One.\rTwo.\r")
    run_agent(RunConfig("Go.", Binding(cli.script(["Done."]))), RunInput(cli.workspace))
    assert "(CLAUDE.md)\nOne.\nTwo." in cli.events(type="agent.briefed")[0]["data"]["system"]


def test_a_workspace_whose_path_is_not_utf8_is_refused(cli):
    folder = cli.root / os.fsdecode(b"caf\xe9")
    try:
        folder.mkdir()
    except OSError:
        pytest.skip("this file system takes only UTF-8 names")
    done = cli("run", "-m", "Go.", "--model", cli.script(["Done."]), cwd=folder, code=2)
    assert "not UTF-8" in done.stderr
    assert "no run yet" in cli("show", "last", cwd=folder, code=2).stderr


def test_last_is_the_run_in_a_worktree_made_from_here(cli):
    program = cli.write("p.toml", GATE)
    git = "git init -q && git add . && git -c user.name=a -c user.email=a@b commit -qm a"
    subprocess.run(git, shell=True, cwd=cli.workspace, check=True)
    cli("run", program, "--run-id", "here", code=3)
    cli("run", program, "--run-id", "aside", "--worktree", code=3)
    cli("answer", "last", "ship=true")
    cli("resume", "last", "--tag", "late")
    shown = cli.show()
    assert (shown["id"], shown["status"], shown["tags"]) == ("aside", "success", ["late"])
    assert "--worktree is for" in cli("fork", "last", "--at", 3, "--worktree", code=2).stderr


def test_a_resume_in_another_shell_keeps_the_endpoint_that_a_variable_gave(cli):
    with ModelServer(lambda _: "Done.") as old, ModelServer(lambda _: "Done.") as new:
        cli("run", "-m", "Go.", "--model", "openai/m", env={"OPENAI_BASE_URL": old.url})
        cli("resume", "last", "-m", "More.")
        assert (len(old.requests), len(new.requests)) == (2, 0)
        again = ("resume", "last", "-m", "More.", "--max-cost", 1)
        assert "no known price" in cli(*again, env={"OPENAI_BASE_URL": new.url}).stdout
        assert (len(old.requests), len(new.requests)) == (2, 1)


def test_a_step_with_its_own_model_follows_the_run_to_a_new_endpoint(cli):
    program = cli.write("p.toml", '[[step]]\nid = "a"\nagent = "Go."\nmodel = "openai/small"\n')
    with ModelServer() as old, ModelServer() as new:
        cli("run", program, "--model", "openai/m", "--base-url", old.url, "--max-calls", 0, code=3)
        cli("resume", "last", "--base-url", new.url, "--max-calls", 1)
        assert (len(old.requests), len(new.requests)) == (0, 1)


@pytest.mark.parametrize(
    ("config", "complaint"),
    [
        ({"tools": ["shel"]}, 'Did you mean "shell"'),
        ({"tools": "shell"}, "takes a list"),
        ({"schema": {"type": "text"}}, "no JSON Schema"),
        ({"schema": "object"}, "no JSON Schema"),
        ({"binding": "openai/m"}, "takes a Binding"),
    ],
)
def test_a_wrong_config_is_refused_before_a_run_exists(cli, config, complaint):
    config = {"binding": Binding(cli.script(["Done."]))} | config
    with pytest.raises(UsageError, match=complaint):
        run_agent(RunConfig("Go.", **config), RunInput(cli.workspace))
    assert not cli.events()


@pytest.mark.parametrize(
    ("start", "complaint"),
    [
        (lambda: run_program("task", {"message": "Go."}), "Give a ProgramInput, not a dict"),
        (lambda: run_agent("Go."), "Give a RunConfig, not a str"),
        (lambda: run_agent(RunConfig("Go."), "."), "Give a RunInput, not a str"),
        (lambda: run_agent(RunConfig("Go."), RunInput(images="a.png")), "takes a list"),
        (lambda: run_agent(RunConfig("Go."), RunInput(images=["none.png"])), "none.png"),
    ],
)
def test_an_argument_of_the_wrong_kind_is_refused_with_the_right_one(cli, start, complaint):
    with pytest.raises(UsageError, match=complaint):
        start()


@pytest.mark.parametrize(
    "wrong",
    [
        *({"tags": "nightly"}, {"flags": {"at": object()}}, {"yes": "no"}, {"tags": [1]}),
        *({"max_calls": "3"}, {"answers": "a.toml"}, {"values": None}, {"allow": [None]}),
        *({"run_id": 7}, {"images": "a.png"}, {"images": [b"PNG"]}),
    ],
)
def test_wrong_orders_are_refused_before_a_run_exists(cli, wrong):
    with pytest.raises(UsageError, match=next(iter(wrong))):
        run_program(cli.write("p.toml", GATE), ProgramInput(cli.workspace, **wrong))
    assert not cli.events()


def test_python_takes_a_picture_by_its_path(cli):
    (picture := cli.root / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n")
    model = Binding(cli.script(["Seen."]))
    run_program("task", ProgramInput(cli.workspace, {}, model, message="Look.", images=[picture]))
    [given] = cli.events(type="input.received")
    assert given["data"]["images"][0]["media_type"] == "image/png"
