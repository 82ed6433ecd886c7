"""Addresses, prices and tables, as values. Nothing here makes a connection."""

import sys

import pytest

from playbill_actors.clouds.catalog import SHIPPED, added_vendors
from playbill_actors.clouds.routes import address_of, for_model, url_of
from playbill_actors.config.home import Home
from playbill_actors.models.choose import check_key, default_binding
from playbill_actors.models.prices import listing_of
from playbill_events.errors import UsageError
from playbill_events.settings import Binding

AWS, MANTLE = {"AWS_REGION": "eu-west-1"}, "https://bedrock-mantle.eu-west-1.api.aws"
GOOGLE = {"GOOGLE_CLOUD_PROJECT": "p"}
GLOBAL = "https://aiplatform.googleapis.com/v1/projects/p/locations/global"
CLAUDE = "/publishers/anthropic/models/claude-x@1:streamRawPredict"
AZURE = {"AZURE_OPENAI_ENDPOINT": "https://r.openai.azure.com/"}
PORTAL = "https://r.openai.azure.com/openai/deployments/d/chat/completions?api-version=2025-01-01"
FOUNDRY = {"ANTHROPIC_FOUNDRY_RESOURCE": "f"}


def route(model, environ):
    cloud, _, name = model.partition("/")
    vendor = for_model(SHIPPED[cloud], name, environ)
    return url_of(vendor, name, address_of(vendor, None, environ, None), environ)


@pytest.mark.parametrize(
    ("model", "environ", "url"),
    [
        ("bedrock/anthropic.claude-x", AWS, f"{MANTLE}/anthropic/v1/messages"),
        ("bedrock/openai.gpt-5.5", AWS, f"{MANTLE}/openai/v1/responses"),
        ("bedrock/openai.gpt-oss-120b", AWS, f"{MANTLE}/v1/responses"),
        ("bedrock/qwen.qwen3", AWS, f"{MANTLE}/v1/chat/completions"),
        (
            "bedrock/anthropic.claude-x",
            {"AWS_BEDROCK_BASE_URL": "https://proxy.example/aws/openai/v1"},
            "https://proxy.example/aws/anthropic/v1/messages",
        ),
        ("vertex/claude-x@1", GOOGLE, GLOBAL + CLAUDE),
        (
            "vertex/claude-x@1",
            GOOGLE | {"CLOUD_ML_REGION": "us-east5", "GOOGLE_CLOUD_LOCATION": "eu"},
            f"https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5{CLAUDE}",
        ),
        (
            "vertex/claude-x@1",
            GOOGLE | {"GOOGLE_CLOUD_LOCATION": "eu", "ANTHROPIC_VERTEX_PROJECT_ID": "q"},
            f"https://aiplatform.eu.rep.googleapis.com/v1/projects/q/locations/eu{CLAUDE}",
        ),
        ("vertex/claude/../x?y", GOOGLE, GLOBAL + CLAUDE.replace("-x@1", "%2F..%2Fx%3Fy")),
        ("vertex/gemini-3", GOOGLE, f"{GLOBAL}/endpoints/openapi/chat/completions"),
        ("azure/prod", AZURE, "https://r.openai.azure.com/openai/v1/responses"),
        ("azure/DeepSeek-V4", AZURE, "https://r.openai.azure.com/openai/v1/chat/completions"),
        ("azure/claude-x", AZURE, "https://r.services.ai.azure.com/anthropic/v1/messages"),
        (
            "azure/claude-x",
            AZURE | FOUNDRY,
            "https://f.services.ai.azure.com/anthropic/v1/messages",
        ),
        ("azure/gpt-5", AZURE | FOUNDRY, "https://r.openai.azure.com/openai/v1/responses"),
        (
            "azure/gpt-5",
            {"AZURE_OPENAI_ENDPOINT": PORTAL},
            "https://r.openai.azure.com/openai/v1/responses",
        ),
    ],
)
def test_a_model_has_its_clouds_address(model, environ, url):
    assert route(model, environ) == url


def test_one_azure_resource_does_not_get_the_key_of_another():
    environ = AZURE | {"AZURE_OPENAI_API_KEY": "k"}
    assert for_model(SHIPPED["azure"], "claude-x", environ).has_key(environ)
    assert not for_model(SHIPPED["azure"], "claude-x", environ | FOUNDRY).has_key(environ)


@pytest.mark.parametrize(
    ("model", "environ", "said"),
    [
        ("bedrock/m", {"AWS_BEARER_TOKEN_BEDROCK": "k"}, "Set AWS_REGION"),
        ("bedrock/m", {"AWS_REGION": "example.invalid/"}, "AWS_REGION must be a name"),
        ("bedrock/m", {"AWS_BEDROCK_BASE_URL": "http://proxy.invalid"}, "only over https"),
        ("vertex/m", {"CLOUDSDK_AUTH_ACCESS_TOKEN": "k"}, "Set GOOGLE_CLOUD_PROJECT"),
        ("vertex/m", {"CLOUD_ML_REGION": "a.invalid#"}, "CLOUD_ML_REGION must be a name"),
        ("azure/m", {}, "Set AZURE_OPENAI_ENDPOINT"),
        ("groq/m", {}, "Set GROQ_API_KEY, or run `playbill login groq`"),
        ("bedrok/m", {}, 'Did you mean "bedrock"'),
    ],
)
def test_a_model_that_cannot_work_is_refused_before_the_run(model, environ, said):
    with pytest.raises(UsageError, match=said):
        check_key(Binding(model), environ)


