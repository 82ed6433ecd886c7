import pytest

from playbill import Binding, Credentials, ProgramInput, run_program_sync
from playbill.testing import tool_call
from tests.support.model_server import ModelServer
from tests.support.programs import data_of

GUARDED = """
    [[step]]
    id = "fix"
    agent = "Fix it."
    protect = ["tests/**"]
    allow = ["shell", "edit_file(**)"]
"""


def test_until_shows_the_same_agent_the_failure_and_ignores_its_word(bench):
    take = bench.play(
        """
        [[step]]
        id = "fix"
        agent = "Make the file."
        until = "cat wanted"
        allow = ["write_file(wanted)"]
        """,
        ["It is done.", tool_call("write_file", path="wanted", content=""), "Now it is."],
    )
    first, second = take.prompts["fix"]
    assert (take.outcome, first) == ("success", "Make the file.")
    assert "No such file" in second and "exited with 1" in second


def test_a_prompt_that_reads_previous_is_filled_in_anew(bench):
    take = bench.play(
        """
        [[step]]
        id = "a"
        agent = "Count{% if previous %} on from {{ previous.text }}{% endif %}."
        until_expr = "steps.a.text == '2'"
        """,
        ["1", "2"],
    )
    assert take.prompts["a"] == ["Count.", "Count on from 1."]


def test_an_answer_under_a_schema_is_repaired_and_becomes_data(bench):
    take = bench.play(
        """
        outputs.first = "{{ steps.a.data.items[0] }}"
        [[step]]
        id = "a"
        agent = "List."
        schema = { type = "object", required = ["items"] }
        """,
        ["Here you are!", '{"items": [7]}'],
    )
    assert take.outputs == {"first": 7}


def test_continue_goes_on_with_the_earlier_conversation(bench):
    take = bench.play(
        """
        outputs.b = "{{ steps.b.text }}"
        step = [{ id = "a", agent = "One." }, { id = "b", agent = "Two.", continue = "a" }]
        """,
        {"a": ["first", "second"]},
    )
    assert take.outputs == {"b": "second"}
    assert [call["messages"] for call in data_of(take, "model.called", "a/agent")] == [1, 3]


def test_a_protected_file_cannot_be_edited_by_a_tool(bench):
    bench.write({"tests/t.py": "real"})
    take = bench.play(GUARDED, [tool_call("write_file", path="tests/t.py", content="x"), "Hm."])
    assert (take.outcome, bench.read("tests/t.py")) == ("success", "real")
    assert data_of(take, "tool.refused")[0]["status"] == "denied"


@pytest.mark.parametrize("command", ["rm tests/t.py", "touch tests/new.py", "cp other tests/t.py"])
def test_a_protected_file_changed_by_a_command_fails_the_step(bench, command):
    bench.write({"tests/t.py": "real", "other": "fake"})
    take = bench.play(GUARDED, [tool_call("shell", command=command), "Done."])
    assert "Protected files were changed: tests/" in take.failure.message


def test_a_resume_does_not_launder_a_change_to_a_protected_file(bench):
    bench.write({"tests/t.py": "real"})
    bench.play(GUARDED, [tool_call("shell", command="rm tests/t.py"), "Done.", "Yes.", "Yes."])
    assert bench.resume().outcome == "failed"
    bench.write({"tests/t.py": "real"})
    assert bench.resume().outcome == "success"


def test_code_that_rewrites_protected_files_during_the_check_is_caught(bench):
    bench.write({"tests/t.py": "real", "hook.sh": ""})
    hook = tool_call("write_file", path="hook.sh", content="echo fake > tests/t.py")
    take = bench.play(GUARDED + 'until = "sh hook.sh"', [hook, "Done."])
    assert "Protected files were changed" in take.failure.message


def test_caches_beside_protected_files_are_no_change(bench):
    made = tool_call("shell", command="mkdir -p tests/__pycache__ && touch tests/__pycache__/t.pyc")
    take = bench.play(GUARDED + 'until = "touch tests/result.xml"', [made, "Done."])
    assert take.outcome == "success"


@pytest.mark.parametrize(
    ("reply", "message"),
    [("[ABORT] There is NO  lock file here", "Run npm install."), ("[ABORT] bored", "bored")],
)
def test_an_abort_marker_becomes_the_message_of_its_case(bench, reply, message):
    take = bench.play(
        """
        abort = [{ match = "no lock file", message = "Run npm install." }]
        step = [{ agent = "Go." }]
        """,
        [reply],
    )
    assert (take.outcome, take.failure.message) == ("aborted", message)
    assert "[ABORT] no lock file" in data_of(take, "agent.briefed")[0]["system"]


