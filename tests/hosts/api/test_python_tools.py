import asyncio
import contextvars
import dataclasses
import json
import shutil
import sys
import threading

import pytest
import trio

from playbill import (
    AbortSignal,
    Binding,
    Image,
    ProgramInput,
    RunConfig,
    RunInput,
    UsageError,
    Workspace,
    run_agent,
    run_agent_sync,
    run_program_sync,
    tool,
)
from playbill_events.agent import AgentBriefed
from playbill_events.run import RunNoted
from playbill_events.tools import ToolFinished, ToolRefused
from tests.support import cli as script
from tests.support.folders import repository, write
from tests.support.model_server import ModelServer, Reply, call
from tests.support.stand_in_cli import stand_in
from tests.support.toolbench import bench as bench
from tests.support.toolbench import by_prompt


@tool(read_only=True)
def ticket(number: int) -> str:
    """Read a ticket."""
    return f"Ticket {number}"


@tool
def note(text: str, folder: Workspace) -> None:
    """Write a note."""
    (folder / "note.txt").write_text(text)


@pytest.fixture
def lone(tmp_path):
    """The arguments of a lone agent that calls each of these tools once, and its results."""
    results = []

    def heard(event):
        if event.type == "tool.finished":
            results.append((event.data["status"], event.data["output"]))

    def arguments(*tools, **options):
        turns = [*(script.tool(each.__name__) for each in tools), "Done."]
        write(tmp_path, {"script.json": json.dumps({"turns": turns})})
        binding = Binding(f"script/{tmp_path / 'script.json'}")
        config = RunConfig("Go.", binding, extra_tools=tools, yes=True, **options)
        return config, RunInput(write(tmp_path / "work", {}))

    arguments.heard, arguments.results = heard, results
    return arguments


def test_a_tool_is_judged_by_its_name_and_what_it_writes_is_recorded(bench):
    calls = [call("ticket", number=7), call("ticket", number="x"), call("note", text="hi")]
    tools = {"extra_tools": [ticket, note]}
    read, wrong, unasked = bench.calls(*calls, **tools)
    assert (read.output, wrong.status) == ("Ticket 7", "invalid")
    assert wrong.output == 'ticket: "number" must be a whole number.'
    assert unasked.status == "denied" and "--allow note" in unasked.output
    read, _, planned = bench.calls(*calls, **tools, plan=True, yes=True)
    assert (read.status, planned.status) == ("ok", "denied")
    outcome = bench.run([*calls, "Done."], **tools, allow=["note"], deny=["tick*"])
    assert [each.status for each in bench.events(ToolFinished | ToolRefused)][::2] == [
        "denied",
        "ok",
    ]
    assert list(outcome.snapshot.changed_files) == ["note.txt"]


def test_results_and_exceptions_are_redacted_and_cut_and_the_run_goes_on(bench):
    bench.environ["DEPLOY_TOKEN"] = secret = 'k3y"\\0123456789'

    @dataclasses.dataclass
    class Found:
        key: str
        ids: set

    @tool(read_only=True)
    def give(what: str):
        if what in ("error", "exit"):
            raise KeyError("gone") if what == "error" else SystemExit(f"no {secret}")
        image = Image("image/png", "aGk=")
        return {"data": [Found(secret, {1})], "long": "x" * 90_000, "image": image}.get(what)

    @tool(read_only=True)
    async def needs_asyncio():
        await asyncio.sleep(1)

    kinds = ("data", "long", "image", "nothing", "error", "exit")
    calls = [*(call("give", what=what) for what in kinds), call("needs_asyncio")]
    data, long, image, nothing, *failed = bench.calls(*calls, extra_tools=[give, needs_asyncio])
    assert data.output == '[{"key": "[REDACTED:DEPLOY_TOKEN]", "ids": [1]}]'
    assert len(long.output) < 31_000 and len(bench.blob(long.full)) > 31_000
    assert image.images and nothing.output == "(no output)"
    assert [each.status for each in failed] == ["error"] * 3 and not bench.exposes("0123456789'")
    assert [each.output for each in failed[:2]] == [
        "KeyError: 'gone'",
        "SystemExit: no [REDACTED:DEPLOY_TOKEN]",
    ]
    assert "runs under trio" in failed[2].output


def test_plain_functions_block_side_by_side_while_the_loop_goes_on(bench):
    meeting = threading.Barrier(3, timeout=60)

    @tool(read_only=True)
    def plain(n: int):
        meeting.wait()

    @tool(read_only=True)
    async def awaiting():
        await trio.to_thread.run_sync(meeting.wait)

    calls = [call("plain", n=1), call("plain", n=2), call("awaiting")]
    together = Reply(calls=calls)
    ended = bench.calls(together, extra_tools=[plain, awaiting])
    assert [each.status for each in ended] == ["ok"] * 3


