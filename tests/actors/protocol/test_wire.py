import json
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playbill_actors.protocol.frames import Abort, Cancel, Inject, Reply, Shutdown, Submit
from playbill_actors.protocol.port import Refused
from playbill_actors.protocol.schema import frames_schema
from playbill_actors.protocol.wire import MAX_TEXT, command_data, parse_command, read_command
from playbill_events.messages import Image

PUBLISHED = Path(__file__).parents[3] / "docs" / "frames.schema.json"
INCOMING = jsonschema.Draft202012Validator(
    {"$defs": frames_schema()["$defs"], "$ref": "#/$defs/FromFrontend"}
)

texts = st.text(min_size=1).filter(str.strip)
answers = st.booleans() | st.dictionaries(texts, texts | st.booleans() | st.lists(texts))
commands = st.one_of(
    st.builds(Submit, texts, st.sampled_from([(), (Image("image/png", "aGk="),)])),
    st.builds(Inject, texts),
    st.builds(Reply, st.none() | texts, answers, st.booleans(), st.text(), st.text(), st.text()),
    st.builds(Abort, st.text()),
    st.sampled_from([Cancel(), Shutdown()]),
)
words = st.sampled_from(
    ["kind", "data", "text", "confirmed", "id", "answer", "images", "submit", "reply", "ready"]
)
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | words,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(words, inner, max_size=3),
    max_leaves=6,
)


def test_the_published_schema_is_current():
    jsonschema.Draft202012Validator.check_schema(frames_schema())
    advice = "Run: python -m playbill_actors.protocol.schema > docs/frames.schema.json"
    assert json.loads(PUBLISHED.read_text()) == frames_schema(), advice


@settings(derandomize=True, max_examples=100, deadline=None)
@given(commands)
def test_a_command_survives_the_wire_and_fits_the_schema(command):
    assert read_command(json.dumps(command_data(command)).encode()) == command
    INCOMING.validate(command_data(command))


@settings(derandomize=True, max_examples=300, deadline=None)
@given(anything)
def test_any_json_is_a_command_or_is_refused_in_one_line(data):
    try:
        command = read_command(json.dumps(data))
    except Refused as refusal:
        assert "\n" not in str(refusal)
    else:
        assert command is None or parse_command(command_data(command)) == command


@pytest.mark.parametrize(
    ("raw", "command"),
    [
        ('{"text": "hi"}', Submit("hi")),
        ('{"confirmed": false}', Reply(None, False)),
        ('{"kind": "cancel"}', Cancel()),
        ('{"kind": "shutdown", "data": null}', Shutdown()),
        ('\ufeff {"text": "hi", "protocol": 1} ', Submit("hi")),
        ('{"text": "half \\ud83d"}', Submit("half \ufffd")),
        ('{"kind": "ready", "data": {"protocol": 1}}', None),
    ],
)
def test_shorthands_and_loose_ends_are_understood(raw, command):
    assert read_command(raw.encode()) == command


@pytest.mark.parametrize(
    ("raw", "said"),
    [
        (b'{"confirmed": "false"}', "true or false"),
        (b'{"confirmed": 1}', "true or false"),
        (b'{"confirmed": true, "text": "x"}', 'Unknown key "text"'),
        (b'{"kind": "sumbit"}', 'Did you mean "submit"?'),
        (b'{"kind": "submit", "data": {"txt": "x"}}', 'Did you mean "text"?'),
        (b'{"kind": "reply", "data": {"id": "req-1"}}', 'needs "answer"'),
        (b'{"kind": "reply", "data": {"answer": {"a": NaN}}}', "not valid JSON"),
        (b'{"kind": "ready", "data": {"protocol": 2}}', "version 2 is not supported"),
        (b'{"protocol": true, "text": "x"}', "version True is not supported"),
        (b'{"text": "  "}', "needs some text"),
        (b'{"text": "x", "images": [{"media_type": "image/png", "data": "!"}]}', "base64"),
        (b'{"text": "\xff"}', "not UTF-8"),
        (b"[" * 100_000, "not valid JSON"),
        (b'{"text": "%s"}' % (b"x" * (MAX_TEXT + 1)), "longer than the limit"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_command_is_refused_with_its_cause(raw, said):
    with pytest.raises(Refused) as refusal:
        read_command(raw)
    assert said in str(refusal.value)
