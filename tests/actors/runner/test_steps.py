import json
import shutil

import pytest

from playbill.testing import tool_call
from tests.support.folders import repository
from tests.support.programs import data_of


def test_a_command_gives_its_output_lines_and_exit_code(bench):
    take = bench.play("""
        outputs.a = "{{ steps.a }}"
        [[step]]
        id = "a"
        run = "printf 'one\\r\\n\\ntwo words\\n'; echo warning >&2; exit 4"
        ok_codes = [0, 4]
    """)
    result = take.outputs["a"]
    assert (result["lines"], result["exit_code"]) == (["one", "two words"], 4)
    assert "warning" in result["output"] and "warning" not in result["stdout"]


def test_a_failed_command_ends_the_run_and_the_failure_points_at_its_event(bench):
    take = bench.play("""
        step = [{ id = "a", run = "echo no such luck; exit 2" }, { id = "b", run = "touch b" }]
    """)
    assert (take.outcome, take.steps) == ("failed", {"a": "failed", "b": "pending"})
    assert take.failure.step == "a" and "no such luck" in take.failure.message
    assert take.events[take.failure.seq - 1].type == "command.finished"


def test_a_command_that_outlasts_its_timeout_fails(bench):
    take = bench.play('step = [{ run = "sleep 600", timeout = 0.1, ok_codes = "any" }]')
    assert take.outcome == "failed" and "timed out" in take.failure.message


def test_a_missing_folder_fails_the_step_with_its_name(bench):
    take = bench.play('step = [{ run = "true", dir = "nowhere" }]')
    assert take.outcome == "failed" and "nowhere" in take.failure.message


def test_cut_output_gives_no_lines_to_fan_out_over(bench):
    take = bench.play("""
        step = [{ id = "a", run = "seq 400000" }, { for_each = "steps.a.lines", run = "true" }]
    """)
    assert "too long" in take.failure.message


def test_a_skipped_step_reads_as_empty(bench):
    take = bench.play("""
        outputs = { skipped = "{{ steps.a.skipped }}", ran = "{{ steps.b.skipped }}" }
        outro = "[{{ steps.a.output }}]"
        step = [
          { id = "a", when = false, run = "touch a" },
          { id = "b", for_each = "steps.a.lines", run = "touch b" },
        ]
    """)
    assert take.outputs == {"skipped": True, "ran": False}
    assert data_of(take, "program.finished")[0]["outro"] == "[]"
    assert not list(bench.workspace.iterdir())


def test_stop_ends_the_run_as_a_success_even_from_a_sub_program(bench):
    bench.put('step = [{ stop = "Nothing to do" }]', "inner")
    take = bench.play('step = [{ id = "a", program = "inner" }, { id = "b", run = "false" }]')
    assert (take.outcome, take.result.reason) == ("success", "Nothing to do")
    assert take.steps["b"] == "pending"


def test_a_group_passes_its_folder_and_environment_to_its_steps(bench):
    bench.write({"sub/marker": ""})
    take = bench.play("""
        outputs = { nested = "{{ steps.g.a.output }}", flat = "{{ steps.a.output }}" }
        [[step]]
        id = "g"
        dir = "sub"
        env = { A = "outer", B = 0 }
        steps = [{ id = "a", run = "echo $A $B $(ls)", env = { A = "inner" } }]
    """)
    assert take.outputs == {"nested": "inner 0 marker", "flat": "inner 0 marker"}


def test_a_fan_out_keeps_the_order_of_its_items_and_runs_them_side_by_side(bench):
    take = bench.play("""
        outputs.all = "{{ steps.each.items | map(attribute='output') | list }}"
        [[step]]
        id = "each"
        for_each = ["first", "second"]
        parallel = 2
        timeout = 100
        run = '''
        if [ {{ index }} = 0 ]; then until [ -e second ]; do sleep 0.01; done; fi
        touch {{ item }}; echo {{ item }}'''
    """)
    assert take.outputs == {"all": ["first", "second"]}


