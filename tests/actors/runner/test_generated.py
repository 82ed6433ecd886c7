"""Generated programs against a plain interpreter, with failures and resumes on the way."""

import json
import tempfile
from itertools import count
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.programs import Bench

MODIFIERS = {
    "items": st.none() | st.integers(0, 3),
    "parallel": st.integers(1, 3),
    "keep_going": st.booleans(),
    "skip": st.sampled_from([False, False, False, True]),
}
LEAVES = st.fixed_dictionaries({"kind": st.sampled_from(["ok", "flaky", "gate"]), **MODIFIERS})
STEPS = st.recursive(
    LEAVES,
    lambda inner: st.fixed_dictionaries(
        {
            "kind": st.sampled_from(["steps", "program"]),
            "steps": st.lists(inner, min_size=1, max_size=2),
            **MODIFIERS,
        }
    ),
    max_leaves=3,
)


def table(step, bench, numbers):
    step["id"] = name = f"s{next(numbers)}"
    keys = [f'id = "{name}"'] + ["when = false"] * step["skip"]
    if step["items"] is not None:
        keys += [f"for_each = {list(range(step['items']))}", f"parallel = {step['parallel']}"]
        keys.append(f"keep_going = {json.dumps(step['keep_going'])}")
    inner = ", ".join(table(each, bench, numbers) for each in step.get("steps", ()))
    if step["kind"] == "program":
        bench.put(f"step = [{inner}]", name)
    body = {
        "ok": f'run = "echo {name} >> ../log"',
        "flaky": f'run = "! mkdir ../{name} && echo {name} >> ../log"',
        "gate": 'gate = "Go?", required = true',
        "steps": f"steps = [{inner}]",
        "program": f'program = "{name}"',
    }
    return f"{{ {', '.join([*keys, body[step['kind']]])} }}"


def effects(step):
    own = [step["id"]] if step["kind"] in ("ok", "flaky") else []
    own += [name for each in step.get("steps", ()) for name in effects(each)]
    return [] if step["skip"] else own * (1 if step["items"] is None else step["items"])


@settings(max_examples=20)
@given(st.lists(STEPS, min_size=1, max_size=3))
def test_every_command_succeeds_exactly_once_however_often_the_run_stops(steps):
    with tempfile.TemporaryDirectory() as root, Bench(Path(root)) as bench:
        numbers = count()
        bench.write({"../log": ""})
        take = bench.play(f"step = [{', '.join(table(s, bench, numbers) for s in steps)}]")
        approvals = {f"s{number}": True for number in range(next(numbers))}
        for _ in range(len(approvals) + 1):
            if take.outcome != "success":
                take = bench.resume(answers=approvals)
        assert take.outcome == "success"
        assert set(take.steps.values()) <= {"success", "skipped"}
        assert sorted(bench.read("../log").split()) == sorted(sum(map(effects, steps), []))