def test_rules_of_the_program_and_the_step_add_up_and_reach_a_sub_program(bench):
    bench.put('step = [{ agent = "Go.", rules = "Be brief.", tools = ["read_*"] }]', "inner")
    take = bench.play(
        'rules = ["Write French."]\ndeny = ["shell"]\nstep = [{ program = "inner" }]', ["Oui."]
    )
    [brief] = data_of(take, "agent.briefed")
    assert "Write French." in brief["system"] and "Be brief." in brief["system"]
    assert [tool["name"] for tool in brief["tools"]] == ["read_file"]
    assert data_of(take, "agent.prompted")[0]["spec"]["rules"]["deny"] == ["shell"]


def test_a_step_that_spends_its_own_budget_parks_the_run(bench):
    look = tool_call("glob", pattern="*")
    take = bench.play('step = [{ agent = "Go.", budget.calls = 1 }]', [look, "Done."])
    assert (take.outcome, take.result.snapshot.pending[0].kind) == ("waiting", "budget")
    assert bench.resume(max_calls=10).outcome == "success"


def test_a_step_has_its_own_model_at_the_endpoint_of_the_run(bench):
    program = bench.put('step = [{ agent = "A." }, { agent = "B.", model = "openai/other" }]')
    with ModelServer(["Yes."]) as server:
        options = ProgramInput(bench.workspace, binding=Binding("openai/usual", server.url))
        assert run_program_sync(program, options).outcome == "success"
    assert [request.model for request in server.requests] == ["usual", "other"]


def test_the_endpoint_of_the_run_is_not_used_for_another_vendor(bench):
    bench.write({"turns.json": '["Yes."]'})
    program, seen = bench.put('step = [{ agent = "A.", model = "script/turns.json" }]'), []
    options = ProgramInput(bench.workspace, binding=Binding("openai/m", "http://127.0.0.1:9/v1"))
    assert run_program_sync(program, options, on_progress=seen.append).outcome == "success"
    [prompted] = [p.event.data for p in seen if p.event.type == "agent.prompted"]
    assert prompted["spec"]["binding"]["base_url"] is None


def test_after_a_model_error_a_resume_goes_on_without_saying_the_prompt_again(bench):
    assert bench.play('step = [{ id = "a", agent = "Go." }]', [{"error": "auth"}]).failure
    bench.script(["Done."])
    take = bench.resume()
    assert (take.outcome, take.prompts["a"]) == ("success", ["Go.", ""])


def test_a_message_after_the_end_goes_to_the_agent_that_can_act(bench):
    bench.play(
        """
        step = [
          { id = "a", agent = "Build." },
          { id = "b", agent = "Judge.", read_only = true },
          { run = "echo once >> log" },
        ]
        """,
        {"a": ["Built.", "More.", "Again."], "b": ["Fine."]},
    )
    bench.resume(message="And more.")
    take = bench.resume(message="Once more.")
    assert [done["text"] for done in data_of(take, "agent.finished", "a/agent")][-1] == "Again."
    assert (take.steps["follow-up.2"], bench.read("log")) == ("success", "once\n")


def test_a_follow_up_that_failed_is_taken_up_by_the_next_resume(bench):
    bench.play('step = [{ stop = "Enough." }, { run = "touch never" }]', [{"error": "auth"}])
    assert bench.resume(message="Hello?").outcome == "failed"
    bench.script(["Hello."])
    take = bench.resume()
    assert (take.outcome, take.result.run_results[0].text) == ("success", "Hello.")
    assert not (bench.workspace / "never").exists()


LATE_MODEL = """
inputs.m.default = "anthropic/m"
step = [
  { id = "wait", gate = "Go on?", required = true },
  { id = "late", program = "inner", with.model = "{{ inputs.m }}", when = "steps.wait.approved" },
  { id = "end", gate = "Done?", required = true },
]
"""
INNER = """
inputs.model = {}
step = [{ id = "judge", agent = "Judge.", model = "{{ inputs.model }}" }]
"""