def test_no_more_items_run_at_once_than_parallel_allows(bench):
    take = bench.play('step = [{ for_each = "range(9) | list", parallel = 3, run = "true" }]')
    running = peak = 0
    for event in take.events:
        running += {"command.started": 1, "command.finished": -1}.get(event.type, 0)
        peak = max(peak, running)
    assert peak == 3


def test_a_condition_that_reads_the_item_is_asked_of_each(bench):
    take = bench.play("""
        step = [{ id = "e", for_each = [1, 2, 3], when = "item != 2", run = "touch {{ item }}" }]
    """)
    assert [take.steps[f"e[{n}]"] for n in range(3)] == ["success", "skipped", "success"]


def test_a_fan_out_over_text_is_refused_and_not_taken_letter_by_letter(bench):
    take = bench.play("""
        step = [{ id = "a", run = "echo abc" }, { for_each = "steps.a.output", run = "true" }]
    """)
    assert "must give a list" in take.failure.message


@pytest.mark.parametrize(("keep_going", "tried"), [("false", "ab"), ("true", "abc")])
def test_a_resume_retries_only_the_items_that_did_not_succeed(bench, keep_going, tried):
    take = bench.play(f"""
        [[step]]
        id = "e"
        for_each = ["a", "b", "c"]
        keep_going = {keep_going}
        run = "printf {{{{ item }}}} >> log; [ {{{{ item }}}} != b -o -e mended ]"
    """)
    assert (take.failure.step, bench.read("log")) == ("e[1]", tried)
    bench.write({"mended": ""})
    assert bench.resume().outcome == "success"
    assert "".join(sorted(bench.read("log"))) == "abbc"


def test_a_group_repeats_as_one_and_sees_its_last_attempt(bench):
    take = bench.play("""
        outputs = { last = "{{ steps.grow.output }}", attempts = "{{ steps.g.attempts }}" }
        [[step]]
        id = "g"
        until_expr = "steps.grow.output == 'xxx'"
        attempts = 5
        steps = [{ id = "grow", run = "echo {{ previous.grow.output }}x" }]
    """)
    assert take.outputs == {"last": "xxx", "attempts": 3}


def test_running_out_of_attempts_fails_and_a_resume_gives_fresh_ones(bench):
    take = bench.play("""
        step = [{ run = "echo >> n", until = "[ $(wc -l < n) -ge 4 ]", attempts = 2 }]
    """)
    assert "Gave up after 2 attempts" in take.failure.message
    assert bench.resume().outcome == "success"


def test_a_sub_program_takes_typed_inputs_and_gives_its_outputs(bench):
    bench.put(
        """
        inputs.n.type = "integer"
        outputs.twice = "{{ inputs.n * 2 }}"
        step = [{ id = "a", run = "true" }]
        """,
        "double",
    )
    take = bench.play("""
        outputs.all = "{{ steps.d.items | map(attribute='twice') | list }}"
        step = [{ id = "d", for_each = ["2", 5], program = "double", with.n = "{{ item }}" }]
    """)
    assert take.outputs == {"all": [4, 10]}
    assert take.steps["d[1]/a"] == "success"


def test_a_resume_goes_on_inside_a_sub_program(bench):
    bench.put('step = [{ run = "echo once >> log" }, { run = "[ -e mended ]" }]', "inner")
    assert bench.play('step = [{ id = "p", program = "inner" }]').failure.step == "p/step2"
    bench.write({"mended": ""})
    assert (bench.resume().outcome, bench.read("log")) == ("success", "once\n")


def test_a_value_given_on_resume_reaches_the_sub_program_that_failed(bench):
    bench.put(
        'inputs.n = 0\nstep = [{ run = "echo >> log" }, { run = "exit {{ inputs.n }}" }]', "a"
    )
    text = 'inputs.n = 1\nstep = [{ program = "a", with.n = "{{ inputs.n }}" }]'
    assert bench.play(text).outcome == "failed"
    assert (bench.resume(values={"n": "0"}).outcome, bench.read("log")) == ("success", "\n")


