"""`playbill-provider` with the real CLIs."""

import json

import pytest

from tests.support.model_server import call
from tests.support.stand_in_cli import ask_provider

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


def invoke(vendor, env, context, **options):
    options["modelSpec"] = {"model": vendor.model}
    request = {"command": "invoke", "provider": vendor.name, "cwd": str(vendor.workspace)}
    code, reply = ask_provider(env, request | {"context": context, "options": options})
    assert code == 0 and reply["result"]["failure"] is None, reply
    return reply["result"]


def test_a_prompt_too_long_for_an_argument_gets_an_answer_that_fits_the_schema(vendor):
    answer = call("StructuredOutput", n=3) if vendor.name == "claude" else '{"n": 3}'
    with vendor.server(answer, "Done.") as server:
        prompt = "word " * 30_000 + "THE-END"
        result = invoke(vendor, vendor.environment(server), prompt, jsonSchema=SCHEMA)

    assert "THE-END" in json.dumps(server.requests[0].body)
    assert json.loads(result["events"][-1]["result"]) == {"n": 3}
    assert result["schemaMode"] == ("strict" if vendor.name in ("claude", "codex") else "prompt")


@pytest.mark.parametrize("vendor", ["claude", "codex"], indirect=True)
def test_a_session_is_resumed_by_its_id(vendor):
    with vendor.server("The first answer.", "The second.") as server:
        env = vendor.environment(server)
        session = invoke(vendor, env, "One")["sessionId"]
        invoke(vendor, env, "Two", resumeSessionId=session, autoApprove=vendor.name == "codex")

    assert "The first answer." in json.dumps(server.requests[-1].body)