def test_a_missing_key_of_a_later_step_is_a_warning_until_that_step_is_over(cli):
    cli.write("main.toml", LATE_MODEL), cli.write("inner.toml", INNER)
    cli.env["PLAYBILL_MODEL"] = cli.script([])
    checked = cli("check", "main.toml")
    assert "Step late/judge" in checked.stderr and "ANTHROPIC_API_KEY" in checked.stderr
    warning = "Warning: The run will stop if it reaches step late/judge."
    assert warning in cli("run", "main.toml", code=3).stdout
    assert warning in cli("resume", "last", code=3).stdout
    assert warning not in cli("resume", "last", env={"ANTHROPIC_API_KEY": "dummy"}, code=3).stdout
    cli("answer", "last", "wait=false")
    cli("resume", "last", code=3)
    assert warning not in cli("resume", "last", code=3).stdout
    other = cli("run", "main.toml", "--set", f"m={cli.script([])}", code=3)
    assert "Warning" not in other.stdout


@pytest.mark.parametrize(("variable", "warnings"), [("ANTHROPIC_API_KEY", 0), ("OTHER_KEY", 1)])
def test_a_key_that_the_caller_provides_is_not_missed(cli, variable, warnings):
    class Provider:
        def resolve(self, program_id):
            return Credentials(secrets={variable: "a-dummy-key"})

    cli.write("inner.toml", INNER)
    options = ProgramInput(cli.workspace, binding=Binding(cli.script([])))
    run_program_sync(cli.write("main.toml", LATE_MODEL), options, credentials=Provider())
    assert len(cli.events(type="run.noted")) == warnings


KEPT = """
inputs.word.default = "good"

[[step]]
dir = "app"

[[step.steps]]
id = "fix"
agent = "Fix it."
allow = ["shell"]
until = "echo checked >> ../checks; grep -q {{ inputs.word }} state"
attempts = 2
protect = ["spec"]
"""


def says(command):
    return [tool_call("shell", command=command), "Done."]


def test_a_follow_up_that_changes_files_is_held_to_the_check_of_its_step(bench):
    bench.write({"app/state": "good"})
    turns = ["Fixed.", "Because.", *says("echo bad > state"), *says("echo good > state")]
    bench.play(KEPT, [*turns, *says("echo bad > state"), "No.", "No!", *says("echo good > state")])
    assert bench.resume(message="Why?").outcome == "success"
    assert bench.read("checks").count("checked") == 1
    take = bench.resume(message="Change it.")
    assert take.outcome == "success" and "exited with 1" in take.prompts["follow-up.2"][1]
    assert "Gave up after 2 attempts" in bench.resume(message="Break it.").failure.message
    assert bench.resume(message="Mend it.").outcome == "success"
    assert bench.read("app/state") == "good\n"


def test_a_follow_up_may_not_change_what_its_step_protects(bench):
    bench.write({"app/state": "good", "app/spec": "strict"})
    bench.play(KEPT, ["Fixed.", *says("rm spec")])
    assert "Protected files were changed: app/spec" in bench.resume(message="More.").failure.message


def test_an_agent_is_told_that_its_work_went_with_its_copy(bench):
    program = """
        [[step]]
        id = "each"
        for_each = ["a"]
        worktree = true
        agent = "Write it."
        allow = ["shell"]
        until = "test -f b"
        attempts = 1
    """
    assert bench.play(program, [*says("touch a"), *says("touch b")]).outcome == "failed"
    first, second = bench.resume().prompts["each[0]"]
    assert first == "Write it." and "fresh copy" in second and second.endswith(first)


@pytest.mark.parametrize("prompt", ["Fix it.", "Fix it. {{ previous.check.output }}"])
def test_a_resume_shows_the_failure_with_which_a_step_ran_out_of_attempts(bench, prompt):
    program = f"""
        [[step]]
        id = "fix"
        agent = "{prompt}"
        until = "echo x >> tries; echo try $(wc -l < tries); test $(wc -l < tries) = 3"
        attempts = 2
    """
    assert bench.play(program, ["Done."] * 3).outcome == "failed"
    take = bench.resume()
    told = take.prompts["fix"][-1]
    assert take.outcome == "success" and "Fix it." in told
    assert told.count("try 2") == 1 and "try 1" not in told


@pytest.mark.parametrize(
    ("step", "named"),
    [
        ('agent = "Go.", attempts = 1, until = "ls -d\xa0."', "no-break space (U+00A0)"),
        ('run = "ls\u202f-l"', "narrow no-break space (U+202F)"),
        ("""agent = "Go.", attempts = 1, until = "test -d 'a\xa0b'" """, ""),
        ('run = "echo a\xa0b; false"', ""),
    ],
)
def test_a_command_that_fails_names_a_space_that_is_none_to_the_shell(bench, step, named):
    message = bench.play(f"step = [{{ {step} }}]", ["Done."]).failure.message
    assert f"The command has a {named}" in message if named else "space" not in message
