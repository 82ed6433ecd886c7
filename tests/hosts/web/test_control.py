import json
import shutil
import socket
import stat
import subprocess
import tempfile
from pathlib import Path

import pytest

from playbill_events.errors import UsageError
from playbill_hosts.web.control import ControlSocket
from tests.support.cli import PATIENCE
from tests.support.ports import command, control_client

GATE = '[[step]]\nid = "ship"\ngate = "Ship?"\nrequired = true\n'


@pytest.fixture
def path():
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        yield Path(folder, "control.sock")


def test_partial_control_takes_a_reply_from_curl_and_nothing_else(cli, path):
    if not shutil.which("curl"):
        pytest.skip("curl is not on the PATH.")
    with socket.socket(socket.AF_UNIX) as killed:
        killed.bind(str(path))
    program = cli.write("gate.toml", GATE)
    run = cli.start("run", program, "--ci", "--partial-control", "--control-socket", path)
    with control_client(path) as client:
        cli.wait_for("request.opened")
        assert stat.S_IMODE(path.stat().st_mode) == 0o600
        assert client.get("/state").json() == cli.show()
        others = [command(kind) for kind in ("cancel", "shutdown", "abort")]
        for refused in ({"text": "hi"}, command("inject", text="hi"), *others):
            assert client.post("/command", json=refused).status_code == 403
        assert client.post("/command", content=b"{").status_code == 400
        assert client.get("/command").status_code == 405

    curl = ["curl", "-sS", "--unix-socket", path, "http://run/command", "-d", '{"confirmed": true}']
    assert json.loads(subprocess.check_output(curl, timeout=PATIENCE)) == {"ok": True}
    assert run.wait(PATIENCE) == 0
    assert not path.exists()


def test_a_run_that_nobody_comes_to_parks_after_the_timeout(cli):
    program = cli.write("gate.toml", GATE)
    done = cli("run", program, "--ci", "--full-control", "--control-timeout", "0.2", code=3)
    assert not Path(done.stderr.removeprefix("Control socket: ").strip()).exists()


def test_a_path_that_cannot_serve_is_refused_and_left_alone(path):
    with pytest.raises(UsageError, match="bytes, and this one has"):
        ControlSocket(path.with_name("x" * 110), True)
    with pytest.raises(UsageError, match="no folder"):
        ControlSocket(path / "inner", True)
    with socket.socket(socket.AF_UNIX) as other:
        other.bind(str(path))
        other.listen()
        with pytest.raises(UsageError, match="another process listens"):
            ControlSocket(path, True)
    path.unlink()
    path.write_text("notes")
    with pytest.raises(UsageError, match="is no socket"):
        ControlSocket(path, True)
    assert path.read_text() == "notes"
