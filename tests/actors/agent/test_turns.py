"""The agent's loop, through the Python entry point and a strict model server."""

import base64
import random
import threading

import pytest

from playbill import Binding, Image, ProgramInput, RunConfig, RunInput, run_agent, run_program
from tests.support.model_server import Call, Fault, ModelServer, Reply, call

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(200))


async def work(cli, server, prompt="Go.", *, model="openai/m", window=None, images=(), **config):
    binding = Binding(model, server.url, window)
    where = RunInput(cli.workspace, images=images, environ={**cli.env, "OPENAI_API_KEY": "k" * 20})
    return await run_agent(RunConfig(prompt, binding, **config), where)


def types(cli):
    return [event["type"] for event in cli.events()]


async def test_reads_of_one_reply_start_together_and_a_write_waits_for_them(cli):
    cli.write("a", "A"), cli.write("b", "B")
    calls = [
        call("read_file", path="a"),
        call("read_file", path="b"),
        call("write_file", path="a", content="new"),
        call("read_file", path="a"),
    ]
    with ModelServer([calls, "Done."]) as server:
        result = await work(cli, server, yes=True)
    order = [kind[5] for kind in types(cli) if kind in ("tool.started", "tool.finished")]
    assert "".join(order) == "ssffsfsf"
    first, second, _, last = server.requests[1].results
    assert ("A" in first, "B" in second, "new" in last) == (True, True, True)
    assert (result.outcome, result.text) == ("success", "Done.")


async def test_unknown_tools_and_broken_arguments_get_errors_and_reused_ids_are_replaced(cli):
    cli.write("a", "A")
    turns = [
        [Call("teleport", {}, id="same"), Call("read_file", '{"path": ', id="other")],
        [Call("read_file", {"path": "a"}, id="same")],
        "Done.",
    ]
    with ModelServer(turns) as server:
        await work(cli, server)
    unknown, broken, read = server.requests[2].results
    assert "no tool 'teleport'" in unknown and "not a valid JSON" in broken and "A" in read
    replies = cli.events(type="model.replied")
    ids = [made["id"] for reply in replies for made in reply["data"]["message"]["calls"]]
    assert len(set(ids)) == 3


async def test_with_nobody_to_ask_a_write_is_denied_and_the_flag_is_named(cli):
    with ModelServer([call("write_file", path="x", content="1"), "Could not."]) as server:
        await work(cli, server)
    assert not (cli.workspace / "x").exists()
    assert "--allow" in server.requests[1].results[0] and "--yes" in server.requests[1].results[0]
    [decided] = cli.events(type="permission.decided")
    assert (decided["data"]["granted"], decided["data"]["by"]) == (False, "nobody")


async def test_a_rate_limit_is_waited_for_visibly_and_counts_as_one_call(cli):
    turns = [Reply("Done.", faults=[Fault(429, "slow down", retry_after=0.05), Fault(503, "busy")])]
    with ModelServer(turns) as server:
        result = await work(cli, server, max_calls=1)
    calls = [(e["data"]["attempt"], e["data"]["delay"]) for e in cli.events(type="model.called")]
    assert calls == [(1, 0), (2, 0.05), (3, 1.0)]
    assert (result.outcome, result.snapshot.calls) == ("success", 1)


async def test_an_outage_fails_the_run_when_patience_ends_and_a_resume_goes_on(cli):
    outage = [Fault(429, "down", retry_after=0.1)] * 3
    with ModelServer([Reply("Back.", faults=outage)]) as server:
        failed = await work(cli, server, patience=0)
        assert (failed.outcome, server.count) == ("failed", 1)
        assert "--patience" in failed.failure.message
        resumed = await run_program(None, ProgramInput(resume=failed.run_id, patience=60))
    assert resumed.run_results[0].text == "Back."
    assert [message.role for message in server.requests[-1].messages] == ["user"]


async def test_an_agent_that_gave_up_is_told_on_resume_that_things_may_have_changed(cli):
    with ModelServer(["[ABORT] the environment is broken", "Fine now."], in_order=True) as server:
        values, binding = {"test": "test -f mended"}, Binding("openai/m", server.url)
        aborted = await run_program("fix-tests", ProgramInput(cli.workspace, values, binding))
        cli.write("mended", "")
        resumed = await run_program(None, ProgramInput(resume=aborted.run_id))
    assert (aborted.outcome, resumed.outcome) == ("aborted", "success")
    assert "resumed after you gave up" in server.requests[1].messages[-2].text


