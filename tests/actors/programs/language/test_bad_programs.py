import tomllib

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playbill import UsageError
from playbill_actors.programs.find import BUILT_IN
from playbill_actors.programs.language import keys
from playbill_actors.programs.language.check import check
from playbill_actors.programs.language.parse import parse
from playbill_actors.programs.language.schema import program_schema
from playbill_actors.runner.kinds.table import KINDS
from playbill_events.program import ProgramSource

FIRST = '{ id = "first", run = "touch ran" }'
SECOND_STEPS = [
    ('run = ":", whn = "x"', 'unknown key "whn". Did you mean "when"?'),
    ('rn = ":"', 'unknown key "rn". Did you mean "run"?'),
    ('when = "true"', "it does nothing"),
    ('run = ":", agent = "x"', 'both "run" and "agent"'),
    ('run = ":", schema = {}', '"schema" is for agent steps'),
    ("run = 3", '"run" must be text'),
    ('run = ":", attempts = 2', '"attempts" needs "until"'),
    ('run = ":", for_each = [], parallel = 0', '"parallel" must be a whole number from 1'),
    ('run = ":", for_each = [], parallel = true', '"parallel" must be a whole number from 1'),
    ('run = ":", env = { "A B" = "x" }', '"env" has'),
    ('run = "{{ steps.frist.output }}"', 'no step "frist". Did you mean "first"?'),
    ('run = "{{ steps.first.outptu }}"', 'Did you mean "output"?'),
    ('run = "{{ steps.bad.output }}"', 'step "bad" has no result there'),
    ("run = ':', when = \"steps['nope'].skipped\"", '"when" reads steps.nope'),
    ('run = "{{ inputs.x }}"', 'declares no input "x"'),
    ('run = "{{ item }}"', 'no "for_each" here'),
    ('run = "{{ failure.step }}"', 'only a step with "always = true"'),
    ('run = "{{ failure.mesage }}", always = true', 'Did you mean "message"?'),
    ('run = ":", always = "yes"', '"always" must be true or false'),
    ('run = "{{ input.x }}"', 'Did you mean "inputs"?'),
    ('run = "{{ oops"', 'the template in "run" is wrong'),
    ('run = "{{ 1 | nope }}"', 'no filter "nope"'),
    ('run = ":", until_expr = "1 +"', 'the template in "until_expr" is wrong'),
    ('agent = " "', "not empty"),
    ('agent = "x", continue = "first"', '"continue" is wrong'),
    ('agent = "x", schema = { type = "objekt" }', '"schema" is no JSON Schema'),
    ('agent = "x", schema = { "$schema" = 3 }', '"schema" is no JSON Schema'),
    ('agent = "x", deny = ["shel(rm *)"]', "names no tool"),
    ('agent = "x", tools = ["reed_file"]', 'Did you mean "read_file"?'),
    ('agent = "x", model = "gpt"', "There is no back end"),
    ('agent = "x", budget = { call = 1 }', 'unknown key "call"'),
    ('ask = [{ id = "q" }]', '"prompt" is missing'),
    ('ask = [{ id = "q", prompt = "?", kind = "single" }]', '"options"'),
    ('ask = [{ id = "q", prompt = "?", options = ["a"], default = "b" }]', "not in its options"),
    ('program = "nowhere"', 'There is no program "nowhere"'),
    ('program = "main"', "a cycle: main -> main"),
    ('program = "task"', 'requires the input "message"'),
    ('program = "chat", with = { mesage = "x" }', 'Did you mean "message"?'),
    ('call = "no function"', '"call" must be "module:function"'),
]
FILES = [
    ("", "there are no steps"),
    ("step = [", "not valid TOML"),
    ('[[steps]]\nrun = ":"', 'Did you mean "step"?'),
    ('[step]\nrun = ":"', '"step" must be a list of tables'),
    (f"step = [{FIRST}, {FIRST}]", 'step "first": duplicate "id"'),
    (f"step = [{FIRST}, {{ steps = [{FIRST}] }}]", 'step "first": duplicate "id"'),
    ('step = [{ id = "a/b", run = ":" }]', '"id" must be'),
    ('step = [{ id = "host", run = ":" }]', 'the log uses this "id"'),
    ("step = [" + "{ steps = [" * 20 + FIRST + "] }" * 20 + "]", "limit of 16"),
    ("step = [" + '{ run = ":" },' * 1001 + "]", "limit of 1,000 steps"),
    ("# " + "x" * 2**20, "larger than the limit"),
    (f'inputs.n = {{ type = "integer", default = "x" }}\nstep = [{FIRST}]', "a whole number"),
    (f"outputs.x = nan\nstep = [{FIRST}]", "nan is not a number"),
    (f'outro = "{{{{ steps.no.text }}}}"\nstep = [{FIRST}]', '"outro" reads steps.no'),
    (
        'step = [{ id = "a", agent = "x" },'
        '{ agent = "y", continue = "a", for_each = [1, 2], parallel = 2 }]',
        "cannot share one conversation",
    ),
]
TYPED = """
inputs = { n = 1, on = false, names = [], size = { default = "s", choices = ["s", "l"] } }
outputs.all = "{{ inputs }}"
step = [{ run = "true" }]
"""


