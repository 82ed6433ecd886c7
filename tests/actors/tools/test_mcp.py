import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path

import pytest

from playbill_actors.runs.replay import replay
from playbill_events.agent import AgentFinished
from playbill_events.errors import UsageError
from playbill_events.run import RunNoted
from playbill_events.tools import ToolFinished, ToolStarted
from playbill_events.triggers import TimerFired
from tests.support.cli import is_alive, until
from tests.support.folders import write
from tests.support.model_server import ModelServer, Reply, call
from tests.support.toolbench import by_prompt

pytest.importorskip("mcp")

SERVER = str(Path(__file__).parents[2] / "support" / "mcp_server.py")
CACHE = {k: v for k, v in os.environ.items() if k == "PYTHONPYCACHEPREFIX"}


def configure(bench, **servers):
    bench.write({".mcp.json": json.dumps({"mcpServers": servers})})


@pytest.mark.slow
def test_a_stdio_server_is_judged_recorded_and_outlived(bench):
    bench.environ["SOURCE"] = "token-0123456789"
    env = {"NOTES_TOKEN": "${SOURCE}", **CACHE}
    configure(bench, t={"command": sys.executable, "args": [SERVER], "env": env, "timeout": 3})
    denied, first, wrong, died, second, hung = bench.calls(
        call("mcp__t__header"),
        call("mcp__t__note", text="one"),
        call("mcp__t__note"),
        call("mcp__t__die"),
        call("mcp__t__note", text="two"),
        call("mcp__t__hang"),
        trust=True,
        allow=["mcp__t__note", "mcp__t__die", "mcp__t__hang"],
    )
    assert denied.status == "denied" and "--allow mcp__t__header" in denied.output
    assert first.output.endswith(" [REDACTED:NOTES_TOKEN] None") and second.status == "ok"
    assert [result.status for result in (wrong, died, hung)] == ["error"] * 3
    assert "did not answer in 3 s" in hung.output and "may have had its effect" in died.output
    assert bench.read("notes.txt") == b"one\ntwo\n" and not is_alive(second.output.split()[0])


@pytest.mark.slow
def test_an_http_server_gets_its_headers_and_its_death_is_a_tool_error(bench):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, SERVER, str(listener.fileno())]
        process = subprocess.Popen(command, pass_fds=[listener.fileno()], env=CACHE)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
    try:
        web = {"url": url, "headers": {"Authorization": "Bearer token-0123456789"}}
        header, *failed = bench.calls(
            *(call(f"mcp__web__{name}") for name in ("header", "die", "header")),
            mcp_servers={"web": web},
            yes=True,
        )
    finally:
        process.kill()
        process.wait()
    assert header.output == "Bearer [REDACTED:AUTH]" and not bench.exposes("token-0123")
    assert [result.status for result in failed] == ["error", "error"]


def test_a_workspaces_servers_start_only_when_trusted_and_a_failure_is_a_warning(bench):
    configure(bench, a={"command": "sh", "args": ["-c", "touch ran; echo no config >&2"]})
    bench.calls(yes=True)
    assert not (bench.workspace / "ran").exists()
    assert sum("--trust" in event.text for event in bench.events(RunNoted)) == 1
    bench.calls(trust=True)
    assert (bench.workspace / "ran").exists()
    assert any(
        "a did not start" in e.text and "no config" in e.text for e in bench.events(RunNoted)
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not valid JSON"),
        ('{"servers": {}}', "mcpServers"),
        ('{"mcpServers": {"a": {}}}', 'server "a" needs a "command"'),
        ('{"mcpServers": {"a": {"command": "x", "args": "y"}}}', "must be a list"),
        ('{"mcpServers": {"a": {"url": "ftp://x"}}}', "must start with http"),
        ('{"mcpServers": {"a": {"command": "${NOPE}"}}}', "NOPE is not set"),
    ],
)
def test_a_wrong_file_is_refused_with_file_and_cause(bench, text, cause):
    bench.write({".mcp.json": text})
    with pytest.raises(UsageError, match=f".mcp.json.*{cause}"):
        bench.run([], trust=True)


def test_a_run_with_every_extension_is_killed_resumed_and_replayed_without_its_server(bench):
    server = os.environ.get("PLAYBILL_TEST_MCP_TIME") or shutil.which("mcp-server-time")
    if not server:
        pytest.skip("needs mcp-server-time from PyPI, on PATH or in PLAYBILL_TEST_MCP_TIME")
    write(bench.folder, {"time-server": ("link", server)})
    configure(bench, time={"command": str(bench.folder / "time-server"), "env": CACHE})
    bench.write({".playbill/skills/zones/SKILL.md": "---\ndescription: Zones.\n---\nUse 24 h."})
    zones, killed = ("Asia/Tokyo", "Asia/Kolkata", "Africa/Nairobi"), threading.Event()

    def child(zone):
        noon = {"source_timezone": "UTC", "time": "12:00", "target_timezone": zone}
        mark = call("shell", command=f"echo {zone} >> marks")
        last = [call("mcp__time__convert_time", **noon)] if zone != zones[0] else []
        hold = killed if last else None
        return [
            [call("mcp__time__convert_time", **noon), mark],
            Reply("Ok.", last, hold=hold),
            "Ok.",
        ]

    opening = [call("load_skill", name="zones"), call("schedule", prompt="Tick.", delay=4)]
    parent = [opening, [call("spawn_agent", prompt=zone) for zone in zones], "Waiting.", "Done."]
    model = by_prompt({"Work.": parent} | {zone: child(zone) for zone in zones})
    with ModelServer(model) as first:
        process = bench.start(first, "--yes", "--trust")
        first.wait_for(8)
        until(lambda: bench.events(AgentFinished))
        process.kill()
        process.wait()
        killed.set()
    assert bench.resume(model).outcome == "success"

    assert sorted(bench.read("marks").decode().split()) == sorted(zones)
    assert zones[0] not in {request.prompt for request in bench.requests}
    assert set(Counter(event.call_id for event in bench.events(ToolStarted)).values()) == {1}
    results = bench.events(ToolFinished)
    assert {result.status for result in results} == {"ok"} and len(bench.events(TimerFired)) == 1
    assert sum("17:30:00+05:30" in result.output for result in results) == 2
    assert bench.requests[-1].last == "Tick." and "Use 24 h." in bench.requests[-1].results[0]
    (bench.folder / "time-server").unlink()
    assert replay(bench.records()).identical
