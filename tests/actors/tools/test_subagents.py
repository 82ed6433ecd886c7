import re
import threading

import pytest
import trio

from playbill_actors.agent import actor, entry
from playbill_actors.protocol.frames import Cancel
from playbill_events.agent import AgentFinished, AgentPrompted
from playbill_events.requests import RequestOpened
from playbill_events.run import ActorCrashed, RunNoted
from playbill_events.tools import ToolFinished
from tests.support.cli import is_alive
from tests.support.model_server import Fault, Reply, call
from tests.support.toolbench import by_prompt


def spawn(prompt, **more):
    return call("spawn_agent", prompt=prompt, **more)


def test_children_work_side_by_side_each_with_a_context_of_its_own(bench):
    together = threading.Barrier(3, timeout=60)

    def model(request):
        if request.prompt == "Work.":
            return "Done." if request.replies else [spawn(name) for name in "abc"]
        together.wait()
        return f"{request.prompt} saw {len(request.messages)}"

    assert bench.run(model).outcome == "success"
    assert bench.requests[-1].results == ["a saw 1", "b saw 1", "c saw 1"]


def test_a_child_has_no_more_rights_than_its_parent_and_asks_the_same_person(bench):
    definition = "---\ndescription: Use it: always\ntools: Read, shell, write_file\n---\nBe terse."
    bench.write({".claude/agents/helper.md": definition})
    steps = '[[step]]\nid = "s"\nagent = "Work."\ntools = ["spawn_agent", "shell", "read_file"]\n'
    bench.write({"p.toml": steps + 'deny = ["shell(rm *)"]\n'})
    child = [[call("shell", command="rm p.toml"), call("shell", command="ls")], "Tried."]
    model = by_prompt({"Work.": [spawn("Child.", agent="helper"), "Done."], "Child.": child})
    bench.run(model, program=str(bench.workspace / "p.toml"))
    assert "- helper: Use it: always" in bench.requests[0].system
    last = bench.requests[2]
    assert last.tools == ["read_file", "shell"] and "Be terse." in last.system
    assert "deny rule" in last.results[0] and "--allow" in last.results[1]
    assert [event.kind for event in bench.events(RequestOpened)] == ["permission"]


def test_a_definition_chooses_the_model_only_in_a_trusted_workspace(bench):
    bench.write({".playbill/agents/cheap.md": "---\ndescription: d\nmodel: openai/small\n---\n"})
    bench.write({".playbill/agents/broken.md": "---\ndescription: d\ntools: [shel]\n---\n"})
    model = by_prompt({"Work.": [spawn("Child.", agent="cheap"), "Done."], "Child.": ["Ok."]})
    for trust, expected in ((False, "m"), (True, "small")):
        bench.run(model, trust=trust)
        assert [request.model for request in bench.requests] == ["m", expected, "m"]
    assert any('broken.md: there is no tool "shel"' in e.text for e in bench.events(RunNoted))


def test_a_child_spends_its_parents_budget_and_goes_on_after_a_resume(bench):
    child = [call("glob", pattern="*"), "Found."]
    model = by_prompt({"Work.": [spawn("Child."), "Done."], "Child.": child})
    assert bench.run(model, max_calls=2).outcome == "waiting"
    assert bench.resume(model, max_calls=4).outcome == "success"
    assert [(r.prompt, r.replies) for r in bench.requests] == [("Child.", 1), ("Work.", 1)]


def test_a_background_report_wakes_the_idle_parent(bench):
    idle = threading.Event()

    def model(request):
        if request.prompt == "Child.":
            return Reply("Found it.", hold=idle)
        if request.replies == 1:
            idle.set()
        return [spawn("Child.", background=True), "Waiting.", "Thanks."][request.replies]

    assert bench.run(model).outcome == "success"
    assert bench.requests[-1].last.endswith("(Child.) ended: ok]\nFound it.")


def test_a_childs_failure_or_crash_is_a_result_for_the_parent(bench, monkeypatch):
    brief = actor.Agent._brief

    async def crash(agent):
        if agent._state.task == "Crash.":
            raise ZeroDivisionError("by design")
        return await brief(agent)

    monkeypatch.setattr(actor.Agent, "_brief", crash)
    parent = [[spawn("Fail."), spawn("Crash.")], call("glob", pattern="*"), "Done."]
    model = by_prompt({"Work.": parent, "Fail.": [Fault(400, "no good")]})
    assert bench.run(model, max_calls=3).outcome == "waiting"
    failed, crashed = bench.requests[-1].results
    assert "no good" in failed and "ZeroDivisionError: by design" in crashed
    assert bench.resume(model, max_calls=9).outcome == "success"
    assert len(bench.events(ActorCrashed)) == 1


def test_depth_and_number_are_limited(bench, monkeypatch):
    bench.run([spawn("Deeper."), "Done."])
    assert len(bench.events(AgentPrompted)) == 1 + entry.MAX_DEPTH
    assert "may nest 3 deep" in bench.events(ToolFinished)[0].output
    monkeypatch.setattr(entry, "MAX_IN_ALL", 2)
    bench.run(by_prompt({"Work.": [[spawn("Child.")] * 3, "Done."], "Child.": ["Ok."]}))
    assert sorted(bench.requests[-1].results)[:2] == ["Ok.", "Ok."]
    assert "limit of 2" in max(bench.requests[-1].results)


def test_cancelling_the_parent_ends_its_children_and_their_commands(bench):
    pids = bench.workspace / "pids"

    class Canceller:
        name = "test"

        async def serve(self, link):
            while not pids.exists() or len(pids.read_text().split()) < 2:
                await trio.sleep(0.02)
            await link.send(Cancel())

    child = [call("shell", command="echo $$ >>pids; sleep 999")]
    parent = [[spawn("Child.", background=True), spawn("Child.")]]
    model = by_prompt({"Work.": parent, "Child.": child})
    assert bench.run(model, yes=True, hooks={"frontends": [Canceller()]}).outcome == "aborted"
    assert [event.status for event in bench.events(AgentFinished)] == ["aborted"] * 3
    assert not any(map(is_alive, pids.read_text().split()))


@pytest.mark.parametrize(
    ("lines", "tools"),
    [
        ("tools: Read, MultiEdit, Task, Teleport", ["read_file", "edit_file", "spawn_agent"]),
        ("tools:\n  - read\n  - Bash(git diff:*, git log:*)", ["read_file", "shell"]),
        ('tools: ["Read", "Write", "Grep"]\ndisallowedTools: Write', ["read_file", "grep"]),
        ("tools: []", []),
    ],
)
def test_a_definition_written_for_claude_code_loads_from_any_depth(bench, lines, tools):
    header = f'description: Examples:\n<example>\nuser: "Hi"\n</example>\ncolor: red\n{lines}'
    bench.write({".claude/agents/team/a.md": f"---\n{header}\n---\nBe terse."})
    bench.write({".claude/agents/README.md": "Our agents."})
    bench.run(by_prompt({"Work.": [spawn("Child.", agent="a"), "Done."], "Child.": ["Ok."]}))
    child = bench.requests[1]
    assert sorted(child.tools) == sorted(tools) and "Be terse." in child.system
    warned = [note.text for note in bench.events(RunNoted) if note.level == "warning"]
    doubted = re.findall(r"Teleport|Bash\(", lines)
    assert len(warned) == len(doubted) and all(map(str.__contains__, warned, doubted))
