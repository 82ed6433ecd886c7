import subprocess
import sys

import pytest

from playbill_actors.credentials.vendors import VENDORS
from playbill_actors.models import choose
from playbill_actors.models.prices import cost_of, listing_of
from playbill_events.errors import UsageError
from playbill_events.messages import Usage
from playbill_events.settings import Binding
from tests.support.backends import talking
from tests.support.model_server import ModelServer, Reply


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        (Binding("gpt-5"), "BACKEND/NAME"),
        (Binding("antropic/x"), 'Did you mean "anthropic"'),
        (Binding("openai/"), "Write openai/NAME"),
        (Binding("cli/nope"), "Unknown CLI"),
        (Binding("openai/m", "localhost:8080"), "not an HTTP address"),
        (Binding("openai/m", "http://127.0.0.1:99999"), "not an HTTP address"),
        (Binding("openai/m", "http://me:pw@127.0.0.1/v1"), "user name or password"),
        (Binding("openai/m", None, 0), "positive"),
    ],
)
def test_a_binding_that_cannot_work_is_refused(binding, message):
    with pytest.raises(UsageError, match=message):
        choose.check_binding(binding)


def test_the_default_follows_the_key_and_then_an_installed_cli(tmp_path):
    environ = {"PATH": str(tmp_path), "HOME": str(tmp_path), "ANTHROPIC_API_KEY": " "}
    with pytest.raises(UsageError, match="OPENAI_API_KEY"):
        choose.default_binding(environ)
    (tmp_path / "codex").touch(0o755)
    assert choose.default_binding(environ)[0].model == "cli/codex"
    binding, reason = choose.default_binding(environ | {"GOOGLE_API_KEY": "k"})
    assert binding.model.startswith("gemini/") and reason == "GOOGLE_API_KEY is set"


def test_a_stand_in_for_openai_gets_the_protocol_that_all_of_them_speak():
    environ = {"OPENAI_API_KEY": "k"}
    assert choose.default_binding(environ)[0].model.startswith("openai-responses/")
    environ["OPENAI_BASE_URL"] = "http://127.0.0.1:8080/v1"
    assert choose.default_binding(environ)[0].model.startswith("openai/")


def test_only_the_vendors_own_server_is_known_to_need_a_key():
    with pytest.raises(UsageError, match="Set OPENAI_API_KEY"):
        choose.check_key(Binding("openai/m"), {})
    choose.check_key(Binding("openai/m", "http://127.0.0.1:8080/v1"), {})
    choose.check_key(Binding("anthropic/m"), {"ANTHROPIC_BASE_URL": "http://127.0.0.1:8080"})
    choose.check_key(Binding("ollama/m"), {})


@pytest.mark.parametrize(
    ("model", "variable", "value", "path"),
    [
        ("openai/m", "OPENAI_BASE_URL", "{}/v1/", "/v1/chat/completions"),
        ("openai/m", "OPENAI_BASE_URL", "{}/v1/chat/completions", "/v1/chat/completions"),
        ("openai-responses/m", "OPENAI_BASE_URL", "{}/x?version=1", "/x/responses?version=1"),
        ("anthropic/m", "ANTHROPIC_BASE_URL", "{}", "/v1/messages"),
        ("gemini/m", "GOOGLE_GEMINI_BASE_URL", "{}", "/v1beta/openai/chat/completions"),
        ("ollama/m", "OLLAMA_HOST", ":{port}", "/v1/chat/completions"),
    ],
)
async def test_each_vendors_usual_variable_points_at_a_server(
    model, variable, value, path, tmp_path
):
    with ModelServer() as server:
        environ = {variable: value.format(server.root, port=server.root.rpartition(":")[2])}
        async with talking(model, None, tmp_path, environ=environ) as talk:
            await talk.reply()
    assert (server.requests[0].path, server.requests[0].key) == (path, None)


@pytest.mark.parametrize("name", ["claude-sonnet-4-5", "gpt-4o", "gemini-2.5-pro", "gpt-5.5"])
@pytest.mark.parametrize("sent", [5_000, 200_000, 300_000])
def test_costs_equal_those_of_the_price_library(name, sent):
    import genai_prices

    counts = {"input_tokens": sent, "output_tokens": 70}
    counts |= {"cache_read_tokens": 2000, "cache_write_tokens": 300}
    expected = genai_prices.calc_price(genai_prices.Usage(**counts), name).total_price
    assert cost_of(name, Usage(**counts), None) == pytest.approx(float(expected))


def test_every_default_model_has_a_price_and_a_window():
    for vendor in VENDORS.values():
        if vendor.default_model:
            listing = listing_of(vendor, vendor.default_model, vendor.url, None)
            assert listing.tiers and listing.context_window


@pytest.mark.parametrize(
    ("model", "cost"), [("openai/gpt-4o", 2.5), ("openai/my-own", None), ("ollama/gpt-oss", 0)]
)
async def test_a_reply_is_priced_where_the_price_is_known(model, cost, tmp_path):
    with ModelServer([Reply("Hi.", usage=(1_000_000, 0))]) as server:
        async with talking(model, server.url, tmp_path) as talk:
            assert (await talk.reply()).usage.cost == cost
    assert choose.is_priced(Binding(model, server.url)) == (cost is not None)


def test_the_price_library_is_loaded_once_for_a_home_and_again_after_damage(tmp_path):
    code = (
        "import sys; from playbill_actors.config.home import Home; "
        "from playbill_actors.models.prices import Usage, cost_of; "
        "home = Home.locate({'PLAYBILL_HOME': sys.argv[1]}); "
        "print(cost_of('gpt-4o', Usage(1000000), home), 'genai_prices' in sys.modules)"
    )

    def look():
        return subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True).strip()

    assert [look(), look()] == ["2.5 True", "2.5 False"]
    next(tmp_path.glob("cache/prices/*")).write_text("[1")
    assert look() == "2.5 True"
