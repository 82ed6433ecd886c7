import sys
from pathlib import Path

import pytest

from playbill import Binding, ProgramInput, run_program_sync
from playbill_actors.permissions.parent_folders import in_paths, in_text, words_in
from playbill_actors.runs.replay import replay
from playbill_events.agent import AgentTold
from playbill_events.requests import RequestAnswered, RequestOpened
from playbill_events.run import RunForked
from playbill_events.settings import Settings
from playbill_events.tools import ToolFinished, ToolRefused, ToolStarted
from playbill_projections.run_state import RunState
from tests.support.model_server import ModelServer, call
from tests.support.toolbench import bench, by_prompt  # noqa: F401

# ruff: noqa: F811


@pytest.mark.parametrize(
    ("parent", "text", "named"),
    [
        ("/app", "cd /app && make", True),
        ("/app", "It is in /app.", True),
        ("/app", "make -C/app/src", True),
        ("/app", "OUT=/app/out make", True),
        ("/app", "python -c \"open(f'/app/{x}')\"", True),
        ("/app", "cat /a'p'p/x", True),
        ("/app", "cat //app/x", True),
        ("/app", "cd ../../app", True),
        ("/app", "cd $PWD/../../app", True),
        ("/app", "cat src/app/x ./app $PWD/app **/app https://example.org/app", False),
        ("/app", "cat /apple /app-2/x /app.bak /usr/app", False),
        ("/my work", r"cd /my\ work", True),
        ("/my work", "file:///my%20work/x", True),
        ("/my work", "cat '../../my work/x'", True),
        ("/it's", """cd '/it'"'"'s'""", True),
        ("/home/u/app", "cd ~/app", True),
        ("/home/u/app", 'cd "${HOME}/app/src"', True),
        ("/home/u/app", "cd ~/other", False),
        ("/forks", "cat /forks/one/x x", False),
        ("/forks", "cat /forks/one/../x", True),
        ("/forks", "cat /forks/one2/x", True),
    ],
)
def test_a_folder_is_named_however_it_is_spelled(parent, text, named):
    run = RunState(settings=Settings("/forks/one"), parent_folders=(parent,))
    found = in_text(run, {"a": [text]}) or in_paths(run, words_in(text), "/forks/one")
    assert found == (parent if named else "")


class Person:
    def __init__(self, answer):
        self.answer, self.asked = answer, []

    def ask(self, question):
        self.asked.append(question.prompt)
        return self.answer


def fork(bench, at, turns=(), person=None, **options):
    """Fork the latest run at a step, an event's number, or its last event of a type."""
    if isinstance(at, type):
        at = [record.seq for record in bench.records() if isinstance(record.event, at)][-1]
    parent, bench.id = bench.id, f"{bench.id}f"
    with ModelServer(turns) as server:
        options |= {"binding": Binding("openai/m", server.url), "environ": bench.environ}
        given = ProgramInput(
            bench.folder / bench.id, resume=parent, fork_at=at, run_id=bench.id, **options
        )
        result = run_program_sync(None, given, interaction=person)
    assert replay(bench.records()).divergence is None
    return result


def since_fork(bench, kind):
    events = [record.event for record in bench.records()]
    start = max(at for at, event in enumerate(events) if isinstance(event, RunForked))
    return [event for event in events[start:] if isinstance(event, kind)]


@pytest.mark.parametrize("granted", [{"yes": True}, {"allow": ["shell"]}, {}])
def test_the_call_pending_at_a_fork_is_judged_again_whatever_allowed_it(bench, granted):
    turns = [call("shell", command=f"cd {bench.workspace} && echo x > a"), "Done."]
    bench.run(turns, hooks={"interaction": Person(True)}, **granted)
    bench.write({"a": "A person's."})
    fork(bench, ToolStarted, ["Already given.", "Done."])
    assert bench.read("a") == b"A person's."
    (request,), (refused,) = since_fork(bench, RequestOpened), since_fork(bench, ToolRefused)
    assert str(bench.workspace) in request.questions[0].prompt and not request.always
    assert "Only a person" in refused.output and "--yes" not in refused.output
    (told,) = since_fork(bench, AgentTold)
    assert f"moved to {bench.folder / bench.id}" in told.text


def test_a_request_that_was_open_at_the_fork_is_asked_anew_and_a_yes_allows_it(bench):
    write = call("write_file", path=str(bench.workspace / "a"), content="x")
    bench.run([write, "Done."], hooks={"interaction": Person(False)})
    fork(bench, RequestOpened, ["Already given.", "Done."], person := Person(True))
    assert len(person.asked) == 1 and "forked from" in person.asked[0]
    assert bench.read("a") == b"x"


