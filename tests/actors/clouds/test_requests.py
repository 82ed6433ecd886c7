"""Our requests, beside those that the vendors' own SDKs send to the same server."""

import json
import re
from datetime import datetime
from functools import partial

import pytest
import trio

from playbill_events.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from tests.support.backends import talking
from tests.support.clouds import AWS_KEYS
from tests.support.clouds import sign_ins as sign_ins
from tests.support.model_server import ModelServer, Raw, call

KEY = "dummy-cloud-key"
SIGNING = ("authorization", "x-api-key", "api-key", "x-amz-security-token")
PLACE = {"AWS_REGION": "eu-west-1", "GOOGLE_CLOUD_PROJECT": "p", "CLOUD_ML_REGION": "us-east5"}
ID, SECRET, SESSION = AWS_KEYS.values()


def client_for(model, root, keyed):
    import anthropic
    import openai
    from openai.providers.bedrock import bedrock
    from openai.providers.vertex import vertex

    match model.partition("/")[0], "claude" in model:
        case "bedrock", True:
            keys = {"aws_access_key": ID, "aws_secret_key": SECRET, "aws_session_token": SESSION}
            given = {"api_key": KEY} if keyed else keys
            make = partial(anthropic.AnthropicBedrockMantle, aws_region="eu-west-1")
            return make(base_url=f"{root}/anthropic", **given)
        case "bedrock", False:
            keys = {"access_key_id": ID, "secret_access_key": SECRET, "session_token": SESSION}
            given = {"api_key": KEY} if keyed else keys
            url = f"{root}/openai/v1" if "openai." in model else f"{root}/v1"
            return openai.OpenAI(provider=bedrock(region="eu-west-1", base_url=url, **given))
        case "vertex", True:
            make = partial(anthropic.AnthropicVertex, region="us-east5", project_id="p")
            return make(base_url=f"{root}/v1", access_token=KEY)
        case "vertex", False:
            # The SDK works out the path, and is then pointed at our server.
            usual = vertex(project="p", location="us-east5", token_provider=lambda: KEY)
            url = root + openai.OpenAI(provider=usual).base_url.path
            if "gemini" in model:
                # The SDK knows only the route of OpenAI's own models.
                url = url.replace("publishers/openai/v1", "endpoints/openapi")
            return openai.OpenAI(provider=vertex(base_url=url, token_provider=lambda: KEY))
    given = (
        {"api_key": KEY} if keyed else {"azure_ad_token_provider": lambda: "fetched-entra-token"}
    )
    if "claude" in model:
        return anthropic.AnthropicFoundry(base_url=f"{root}/anthropic/", **given)
    if "DeepSeek" in model:
        # For Chat Completions, AzureOpenAI knows only the older API, with a route per deployment.
        return openai.OpenAI(base_url=f"{root}/openai/v1/", api_key="fetched-entra-token")
    return openai.AzureOpenAI(base_url=f"{root}/openai/v1/", api_version="v1", **given)


def send_again(client, ours, name):
    body = ours.body | {"model": name}
    body.pop("anthropic_version", None)
    with client:
        api = client.chat.completions if ours.protocol == "chat" else getattr(client, ours.protocol)
        list(api.create(**body))