async def test_a_conversation_that_is_taken_up_again_gets_the_present_project_notes(cli):
    with ModelServer(["One.", "Two."]) as server:
        first = await work(cli, server)
        cli.write("AGENTS.md", "Use tabs.")
        await run_program(None, ProgramInput(resume=first.run_id, message="More."))
    assert ["Use tabs." in request.system for request in server.requests] == [False, True]


async def test_a_refused_key_fails_at_once_naming_its_variable_and_not_its_value(cli):
    with ModelServer(key="another") as server:
        result = await work(cli, server)
    assert (result.outcome, server.count) == ("failed", 1)
    assert "OPENAI_API_KEY" in result.failure.message
    assert "k" * 20 not in str(cli.events())


def reader(reads):
    """Reads a big file so many times, whatever compaction does to its history."""
    made = []

    def turn(request):
        if not request.tools:
            return "SUMMARY of the reading"
        made.append(request)
        return call("read_file", path="big") if len(made) <= reads else "Done."

    return turn


@pytest.mark.parametrize("model", ["openai/m", "anthropic/m", "openai-responses/m"])
async def test_a_long_conversation_is_compacted_before_it_overflows(cli, model):
    cli.write("big", "some words here\n" * 600)
    with ModelServer(reader(12)) as server:
        result = await work(
            cli, server, "The TASK.", model=model, window=12_000, tools=["read_file"]
        )
    assert result.outcome == "success"
    assert len(cli.events(type="context.compacted")) >= 2
    assert max(request.size for request in server.requests) < 12_000 * 4
    assert "The TASK." in server.requests[-1].prompt and "SUMMARY" in server.requests[-1].prompt
    assert len(cli.events(type="tool.finished")) == 12


async def test_one_result_leaves_room_in_a_small_window(cli):
    cli.write("big", "some words here\n" * 3000)
    turns = [[call("read_file", path="big"), call("shell", command="cat big")], "Done."]
    with ModelServer(turns, in_order=True) as server:
        result = await work(cli, server, window=16_000, yes=True)
    read, printed = server.requests[1].results
    assert "3000 lines. Go on with" in read and "characters left out" in printed
    assert result.text == "Done." and not cli.events(type="context.compacted")


async def test_an_overflow_error_leads_to_compaction(cli):
    cli.write("a", "A")
    turns = [call("read_file", path="a"), Fault.overflow(), "SUMMARY", "Done."]
    with ModelServer(turns, in_order=True) as server:
        result = await work(cli, server)
    assert result.text == "Done." and len(server.requests[-1].messages) == 1


async def test_what_compaction_cannot_shorten_fails_clearly_after_a_few_tries(cli):
    cli.write("a", "A")
    turns = [call("read_file", path="a"), *[Fault.overflow()] * 20]
    with ModelServer(turns, in_order=True) as server:
        result = await work(cli, server)
    assert result.outcome == "failed" and "too long" in result.failure.message
    assert server.count == 5


@pytest.mark.parametrize(
    ("budget", "flag"), [({"max_calls": 2}, "--max-calls"), ({"max_tokens": 150}, "--max-tokens")]
)
async def test_a_spent_budget_parks_the_run_until_it_gets_a_larger_one(cli, budget, flag):
    turns = [Reply(calls=[call("glob", pattern="*")], usage=(90, 10))] * 3 + ["Done."]
    with ModelServer(turns) as server:
        result = await work(cli, server, **budget)
        assert (result.outcome, server.count) == ("waiting", 2)
        [request] = result.snapshot.pending
        assert request.kind == "budget" and flag in request.questions[0].prompt
        again = await run_program(None, ProgramInput(resume=result.run_id))
        assert (again.outcome, server.count, len(again.snapshot.pending)) == ("waiting", 2, 1)
        larger = dict.fromkeys(budget, 10_000)
        done = await run_program(None, ProgramInput(resume=result.run_id, **larger))
    assert (done.outcome, server.count, done.snapshot.pending) == ("success", 4, ())


def test_a_budget_of_money_parks_the_run(cli):
    turn = {"calls": [{"name": "glob", "arguments": {"pattern": "*"}}], "usage": {"cost": 0.6}}
    done = cli("run", "-m", "Go.", "--model", cli.script([turn] * 5), "--max-cost", 1, code=3)
    assert "--max-cost" in done.stdout
    assert cli.show()["usage"]["cost"] == 1.2


