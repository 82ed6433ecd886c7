import socket
import sys
import tempfile

import pytest

from playbill_actors.processes.sandbox import check_sandbox
from playbill_events.errors import UsageError
from tests.support.folders import repository, write
from tests.support.model_server import call


@pytest.fixture
def confined(bench):
    try:
        check_sandbox()
    except UsageError as error:
        pytest.skip(str(error))

    def run(*commands, **options):
        calls = (call("shell", command=command) for command in commands)
        return bench.calls(*calls, **{"yes": True, "sandbox": True} | options)

    return run


def test_a_command_can_write_only_in_the_workspace(bench, confined):
    repository(bench.workspace, {"door": ("link", "..")})
    inside, scratch, *outside = confined(
        "echo in > made && git add made",
        "echo x > $(mktemp)",
        "echo out > ../escaped",
        "echo out > door/escaped",
        "echo out > ~/escaped",
        "echo out > .git/hooks/pre-commit",
        "mv .git .old",
    )
    assert (inside.status, scratch.status, bench.read("made")) == ("ok", "ok", b"in\n")
    assert [result.status for result in outside] == ["error"] * 5
    assert not list(bench.folder.rglob("escaped"))


def test_a_command_reaches_the_tests_listener_only_when_the_network_is_allowed(confined):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        code = f"import socket; socket.create_connection({listener.getsockname()})"
        command = f'{sys.executable} -c "{code}"'
        assert "ConnectionRefusedError" in confined(command)[0].output
        assert confined(command, network=True)[0].status == "ok"


def test_a_command_cannot_reach_a_unix_socket_outside_the_workspace(bench, confined):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        bench.workspace = write(f"{folder}/work", {})
        listener.bind(f"{folder}/s")
        listener.listen()
        code = "import socket; socket.socket(socket.AF_UNIX).connect('../s')"
        command = f'{sys.executable} -c "{code}"'
        assert confined(command, sandbox=False)[0].status == "ok"
        assert "ConnectionRefusedError" in confined(command)[0].output


def test_a_command_sees_neither_the_store_nor_the_users_credentials(bench, confined):
    write(bench.user, {".ssh/id": "private words", ".netrc": "private words", "notes": "plain"})
    (result,) = confined(f"cat ~/.ssh/id ~/.netrc ~/notes; ls {bench.home}")
    assert "plain" in result.output
    assert "private words" not in result.output and "store.db" not in result.output


def test_a_worktree_under_the_hidden_home_is_still_the_workspace(bench, confined):
    repository(bench.workspace, {"a": "1"})
    (result,) = confined("echo 2 > a && git status --short", worktree=True)
    assert result.output == " M a\n" and bench.read("a") == b"1"


def test_a_programs_own_commands_are_confined_too(bench, confined):
    steps = '[[step]]\nid = "s"\nrun = "touch inside; touch ../escaped"\nsandbox = true\n'
    write(bench.folder, {"p.toml": steps})
    assert bench.run([], program=str(bench.folder / "p.toml")).outcome == "failed"
    assert (bench.workspace / "inside").exists() and not (bench.folder / "escaped").exists()


def test_without_bubblewrap_the_run_is_refused(bench, monkeypatch):
    monkeypatch.setenv("PATH", str(bench.folder))
    with pytest.raises(UsageError, match="sandbox needs"):
        bench.run([call("shell", command="touch made")], yes=True, sandbox=True)
    assert not (bench.workspace / "made").exists()