def signature_by_the_sdk(request, root, monkeypatch):
    """What OpenAI's SDK makes of the bytes and the headers that arrived, at the same time."""
    from openai.lib._bedrock_auth import BedrockAwsAuth, BedrockAwsAuthConfig

    names = re.search("SignedHeaders=([^,]+)", request.headers["authorization"])[1].split(";")
    moment = datetime.strptime(request.headers["x-amz-date"], "%Y%m%dT%H%M%SZ")
    monkeypatch.setattr("botocore.auth.get_current_datetime", lambda: moment)
    keys = {"access_key_id": ID, "secret_access_key": SECRET, "session_token": SESSION}
    headers = {name: request.headers[name] for name in names}
    signed = BedrockAwsAuth(BedrockAwsAuthConfig("eu-west-1", "static", **keys)).sign(
        method="POST", url=root + request.path, headers=headers, body=request.content
    )
    return signed["Authorization"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "variable"),
    [
        ("bedrock/anthropic.claude-sonnet-5-5", "AWS_BEARER_TOKEN_BEDROCK"),
        ("bedrock/anthropic.claude-sonnet-5-5", None),
        ("bedrock/openai.gpt-5.5", "AWS_BEARER_TOKEN_BEDROCK"),
        ("bedrock/openai.gpt-5.5", None),
        ("vertex/claude-sonnet-4-5@20250929", "CLOUDSDK_AUTH_ACCESS_TOKEN"),
        ("vertex/gpt-5.5", "CLOUDSDK_AUTH_ACCESS_TOKEN"),
        ("azure/claude-sonnet-5-5", "ANTHROPIC_FOUNDRY_API_KEY"),
        ("azure/claude-sonnet-5-5", None),
        ("azure/gpt-5.5", "AZURE_OPENAI_API_KEY"),
        ("azure/gpt-5.5", None),
        ("bedrock/qwen.qwen3-coder", None),
        ("vertex/google/gemini-3.8-flash", "CLOUDSDK_AUTH_ACCESS_TOKEN"),
        ("azure/DeepSeek-V4-Pro", None),
    ],
)
async def test_a_request_is_the_one_that_the_sdk_sends(
    model, variable, sign_ins, tmp_path, monkeypatch
):
    environ = sign_ins.environ | PLACE | AWS_KEYS | ({variable: KEY} if variable else {})
    with ModelServer() as server:
        async with talking(model, server.root, tmp_path, environ=environ) as talk:
            # A long history is sent in two parts, and the signature must cover both.
            talk.messages[0] = UserMessage("Zürich " * 12_000)
            assert (await talk.reply()).message.text == "Done."
        client, name = client_for(model, server.root, variable), model.partition("/")[2]
        await trio.to_thread.run_sync(send_again, client, server.requests[0], name)
    ours, theirs = server.requests
    # The SDK asks for a later version of Messages than we read, so only its place is compared.
    assert ("anthropic-version" in ours.headers) == ("anthropic-version" in theirs.headers)
    if "anthropic_version" in theirs.body:
        theirs.body["anthropic_version"] = "vertex-2023-10-16"
    assert (ours.path, ours.body) == (theirs.path.removesuffix("?api-version=v1"), theirs.body)
    assert ours.protocol != "responses" or ours.body["include"] == ["reasoning.encrypted_content"]
    if model.startswith("bedrock") and not variable:
        assert ours.headers["authorization"] == signature_by_the_sdk(ours, server.root, monkeypatch)
        for each in (ours, theirs):
            each.headers["authorization"] = re.sub(
                r"/\d{8}/|, .*", "", each.headers["authorization"]
            )
    assert [ours.headers.get(name) for name in SIGNING] == list(map(theirs.headers.get, SIGNING))


async def test_gemini_on_vertex_is_named_with_its_publisher_and_gets_its_signature_back(tmp_path):
    environ = PLACE | {"CLOUDSDK_AUTH_ACCESS_TOKEN": KEY}
    with ModelServer([call("read_file", path="a"), "Done."], key=KEY) as server:
        async with talking("vertex/gemini-3", server.root, tmp_path, environ=environ) as talk:
            await talk.reply()
            await talk.reply()
    assert server.requests[1].body["messages"][2]["tool_calls"][0]["extra_content"]["google"]
    assert server.requests[0].model == "google/gemini-3"


def chunks(*deltas, **last):
    events = [{"choices": [{"delta": delta}]} for delta in deltas]
    events.append({"choices": [{"delta": {}, "finish_reason": "stop"}], **last})
    return Raw("".join(f"data: {json.dumps(event)}\n\n" for event in events) + "data: [DONE]\n\n")