def refusal(bench, text, **options):
    with pytest.raises(UsageError) as caught:
        bench.play(text, **options)
    assert not list(bench.workspace.iterdir()) and "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize(("keys", "words"), SECOND_STEPS)
def test_a_wrong_step_is_named_with_its_file_before_anything_runs(bench, keys, words):
    message = refusal(bench, f'step = [{FIRST}, {{ id = "bad", {keys} }}]')
    assert 'main.toml, step "bad"' in message and words in message


@pytest.mark.parametrize(("text", "words"), FILES, ids=[words for _, words in FILES])
def test_a_wrong_file_is_named_before_anything_runs(bench, text, words):
    message = refusal(bench, text)
    assert "main.toml" in message and words in message


def test_a_cycle_through_requires_is_spelled_out(bench):
    bench.put('requires = ["main"]\nstep = [{ run = ":" }]', "other")
    assert "main -> other -> main" in refusal(bench, 'step = [{ program = "other" }]')


def test_an_overlay_gets_the_checks_of_the_file(bench):
    text = f"step = [{FIRST}]"
    assert 'no step "frist"' in refusal(bench, text, overlay={"steps": {"frist": {}}})
    assert 'unknown key "rule"' in refusal(bench, text, overlay={"rule": "x"})


def test_values_given_as_text_take_the_types_of_their_inputs(bench):
    take = bench.play(TYPED, values={"n": " 7", "on": "Yes", "names": "a, b c,"})
    expected = {"n": 7, "on": True, "names": ["a", "b c"], "size": "s", "message": ""}
    assert take.outputs["all"] == expected


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"n": "1.5"}, "a whole number"),
        ({"on": "maybe"}, "true or false"),
        ({"size": "m"}, "one of s, l"),
        ({"name": "x"}, 'Did you mean "names"?'),
    ],
)
def test_a_wrong_value_is_refused(bench, values, words):
    assert words in refusal(bench, TYPED, values=values)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_with_a_byte_order_mark_and_crlf_works(bench, encoding):
    text = 'outputs.o = "{{ steps.a.output }}"\n[[step]]\nid = "a"\nrun = """\necho é\necho b"""\n'
    assert bench.play(text.replace("\n", "\r\n").encode(encoding)).outputs == {"o": "é\nb"}


ALL_KEYS = sorted({*keys.STEP, *(key for own in KINDS.values() for key in own.keys)} - {"program"})
VALUES = ["1", "-1", "true", '""', '"a"', '"{{ item }}"', "[]", '["a"]', "[1]", "{}", "[{}]"]
VALUES += ['{ a = "b" }', '[{ id = "q", prompt = "?" }]', '[{ run = ":" }]', "2026-01-01"]
VALIDATOR = jsonschema.Draft7Validator(program_schema(KINDS))


@settings(max_examples=300)
@given(
    st.sampled_from(["run", "agent", "gate", "ask", "steps"]),
    st.sampled_from(VALUES[4:]),
    st.dictionaries(st.sampled_from(ALL_KEYS), st.sampled_from(VALUES), max_size=2),
)
def test_any_step_is_refused_cleanly_or_fits_the_published_schema(kind, body, more):
    text = "[[step]]\n" + "\n".join(f"{k} = {v}" for k, v in ({kind: body} | more).items())
    try:
        program = parse(ProgramSource("p", "p.toml", text), {}, KINDS)
        check(program, [program])
    except UsageError:
        return
    VALIDATOR.validate(tomllib.loads(text.replace("2026-01-01", '"2026-01-01"')))


def test_the_schema_takes_the_built_in_programs_and_refuses_wrong_keys():
    VALIDATOR.check_schema(VALIDATOR.schema)
    assert all(VALIDATOR.is_valid(tomllib.loads(p.read_text())) for p in BUILT_IN.glob("*.toml"))
    for wrong, _ in SECOND_STEPS[:6]:
        assert not VALIDATOR.is_valid(tomllib.loads(f"step = [{{ {wrong} }}]"))