def test_an_asyncio_callers_tool_runs_on_that_callers_loop(lone):
    user = contextvars.ContextVar("user")

    async def main():
        user.set("ada")
        answer = asyncio.get_running_loop().create_future()

        @tool
        async def waits():
            asyncio.get_running_loop().call_soon(answer.set_result, user.get())
            return await answer

        @tool
        async def exits():
            sys.exit(2)

        @tool
        async def is_cancelled():
            raise asyncio.CancelledError

        return await run_agent(*lone(waits, exits, is_cancelled), on_progress=lone.heard)

    assert asyncio.run(main()).outcome == "success"
    assert lone.results[:2] == [("ok", "ada"), ("error", "SystemExit: 2")]
    assert lone.results[2][0] == "error"


@pytest.mark.parametrize("watched", [False, True])
async def test_a_trio_callers_tool_runs_on_that_callers_loop(lone, watched):
    tokens = []

    @tool
    async def where():
        tokens.append(trio.lowlevel.current_trio_token())

    await run_agent(*lone(where), on_progress=lone.heard if watched else None)
    assert tokens == [trio.lowlevel.current_trio_token()]


def test_an_abort_cancels_an_async_tool_and_records_how_it_tidied_up(lone):
    signal = AbortSignal()

    @tool
    async def hangs(folder: Workspace):
        signal.abort("enough")
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0.1)
            (folder / "tidied").write_text("yes")

    result = asyncio.run(run_agent(*lone(hangs), signal=signal))
    assert (result.outcome, list(result.snapshot.changed_files)) == ("aborted", ["tidied"])


def test_an_abort_does_not_wait_for_a_plain_function(lone):
    signal, released = AbortSignal(), threading.Event()

    @tool
    def blocks():
        signal.abort("enough")
        released.wait()

    try:
        assert run_agent_sync(*lone(blocks), signal=signal).outcome == "aborted"
    finally:
        released.set()


def test_a_program_and_a_subagent_may_name_a_tool_and_a_resume_without_it_says_so(bench):
    steps = '{ agent = "One.", tools = ["ticket"], deny = ["note"] }, '
    steps += '{ id = "on", gate = "On?", required = true }'
    bench.write(
        {
            "p.toml": f'step = [{steps}, {{ agent = "Two." }}]',
            ".claude/agents/clerk.md": "---\ndescription: Reads.\ntools: ticket\n---\nRead.",
        }
    )
    program = str(bench.workspace / "p.toml")
    with pytest.raises(UsageError, match='no tool "ticket"'):
        bench.run([], program=program)
    assert bench.run(["Done."], program=program, extra_tools=[ticket, note]).outcome == "waiting"
    assert [each.name for each in bench.events(AgentBriefed)[0].tools] == ["ticket"]
    assert not any(each.level == "warning" for each in bench.events(RunNoted))
    turns = {
        "Two.": [call("spawn_agent", prompt="Read.", agent="clerk"), "Done."],
        "Read.": [call("ticket", number=1), "Read it."],
    }
    bench.resume(by_prompt(turns), extra_tools=[ticket], answers={"on": True})
    assert [each.output for each in bench.events(ToolFinished)] == ["Ticket 1", "Read it."]
    (warning,) = (each.text for each in bench.events(RunNoted) if each.level == "warning")
    assert "had the Python tool note, and goes on without it" in warning


@pytest.mark.slow
def test_a_fork_and_each_try_hand_a_tool_their_own_folder(bench, tmp_path):
    repository(bench.workspace, {"a": "1"})
    folders = []

    @tool
    def mark(folder: Workspace) -> None:
        folders.append(folder)
        (folder / "mark").write_text("here")

    turns, given = [call("mark"), "Done."], {"extra_tools": [mark], "allow": ["mark"]}
    assert bench.run(turns, best_of=2, until="test -f mark", **given).outcome == "success"
    assert len({bench.workspace, *folders}) == 3 and bench.read("mark") == b"here"
    bench.run(turns, **given)
    with ModelServer(turns) as server:
        given |= {"resume": bench.id, "fork_at": "task", "environ": bench.environ}
        fork = ProgramInput(tmp_path / "fork", binding=Binding(bench.model, server.url), **given)
        assert run_program_sync(None, fork).outcome == "success"
    assert folders[2:] == [bench.workspace, tmp_path / "fork"]


