"""`playbill acp`, driven by a real client."""

import json
import shlex
import shutil
import subprocess
import threading
from pathlib import Path

import pytest

from tests.support.cli import PATIENCE, PLAYBILL
from tests.support.model_server import ModelServer, Reply, call
from tests.support.ports import model_options

ACPX = Path(__file__).parent / "node_modules" / ".bin" / "acpx"


@pytest.mark.skipif(
    not (shutil.which("node") and ACPX.exists()),
    reason="Needs node, and `npm install --prefix tests/hosts/acp`.",
)
def test_acpx_drives_a_prompt_a_permission_a_cancel_and_a_load(cli):
    turns = [
        call("shell", command="touch made"),
        "Made it.",
        Reply("Never", hold=threading.Event()),
    ]
    with ModelServer(turns) as server:
        agent = shlex.join([*PLAYBILL, "acp", *model_options(cli, server)])

        def start(*arguments):
            options = ["--agent", agent, "--format", "json", "--approve-all", "--ttl", "0.1"]
            return subprocess.Popen(
                [ACPX, *options, *arguments],
                cwd=cli.workspace,
                env=cli.env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                text=True,
            )

        def finish(process):
            output, _ = process.communicate(timeout=PATIENCE)
            assert process.returncode == 0, output
            return output

        finish(start("sessions", "new"))
        made = finish(start("prompt", "Make a file"))
        waiting = start("prompt", "Think for ever")
        server.wait_for(3)
        finish(start("cancel"))
        cancelled = finish(waiting)
        finish(start("sessions", "close"))

    assert (cli.workspace / "made").exists()
    assert "Made" in made and '"stopReason":"end_turn"' in made
    assert '"stopReason":"cancelled"' in cancelled
    [run] = json.loads(cli("runs", "--json").stdout)
    assert cli.events(run["id"], "run.resumed"), "the one run was loaded, and no other started"
    assert cli.events(run["id"], "request.answered")[0]["data"]["by"] == "editor"