async def test_a_budget_of_time_stops_a_call_that_hangs(cli):
    with ModelServer([Reply("Late.", hold=(release := threading.Event()))]) as server:
        result = await work(cli, server, timeout=0.3)
        assert result.outcome == "waiting"
        assert [request.kind for request in result.snapshot.pending] == ["budget"]
        release.set()
        done = await run_program(None, ProgramInput(resume=result.run_id, timeout=600))
    assert done.run_results[0].text == "Late."


SCHEMA = {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}}


async def test_an_answer_that_misses_its_schema_is_repaired(cli):
    with ModelServer(['{"n": "one"}', 'Here [it] is:\n```json\n{"n": 1}\n```']) as server:
        result = await work(cli, server, schema=SCHEMA)
    assert result.data == {"n": 1}
    assert "$.n" in server.requests[1].last and '"integer"' in server.requests[0].system


async def test_repair_is_bounded(cli):
    with ModelServer(lambda request: "no JSON") as server:
        result = await work(cli, server, schema=SCHEMA)
    assert (result.outcome, server.count) == ("failed", 4)


async def test_markers_become_events_and_the_abort_marker_ends_the_agent(cli):
    with ModelServer(["[STATUS] Looking\nnot [NOTICE] this\n[ABORT] No such thing\r\n"]) as server:
        result = await work(cli, server)
    marked = [tuple(event["data"].values()) for event in cli.events(type="agent.signalled")]
    assert marked == [("status", "Looking"), ("abort", "No such thing")]
    assert (result.outcome, result.failure.message) == ("aborted", "No such thing")


async def test_a_reply_cut_at_the_output_limit_is_no_success_by_itself(cli):
    with ModelServer([Reply("Half", stop="length"), "Whole."]) as server:
        assert (await work(cli, server)).text == "Whole."


async def test_streamed_text_is_logged_while_the_reply_is_still_arriving(cli):
    release = threading.Event()
    watcher = threading.Thread(target=lambda: (cli.wait_for("model.streamed"), release.set()))
    watcher.start()
    with ModelServer([Reply("One two three.", pause=release)]) as server:
        await work(cli, server)
    watcher.join()
    streamed = "".join(event["data"]["text"] for event in cli.events(type="model.streamed"))
    assert streamed and "One two three.".startswith(streamed)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"AGENTS.md": "USE TABS", "CLAUDE.md": "USE SPACES"}, "TABS"),
        ({"CLAUDE.md": "USE SPACES"}, "SPACES"),
    ],
)
async def test_the_projects_notes_are_in_the_system_prompt(cli, files, expected):
    for name, text in files.items():
        cli.write(name, f"\ufeff{text}\r\n")
    with ModelServer() as server:
        await work(cli, server)
    assert server.requests[0].system.count("USE ") == 1
    assert f"\nUSE {expected}" in server.requests[0].system


async def test_notes_that_link_out_of_the_workspace_are_not_read(cli):
    (cli.root / "private").write_text("PRIVATE")
    (cli.workspace / "AGENTS.md").symlink_to(cli.root / "private")
    with ModelServer() as server:
        await work(cli, server)
    assert "PRIVATE" not in server.requests[0].system


async def test_an_image_reaches_the_model(cli):
    with ModelServer() as server:
        await work(cli, server, images=[Image("image/png", base64.b64encode(PNG).decode())])
    assert len(server.requests[0].messages[0].images) == 1


async def test_odd_text_from_the_caller_and_the_model_is_stored_and_sent(cli):
    turns = [Reply("nul \0 and half \ud83d", [call("glob", pattern="*\udc80")]), "Done."]
    with ModelServer(turns) as server:
        result = await work(cli, server, "bytes \udcff \x1b[2J")
    assert result.outcome == "success"
    assert server.requests[0].prompt == "bytes \ufffd \x1b[2J"


async def test_storage_grows_with_what_happened_and_not_with_its_square(cli):
    sizes = []
    for files in (20, 200):
        for number in range(files):
            cli.write(f"f{number}", random.Random(f"{files}/{number}").randbytes(1024).hex())
        home = cli.root / f"home-{files}"
        # A script's name is its path, and would make the size depend on where the test runs.
        with ModelServer(
            [*(call("read_file", path=f"f{n}") for n in range(files)), "Done."]
        ) as server:
            binding = Binding("openai/a-name-of-usual-length", server.url, 10**7)
            await run_agent(RunConfig("Read.", binding), RunInput(cli.workspace, home=home))
        sizes.append(sum(path.stat().st_size for path in home.glob("store.db*")))
    assert sizes[0] < 85_000 and sizes[1] < 650_000 and sizes[1] <= 11 * sizes[0]