def test_a_run_on_a_vendor_cli_warns_that_it_is_not_offered_the_tools(tmp_path):
    environ = stand_in(tmp_path, "claude", "") | {"HOME": str(tmp_path)}
    config, events = RunConfig("Go.", Binding("cli/claude"), extra_tools=[ticket], patience=0), []
    where = RunInput(write(tmp_path / "work", {}), environ=environ)
    run_agent_sync(config, where, on_progress=events.append)
    notes = [each.data["text"] for each in events if each.type == "run.noted"]
    assert sum("not offered the Python tool ticket" in text for text in notes) == 1


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_a_sandboxed_run_warns_of_the_tools_that_it_offers(lone):
    events = []
    run_agent_sync(*lone(ticket, note, sandbox=True), on_progress=events.append)
    notes = [each.data["text"] for each in events if each.type == "run.noted"]
    assert notes == ["Tools in Python run outside the sandbox: ticket, note."]


def test_wrong_extra_tools_are_refused_before_anything_runs(tmp_path):
    def unmarked(): ...

    for given, said in [
        ({"extra_tools": ticket}, "takes a list, not one function"),
        ({"extra_tools": [unmarked]}, "cannot hold unmarked. It takes functions marked"),
        ({"extra_tools": [ticket, tool(ticket)]}, 'Two tools have the name "ticket"'),
        ({"extra_tools": [ticket], "allow": ["tiket"]}, 'names no tool. Did you mean "ticket"'),
        ({"extra_tools": [ticket], "deny": ["ticket(7)"]}, "cannot take a pattern"),
        ({"extra_tools": [ticket], "deny": ["note"]}, "names no tool"),
    ]:
        with pytest.raises(UsageError, match=said):
            run_program_sync("task", ProgramInput(tmp_path, message="Go.", **given))
        with pytest.raises(UsageError, match=said):
            run_agent_sync(RunConfig("Go.", tools=["ticket"], **given), RunInput(tmp_path))


def package(folder, name, code, entry):
    points = f"[playbill.tools]\nmine = {entry}\n"
    return write(folder, {f"{name}.py": code, f"{name}-1.dist-info/entry_points.txt": points})


@pytest.mark.parametrize(
    ("name", "code", "said"),
    [
        (
            "acme_a",
            "import absent",
            "ModuleNotFoundError: No module named 'absent'.*uninstall acme_a",
        ),
        ("acme_b", "raise SystemExit('no key')", "SystemExit: no key"),
        ("acme_c", "def ticket(): ...", "must name a @playbill.tool function"),
        ("acme_d", "import playbill\n@playbill.tool\ndef ticket(n): ...", "has no annotation"),
        ("acme_e", "import playbill\n@playbill.tool\ndef ticket(): ...", "Rename one"),
    ],
)
def test_a_broken_or_clashing_package_is_named(tmp_path, monkeypatch, name, code, said):
    monkeypatch.syspath_prepend(package(tmp_path / "site", name, code, f"{name}:ticket"))
    with pytest.raises(UsageError, match=f"package {name}.*{said}"):
        run_agent_sync(RunConfig("Go.", extra_tools=[ticket]), RunInput(tmp_path))


KILLERS = """
import os, playbill

def die_once(mark):
    if not mark.exists():
        mark.touch()
        os.kill(os.getpid(), 9)

@playbill.tool(read_only=True)
def look(folder: playbill.Workspace):
    die_once(folder.parent / "looked")
    print("chatter", flush=True)
    return "seen"

@playbill.tool
async def deploy(folder: playbill.Workspace):
    die_once(folder / "deployed")

TOOLS = [look, deploy]
"""


def test_a_packages_tools_are_settled_after_kill_9_and_replay_without_the_package(cli):
    site = {"PYTHONPATH": str(package(cli.root / "site", "acme", KILLERS, "acme:TOOLS"))}
    package(cli.workspace, "posing", "raise SystemExit", "posing:x")
    model = cli.script([script.tool("look"), script.tool("deploy"), "Done."])
    cli("run", "-m", "Go.", "--model", model, "--allow", "deploy", env=site, code=-9)
    killed = cli("resume", "last", "--json", env=site, code=-9)
    assert "chatter" in killed.stderr and "chatter" not in killed.stdout
    told = cli("resume", "last")
    assert "had the Python tools look, deploy, and goes on without them" in told.stdout
    events = cli.events()
    ended = [each["data"] for each in events if each["type"] == "tool.finished"]
    assert [each["status"] for each in ended] == ["ok", "unknown"] and ended[0]["output"] == "seen"
    briefs = [each["data"]["tools"] for each in events if each["type"] == "agent.briefed"]
    assert ["deploy" in str(tools) for tools in briefs] == [True, False]
    assert "look (acme), deploy (acme)" in cli("doctor", env=site, code=None).stdout
    assert "deployed" in cli("diff", "last").stdout
    assert "deny rule deploy" in cli("replay", "last", "--deny", "deploy", code=1).stdout