def test_a_sub_program_that_ran_out_of_attempts_runs_again_on_resume(bench):
    bench.put('step = [{ run = "echo >> n" }]', "a")
    bench.play('step = [{ program = "a", until = "[ $(wc -l < n) = 2 ]", attempts = 1 }]')
    assert bench.resume().outcome == "success"


def test_a_required_program_runs_first_and_once(bench):
    bench.put('outputs.x = "set up"\nstep = [{ run = "echo setup >> log" }]', "setup")
    bench.put('requires = ["setup"]\nstep = [{ run = "echo {{ steps.setup.x }} >> log" }]', "inner")
    bench.play("""
        requires = ["setup"]
        step = [{ run = "echo main >> log" }, { for_each = [1, 2], program = "inner" }]
    """)
    assert bench.read("log").splitlines() == ["setup", "main", "set up", "set up"]


def test_the_health_checks_of_a_sub_program_run_before_any_model_call(bench):
    bench.put(
        'health = [{ run = "[ -e db ]", message = "Start the database." }]\nstep = [{run = ":"}]',
        "inner",
    )
    take = bench.play('step = [{ agent = "Spend." }, { program = "inner" }]', ["Spent."])
    assert take.failure.message.startswith("Start the database.")
    assert not data_of(take, "model.called")
    bench.write({"db": ""})
    assert bench.resume().outcome == "success"


def test_a_call_gets_arguments_in_the_workspace_and_its_value_is_recorded(bench):
    bench.put("", "unused").with_name("mine.py").write_text(
        "import os\n"
        "async def size(name, unit):\n"
        "    print('noise')\n"
        "    return {'size': os.path.getsize(name), 'unit': unit, 'env': os.environ['E']}\n"
    )
    bench.write({"f": "abc"})
    take = bench.play("""
        outputs.v = "{{ steps.c.value }}"
        step = [{ id = "c", call = "mine:size", with = { name = "f", unit = "é" }, env.E = "e" }]
    """)
    assert take.outputs == {"v": {"size": 3, "unit": "é", "env": "e"}}


def test_the_workspace_is_on_the_path_of_a_call_only_if_the_module_is_there(bench):
    bench.write({"local.py": "def f(): return 1"})
    bench.put("", "unused").with_name("probe.py").write_text(
        "from importlib.util import find_spec\ndef f(): return bool(find_spec('local'))"
    )
    take = bench.play("""
        outputs.both = "{{ [steps.a.value, steps.b.value] }}"
        step = [{ id = "a", call = "local:f" }, { id = "b", call = "probe:f" }]
    """)
    assert take.outputs == {"both": [1, False]}


@pytest.mark.skipif(not shutil.which("bwrap"), reason="bubblewrap is not installed")
def test_a_sandboxed_group_confines_its_commands_and_calls(bench):
    bench.put("", "unused").with_name("mine.py").write_text("def f(): open('called', 'w').close()")
    take = bench.play("""
        [[step]]
        sandbox = true
        steps = [{ run = "touch inside ../outside; true" }, { call = "mine:f" }]
    """)
    assert take.result.snapshot.changed_files == ("called", "inside"), take.failure
    assert not (bench.workspace.parent / "outside").exists()


@pytest.mark.parametrize(
    ("target", "words"),
    [
        ("nowhere:f", "cannot be imported"),
        ("builtins:object", "not JSON"),
        ("json:loads", "raised TypeError"),
        ("sys:exit", "ended with exit code 0"),
    ],
)
def test_a_call_that_goes_wrong_fails_its_step_and_says_how(bench, target, words):
    assert words in bench.play(f'step = [{{ call = "{target}" }}]').failure.message


def test_flags_and_an_overlay_are_logged_and_reach_the_templates(bench):
    take = bench.play(
        """
        outputs.o = "{{ steps.a.output }}"
        step = [{ id = "a", run = "echo {{ flags.tier }}{{ flags.unset }} $E" }]
        """,
        flags={"tier": "gold"},
        overlay={"tags": ["laid"], "steps": {"a": {"env": {"E": "over"}}}},
    )
    assert take.outputs == {"o": "gold over"}
    assert data_of(take, "run.started")[0]["tags"] == ["laid"]
    assert data_of(take, "program.loaded")[0]["overlay"]["tags"] == ["laid"]