@pytest.mark.parametrize(
    ("cloud", "module"),
    [("bedrock", "botocore"), ("vertex", "google.auth"), ("azure", "azure.identity")],
)
def test_only_a_sign_in_needs_the_extra(cloud, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    environ = AWS | GOOGLE | AZURE
    with pytest.raises(UsageError, match=rf"pip install '\.\[{cloud}\]'"):
        check_key(Binding(f"{cloud}/m"), environ)
    check_key(Binding(f"{cloud}/m"), environ | {SHIPPED[cloud].key_variables[0]: "k"})


def test_no_added_key_chooses_the_default_model():
    keys = {name: "k" for vendor in SHIPPED.values() for name in vendor.key_variables}
    with pytest.raises(UsageError, match="No model is set up"):
        default_binding(keys | {"PATH": ""})
    assert default_binding(keys | {"GEMINI_API_KEY": "k"})[0].model.startswith("gemini/")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "provider", "listed"),
    [
        ("bedrock/anthropic.claude-sonnet-5-5", "aws", "regional.anthropic.claude-sonnet-5-5"),
        ("bedrock/openai.gpt-oss-120b", "aws", "openai.gpt-oss-120b-1:0"),
        ("bedrock/openai.gpt-5.5", "aws", "openai.gpt-5.5"),
        ("vertex/claude-sonnet-4-5@20250929", "google", "claude-sonnet-4-5"),
        ("vertex/google/gemini-3.8-flash", "google", "gemini-3.8-flash"),
        ("azure/gpt-5", "openai", "gpt-5"),
        ("openrouter/deepseek/deepseek-v3.2", "openrouter", "deepseek/deepseek-v3.2"),
        ("deepseek/deepseek-v3.2", "deepseek", "deepseek-v3.2"),
        ("groq/openai/gpt-oss-120b", "groq", "openai/gpt-oss-120b"),
        ("mistral/devstral-2512", "mistral", "devstral-2512"),
    ],
)
def test_a_model_has_its_sellers_price_and_a_window(model, provider, listed):
    from datetime import UTC, datetime

    from genai_prices.data_snapshot import get_snapshot

    (seller,) = (each for each in get_snapshot().providers if each.id == provider)
    (entry,) = (each for each in seller.models if each.id == listed)
    price = entry.get_prices(datetime.now(UTC)).output_mtok
    vendor, _, name = model.partition("/")
    listing = listing_of(SHIPPED[vendor], name, "http://127.0.0.1:1", None)
    assert listing.tiers[0][2] == float(getattr(price, "base", price))
    assert listing.context_window >= (entry.context_window or 100_000)


WORK = '[vendors.work]\nprotocol = "openai"\nbase_url = "https://w.example"\n'


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("vendors = 1", '"vendors" must be tables'),
        ('[vendors]\nprotocol = "openai"', '"vendors.protocol" must be a table'),
        ('[vendors."a/b"]', "is no name for a vendor"),
        ("[vendors.openai]", "openai is a built-in back end"),
        ("[vendors.work]", '[vendors.work] needs "protocol"'),
        ('[vendors.work]\nprotocol = "openai"', '[vendors.work] needs "base_url"'),
        ('[vendors.work]\nprotocol = "antropic"', 'Did you mean "anthropic"'),
        (WORK.replace("https://", ""), '"base_url" is not an HTTP address'),
        (WORK.replace("//", "//me:hush@"), '"base_url" holds a user name'),
        (WORK + 'header = "hush"', 'unknown key "header". Did you mean "headers"'),
        (WORK + 'key = "sk-hush"', '"key" must be the name of a variable'),
        (WORK + 'key = "gsk_hush0123456789abcdefghij"', '"key" must be the name of a variable'),
        (WORK + 'headers = {"A: hush" = ""}', '"headers" must have names'),
        (WORK + 'headers = {A = "hush\\r\\nB: c"}', "must give A one line"),
        (WORK + 'headers = {Host = "hush"}', "cannot set Host"),
        (WORK + 'headers = {A = "Bearer $TOKEN"}', "must write a variable in A as ${NAME}"),
        (WORK + 'headers = {A = "${TOKEN:-hush}"}', "must write a variable in A as ${NAME}"),
        (WORK.replace("w.example", "${HOST}"), '"base_url" cannot hold a variable'),
        (WORK + "headers = {A = 1}", "must be a string"),
    ],
)
def test_a_wrong_table_names_the_file_and_the_key_and_no_value(text, said, tmp_path):
    (tmp_path / "settings.toml").write_text(text)
    with pytest.raises(UsageError) as refused:
        added_vendors(Home(tmp_path, tmp_path, ""))
    assert str(refused.value).startswith(str(tmp_path / "settings.toml"))
    assert said in str(refused.value) and "hush" not in str(refused.value)
