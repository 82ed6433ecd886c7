import time
from types import SimpleNamespace

import pytest
import trio

from playbill_actors.credentials.protocol import Credentials
from playbill_actors.credentials.vault import Login
from playbill_events.errors import UsageError
from playbill_hosts.api.sign_in import ApiKeys
from tests.support.backends import talking
from tests.support.model_server import ModelServer

KEY = "key-0123456789"


def giving(value):
    return SimpleNamespace(resolve=lambda program_id: value)


async def key_sent(server, folder, **options):
    async with talking("openai/m", server.url, folder, **options) as talk:
        await talk.reply()
    return server.requests[-1].key


async def _later(program_id):
    await trio.lowlevel.checkpoint()
    return KEY


@pytest.mark.parametrize(
    "provider",
    [
        giving(KEY),
        giving(Credentials(KEY)),
        giving({"api_key": KEY}),
        giving({"OPENAI_API_KEY": KEY, "ANTHROPIC_API_KEY": "another"}),
        giving({"openai": KEY}),
        SimpleNamespace(resolve=_later),
    ],
)
async def test_a_providers_key_comes_before_the_environment_and_is_a_secret(provider, tmp_path):
    options = {"provider": provider, "environ": {"OPENAI_API_KEY": "from-the-environment"}}
    with ModelServer(key=KEY) as server:
        async with talking("openai/m", server.url, tmp_path, **options) as talk:
            await talk.reply()
    assert KEY not in talk.context.secrets.redact(f"a {KEY} b")
    assert KEY not in repr(Credentials(KEY, {"name": KEY}))


@pytest.mark.parametrize(
    ("provider", "message"),
    [(giving(7), "must return"), (SimpleNamespace(resolve=lambda _: 1 / 0), "ZeroDivisionError")],
)
async def test_a_faulty_provider_fails_the_call_clearly(provider, message, tmp_path):
    with ModelServer() as server:
        async with talking("openai/m", server.url, tmp_path, provider=provider) as talk:
            error = await talk.failure()
    assert (error.kind, server.requests) == ("auth", []) and message in str(error)


async def test_a_key_goes_only_to_the_server_that_it_was_saved_or_given_for(vault, tmp_path):
    with ModelServer() as chosen, ModelServer() as other:
        bound = giving(Credentials(KEY, base_url=chosen.url))
        assert await key_sent(chosen, tmp_path, provider=bound) == KEY
        assert await key_sent(other, tmp_path, provider=bound) is None
        vault.save("openai", Login(chosen.url), KEY)
        assert await key_sent(chosen, tmp_path) == KEY
        assert await key_sent(other, tmp_path) is None


async def test_a_provider_is_asked_once_and_again_only_when_its_key_expires(tmp_path, monkeypatch):
    asked = []

    def resolve(program_id):
        asked.append(program_id)
        return Credentials(f"{KEY}-{len(asked)}", expires_at=time.time() + 3600)

    with ModelServer(lambda _: "Hi.") as server:
        provider = SimpleNamespace(resolve=resolve)
        async with talking("openai/m", server.url, tmp_path, provider=provider) as talk:
            await talk.context.keys.named_secrets(), await talk.reply(), await talk.reply()
            monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3590)
            await talk.reply()
    assert asked == ["task", "task"]
    assert [request.key[-1] for request in server.requests] == ["1", "1", "2"]


async def test_a_key_that_is_refused_even_when_new_fails_as_auth(tmp_path):
    numbers = iter(range(99))
    provider = SimpleNamespace(resolve=lambda _: f"{KEY}-{next(numbers)}")
    with ModelServer(key="none-of-those") as server:
        async with talking("openai/m", server.url, tmp_path, provider=provider) as talk:
            assert [(await talk.failure()).kind for _ in range(2)] == ["transient", "auth"]


def test_a_secret_goes_to_the_keyring_where_there_is_one(vault, ring):
    assert "keyring" in vault.save("openai", Login("http://127.0.0.1"), KEY)
    assert KEY not in vault.path.read_text() and vault.secret("openai") == KEY
    assert vault.forget("openai") and not ring and not vault.forget("openai")


def test_without_a_keyring_a_secret_goes_to_a_file_that_only_its_owner_reads(vault):
    assert vault.save("openai", Login("http://127.0.0.1"), KEY) == str(vault.path)
    assert vault.path.stat().st_mode & 0o777 == 0o600 and vault.secret("openai") == KEY
    vault.forget("openai")
    assert KEY not in vault.path.read_text()


@pytest.mark.parametrize("content", ["{", "[]", '{"openai": 1}', '{"openai": {"secret": 1}}'])
def test_a_damaged_file_is_named(vault, content):
    vault.path.write_text(content)
    with pytest.raises(UsageError, match="credentials.json"):
        vault.logins()


def test_api_keys_come_from_the_environment_or_the_keyring(ring, monkeypatch):
    monkeypatch.setenv("DEPLOY_KEY", "one")
    ring["playbill", "OTHER_KEY"] = "two"
    found = ApiKeys("DEPLOY_KEY", "OTHER_KEY").resolve("task")
    assert found.secrets == {"DEPLOY_KEY": "one", "OTHER_KEY": "two"}
    with pytest.raises(UsageError, match="keyring set playbill THIRD_KEY"):
        ApiKeys("THIRD_KEY").resolve("task")
