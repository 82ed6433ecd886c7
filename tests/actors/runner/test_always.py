"""`always = true`: the step also runs after a failure."""

import json
import random
from itertools import count

import pytest

from playbill_actors.runner.decide import decide, decides
from playbill_events.program import CommandFinished, CommandStarted, ProgramLoaded, ProgramSource
from tests.support.decisions import Play, resumed
from tests.support.programs import data_of

NOTE = 'always = true, run = "echo [{{ failure.step }}] >> ../notes"'


def generate(dice, numbers, depth=0):
    """Steps as dicts. A command fails its first `fails` times."""
    steps = []
    for _ in range(dice.randint(1, 4 - depth)):
        step = {"id": f"s{next(numbers)}", "always": dice.random() < 0.4}
        if depth < 2 and dice.random() < 0.25:
            step["steps"] = generate(dice, numbers, depth + 1)
        steps.append(step | {"fails": dice.choice([0, 0, 0, 1, 2])})
    return steps


def spelled(steps):
    def table(step):
        told = " {{ failure.step or 0 }}" * step["always"]
        body = f"steps = {spelled(step['steps'])}" if "steps" in step else f'run = ":{told}"'
        return f'{{ id = "{step["id"]}", always = {json.dumps(step["always"])}, {body} }}'

    return f"[{', '.join(map(table, steps))}]"


def interpret(steps, done, tries, ran, at="", outer=None):
    """Python's `finally`, and a memory of what is done. Returns the path of the first failure."""
    first = None
    for step in steps:
        path, seen = at + step["id"], outer or first
        if path in done or (first and not step["always"]):
            continue
        if "steps" in step:
            failed = interpret(
                step["steps"], set() if first else done, tries, ran, f"{path}/", seen
            )
        else:
            ran.append((path, f": {seen or 0}" if step["always"] else ":"))
            tries[path] = tries.get(path, 0) + 1
            failed = path if tries[path] <= step["fails"] else None
        if not (first or failed):
            done.add(path)
        first = first or failed
    return first


def leaves(steps, at=""):
    for step in steps:
        path = at + step["id"]
        yield from leaves(step["steps"], f"{path}/") if "steps" in step else [(path, step["fails"])]


@pytest.mark.parametrize("seed", range(60))
def test_generated_programs_do_what_a_plain_interpreter_does_however_often_they_fail(seed):
    steps = generate(random.Random(seed), count())
    fails, done, tries = dict(leaves(steps)), set(), {}
    play = Play(
        lambda folds: decide(folds.program), lambda folds, record: decides(folds.program, record)
    )
    source = ProgramSource("main", "/main.toml", f"step = {spelled(steps)}")
    event = ("program", ProgramLoaded("main", (source,)))
    for _ in range(3):
        expected, ran = [], []
        first = interpret(steps, done, tries, expected)
        while isinstance((last := play.after([event])[-1])[1], CommandStarted):
            ran.append((last[0], last[1].command))
            fails[last[0]] -= 1
            event = (last[0], CommandFinished("exited", int(fails[last[0]] >= 0)))
        assert ran == expected
        assert (last[1].failure and last[1].failure.step) == first
        if first is None:
            break
        event = ("host", resumed())


@pytest.mark.parametrize(
    ("first", "outcome", "seen"),
    [
        ('run = "true"', "success", "[]"),
        ('stop = "Enough"', "success", "[]"),
        ('fail = "No"', "failed", "[a]"),
        ('gate = "Go?"', "aborted", "[a]"),
        ('for_each = [0, 1, 0], run = "exit {{ item }}"', "failed", "[a[1]]"),
    ],
)
def test_it_runs_however_the_steps_before_it_end(bench, first, outcome, seen):
    take = bench.play(f'step = [{{ id = "a", {first} }}, {{ {NOTE} }}]', answers={"a": False})
    assert (take.outcome, bench.read("../notes").strip()) == (outcome, seen)


def test_its_own_failure_hides_no_abort_even_after_the_program_is_replaced(bench):
    text = """step = [
      { id = "a", gate = "Go?" }, { always = true, fail = "Worse" },
      { id = "c", always = true, gate = "Seen {{ failure.step }}?", required = true },
    ]"""
    take = bench.play(text, answers={"a": False})
    assert (take.outcome, take.result.reason) == ("waiting", "Seen a?")
    take = bench.resume(bench.put(f"# Edited\n{text}"), answers={"c": True})
    assert (take.outcome, take.failure.step, take.steps["c"]) == ("aborted", "a", "success")


def test_each_item_and_sub_program_cleans_up_after_its_own_failure(bench):
    bench.put(
        f'inputs.n = 0\nstep = [{{ id = "x", run = "exit {{{{ inputs.n }}}}" }}, {{ {NOTE} }}]',
        "inner",
    )
    take = bench.play(f"""step = [
      {{ id = "a", for_each = [0, 1, 2], program = "inner", with.n = "{{{{ item }}}}" }},
      {{ id = "never", steps = [{{ {NOTE} }}] }},
      {{ id = "z", for_each = [1, 2], {NOTE} }},
    ]""")
    assert bench.read("../notes").split() == ["[]", *["[a[1]/x]"] * 3]
    assert (take.failure.step, take.steps["never"]) == ("a[1]/x", "pending")


def test_an_agent_is_told_of_the_failure_and_of_steps_that_never_ran(bench):
    take = bench.play(
        """step = [
          { id = "a", run = "echo 'no $(luck)'; false" }, { id = "b", run = "true" },
          { always = true, agent = "{{ failure.message }} {{ steps.b.skipped }}" },
        ]""",
        ["I see."],
    )
    [prompted] = data_of(take, "agent.prompted")
    assert prompted["text"] == "The command exited with 1. Its last line: no $(luck) true"


def test_a_failures_words_cannot_bring_a_secret_into_a_command(bench):
    take = bench.play(
        """step = [
          { agent = "Go." }, { id = "b", always = true, run = "echo {{ failure.message }} > out" },
        ]""",
        ["[ABORT] [REDACTED:DEPLOY_TOKEN]"],
        flags={"token": "k8Jq2mZx91LwP0aa"},
        environ={"DEPLOY_TOKEN": "k8Jq2mZx91LwP0aa"},
    )
    assert "the secret DEPLOY_TOKEN was removed" in data_of(take, "step.finished", "b")[0]["reason"]
    assert not (bench.workspace / "out").exists()


def test_a_cleanup_that_a_kill_cuts_short_goes_on_and_the_run_still_fails(cli):
    cli.write(
        "p.toml",
        """step = [
          { id = "a", run = "echo a >> ../log; false" },
          { id = "z", always = true, idempotent = true, run = "! mkdir ../z || kill -9 $PPID" },
        ]""",
    )
    cli("run", "p.toml", code=-9)
    cli("resume", "last", code=1)
    shown = cli.show()
    assert [step["status"] for step in shown["steps"]] == ["failed", "success"]
    assert (shown["failure"]["step"], (cli.root / "log").read_text()) == ("a", "a\n")