@pytest.fixture
def lenient(monkeypatch):
    """The server holds requests to OpenAI's rules, from which these vendors depart."""
    monkeypatch.setattr("tests.support.model_server.understand", lambda request: None)


COUNTS = {"prompt_tokens": 1000, "completion_tokens": 50}
THOUGHT = {"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}
SIGNED = [{"type": "reasoning.text", "text": "Hm.", "signature": "s"}]
USAGE = {"stream_options": {"include_usage": True}}


@pytest.mark.parametrize(
    ("model", "effort", "reply", "options", "sent_back"),
    [
        (
            "openrouter/anthropic/claude-sonnet-4.5",
            "high",
            chunks(
                {"reasoning": "Hm.", "reasoning_details": SIGNED},
                {"content": "Hi."},
                usage=COUNTS | {"cost": 0.5},
            ),
            USAGE | {"reasoning": {"effort": "high"}, "cache_control": {"type": "ephemeral"}},
            {"content": "Hi.", "reasoning_details": SIGNED},
        ),
        *(
            (
                "deepseek/deepseek-v4-pro",
                effort,
                chunks({"reasoning_content": "Hm."}, {"content": "Hi."}, usage=COUNTS),
                USAGE | options,
                {"content": "Hi.", "reasoning_content": "Hm."},
            )
            for effort, options in [
                ("max", {"thinking": {"type": "enabled"}, "reasoning_effort": "max"}),
                ("none", {"thinking": {"type": "disabled"}}),
            ]
        ),
        (
            "groq/openai/gpt-oss-120b",
            "low",
            chunks({"reasoning": "Hm."}, {"content": "Hi."}, x_groq={"usage": COUNTS}),
            USAGE | {"reasoning_effort": "low"},
            {"content": "Hi."},
        ),
        (
            "mistral/mistral-small-latest",
            "high",
            chunks({"content": [THOUGHT]}, {"content": "Hi."}, usage=COUNTS),
            {"reasoning_effort": "high"},
            {"content": [THOUGHT, {"type": "text", "text": "Hi."}]},
        ),
    ],
)
async def test_a_shipped_gateway_gets_its_own_form_of_effort_and_reasoning(
    model, effort, reply, options, sent_back, lenient, tmp_path
):
    vendor, _, name = model.partition("/")
    environ = {f"{vendor.upper()}_API_KEY": KEY}
    with ModelServer([reply] * 2, key=KEY, in_order=True) as server:
        async with talking(model, server.url, tmp_path, environ=environ) as talk:
            first = await talk.reply(effort=effort)
            talk.messages.append(UserMessage("More."))
            await talk.reply(effort=effort)
    assert (first.message.text, first.message.thinking) == ("Hi.", "Hm.")
    assert (first.usage.input_tokens, first.usage.output_tokens) == (1000, 50)
    assert first.usage.cost == 0.5 if vendor == "openrouter" else 0 < first.usage.cost < 0.01
    body = server.requests[1].body
    assert body.pop("messages")[2] == {"role": "assistant", **sent_back}
    assert body == {"model": name, "stream": True, "tools": body["tools"], **options}


async def test_another_models_history_suits_mistral_and_deepseek_at_the_first_try(
    lenient, tmp_path
):
    made = ToolCall("toolu_0123456789", "read_file", {})
    history = [
        AssistantMessage("", (made,)),
        ToolResult(made.id, made.name, "x"),
        UserMessage("On."),
    ]
    with ModelServer([chunks({"content": "Hi."})] * 2, in_order=True) as server:
        for model in ("mistral/m", "deepseek/m"):
            async with talking(model, server.url, tmp_path) as talk:
                talk.messages += history
                await talk.reply()
    mistral, deepseek = (request.body["messages"][2:] for request in server.requests)
    assert [each["role"] for each in mistral] == ["assistant", "tool", "assistant", "user"]
    assert re.fullmatch("[a-z0-9]{9}", mistral[1]["tool_call_id"])
    assert deepseek[0]["reasoning_content"]