def test_a_report_stays_out_of_the_workspace_unless_it_names_a_file(bench):
    text = """
        inputs.to = ""
        report = { text = "It said {{ steps.a.output }}.", file = "{{ inputs.to }}" }
        step = [{ id = "a", run = "echo hi" }]
    """
    kept = bench.play(text).result
    assert kept.artifacts.report_file.read_text() == "It said hi."
    assert not list(bench.workspace.iterdir())
    named = bench.play(text, values={"to": "out/r.md"}).result
    assert named.artifacts.report_file == bench.workspace.resolve() / "out/r.md"
    assert named.snapshot.changed_files == ("out/r.md",)


def test_a_report_that_cannot_be_written_fails_the_run_until_it_can(bench):
    bench.write({"out": "a file, not a folder"})
    take = bench.play('report = { text = "x", file = "out/r.md" }\nstep = [{ run = "true" }]')
    assert "could not be written" in take.failure.message
    bench.write({"out": None})
    assert (bench.resume().outcome, bench.read("out/r.md")) == ("success", "x")


def test_an_edited_program_keeps_the_results_of_finished_steps(bench):
    text = """
        step = [
          { id = "a", run = "echo paid >> log; echo value" },
          { id = "g", steps = [{ run = "echo inner >> log" }, { id = "b", run = "ecco" }] },
        ]
    """
    assert bench.play(text).failure.step == "g/b"
    take = bench.resume(bench.put(text.replace("ecco", "echo {{ steps.a.output }} >> log")))
    assert (take.outcome, bench.read("log")) == ("success", "paid\ninner\nvalue\n")


def test_a_fork_at_a_step_mends_it_without_repeating_those_before(bench, tmp_path):
    text = 'step = [{ id = "a", agent = "Think." }, { id = "b", run = "ecco {{ steps.a.text }}" }]'
    bench.play(text, ["thought"])
    mended = bench.put("outputs.b = '{{ steps.b.output }}'\n" + text.replace("ecco", "echo"), "new")
    take = bench.resume(mended, fork_at="b", install_dir=tmp_path / "fork")
    assert take.outputs == {"b": "thought"}
    assert len(data_of(take, "model.called")) == 1


def test_items_in_worktrees_do_not_see_each_other_and_are_merged_back(bench):
    repository(bench.workspace, {"a.txt": "a\n", "b.txt": "b\n"})
    turns = {
        f"e[{index}]": [tool_call("write_file", path=f"{name}.txt", content="new\n"), "Done."]
        for index, name in enumerate("ab")
    }
    take = bench.play(
        """
        [[step]]
        id = "e"
        for_each = ["a", "b"]
        parallel = 2
        worktree = true
        agent = "Renew {{ item }}."
        allow = ["edit_file({{ item }}.txt)"]
        until = "[ $(cat *.txt | grep -c new) = 1 ]"
        """,
        turns,
    )
    assert take.outcome == "success", take.failure
    assert bench.read("a.txt") == bench.read("b.txt") == "new\n"


def test_an_item_whose_merge_conflicts_fails_and_a_resume_does_it_on_the_merged_files(bench):
    repository(bench.workspace, {"f": "base\n"})
    take = bench.play("""
        [[step]]
        for_each = ["x", "y"]
        parallel = 2
        worktree = true
        run = "echo $(cat f) {{ item }} > f"
    """)
    assert "conflict" in take.failure.message
    assert bench.resume().outcome == "success"
    assert sorted(bench.read("f").split()) == ["base", "x", "y"]


def test_what_a_fan_out_stores_grows_in_step_with_its_items(bench):
    def stored(count):
        take = bench.play(
            f"step = [{{ for_each = 'range({count}) | list', parallel = 50, "
            "steps = [{ when = false, run = 'true' }] }]"
        )
        assert take.outcome == "success"
        return sum(len(json.dumps(event.data)) for event in take.events)

    assert stored(1000) < 11 * stored(100)