def test_an_approval_of_a_call_in_the_fork_s_own_folder_is_inherited(bench):
    write = call("write_file", path="a", content="x")
    bench.run([write, "Done."], hooks={"interaction": Person(True)})
    fork(bench, RequestAnswered, ["Already given.", "Done."])
    assert (bench.folder / bench.id / "a").read_text() == "x"


@pytest.mark.slow
def test_every_kind_of_call_is_guarded_in_a_fork_of_a_fork(bench):
    old, first = bench.workspace, bench.folder / "run1f"
    server = Path(__file__).parents[2] / "support/mcp_server.py"
    config = f'{{"mcpServers": {{"s": {{"command": "{sys.executable}", "args": ["{server}"]}}}}}}'
    bench.write({"a": "A person's."})
    (old / "link").symlink_to(old)
    bench.environ["HOME"] = str(bench.folder)
    bench.run(["Done."], yes=True)
    fork(bench, len(bench.records()))
    (bench.home / "mcp.json").write_text(config)
    guarded = [
        call("read_file", path=f"{old}/a"),
        call("grep", pattern="x", path="../work"),
        call("glob", pattern=f"{first}/*"),
        call("write_file", path="link/a", content="x"),
        call("write_file", path="run.sh", content=f"rm {old}/a"),
        call("edit_file", path="~/work/a", old="person", new="x"),
        call("set_env", path=f"{old}/.env", values={"A": "1"}),
        call("shell", command="cd link; rm a"),
        call("shell", command="rm $HOME/work/a", background=True),
        call("mcp__s__note", text="../work/a"),
        call("spawn_agent", prompt=f"Tidy {old}."),
    ]
    free = [
        call("update_tasks", tasks=[f"Leave {old} alone"]),
        call("shell", command=f"touch {first}f/b"),
        call("spawn_agent", prompt="Child."),
    ]
    child = [call("shell", command=f"rm {old}/a"), "Denied."]
    parent = iter([*guarded, *free, "Done."])

    def model(request):
        return by_prompt({"Child.": child})(request) if "Child." in request.prompt else next(parent)

    assert fork(bench, len(bench.records()), model, message="More.").outcome == "success"
    ended = since_fork(bench, ToolFinished | ToolRefused)
    assert [e.status for e in ended] == ["denied"] * len(guarded) + ["ok", "ok", "denied", "ok"]
    assert bench.read("a") == b"A person's."


def test_a_read_that_had_begun_in_the_parent_is_not_made_again(bench):
    bench.write({"a": "x"})
    bench.calls(call("read_file", path=str(bench.workspace / "a")))
    fork(bench, ToolStarted, ["Already given.", "Done."])
    assert [e.status for e in since_fork(bench, ToolFinished)] == ["unknown"]


HERE = "{{ steps.here.output | trim }}"


@pytest.mark.parametrize(
    "rest",
    [
        f'run = "touch {HERE}/made"',
        f'run = "touch made"\ndir = "{HERE}"',
        f"run = 'touch \"$OUT\"'\nenv = {{ OUT = '{HERE}/made' }}",
        f'run = "true"\nuntil = "touch {HERE}/made"',
        f'call = "os:mkdir"\nwith = {{ path = "{HERE}/made" }}',
        f'run = "true"\n[[report]]\nname = "r"\ntext = "x"\nfile = "{HERE}/made"',
    ],
)
def test_a_program_s_effect_on_the_parent_s_folder_waits_for_a_person(bench, rest):
    program = bench.folder / "program.toml"
    program.write_text(f'[[step]]\nid = "here"\nrun = "pwd"\n[[step]]\nid = "next"\n{rest}\n')
    assert bench.run([], program=str(program), yes=True).outcome == "success"
    made = bench.workspace / "made"
    made.rmdir() if made.is_dir() else made.unlink()

    def resume(person):
        given = ProgramInput(bench.folder / bench.id, resume=bench.id, environ=bench.environ)
        outcome = run_program_sync(None, given, interaction=person).outcome
        assert replay(bench.records()).divergence is None
        return outcome, made.exists()

    assert (fork(bench, "next").outcome, made.exists()) == ("waiting", False)
    assert resume(Person(False)) == ("aborted", False)
    assert resume(Person(True)) == ("success", True)
    if "report" not in rest:
        made.rmdir() if made.is_dir() else made.unlink()
        assert (fork(bench, RequestAnswered).outcome, made.exists()) == ("waiting", False)
