import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest
import trio

from playbill_actors.credentials.oauth import OAuthSession, SignedOut
from playbill_actors.credentials.vault import Login
from playbill_events.errors import PlaybillError, UsageError
from playbill_hosts.api.sign_in import OAuthProvider
from tests.support.backends import talking
from tests.support.issuer import running_issuer
from tests.support.model_server import ModelServer

pytestmark = pytest.mark.filterwarnings("ignore::authlib.deprecate.AuthlibDeprecationWarning")


@pytest.fixture
def issuer():
    with running_issuer(require_nonce=True) as running:
        yield running


@pytest.fixture
def session(issuer, vault):
    return OAuthSession(vault, "openai", Login("", "", issuer.url, "playbill"))


def an_hour_passes(monkeypatch):
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 3590)


@pytest.mark.parametrize("client_secret", [None, "confidential"])
@pytest.mark.slow
def test_a_person_signs_in_once_and_out_again(issuer, ring, vault, client_secret):
    def provider():
        return OAuthProvider(issuer.url, "me", open_url=issuer.browse, client_secret=client_secret)

    first = provider().resolve("setup")
    assert issuer.accepts(first.secrets["token"]) and first.api_key is None
    assert provider().resolve("setup").secrets == first.secrets
    assert issuer.grants == ["authorization_code"]
    assert not any(token in vault.path.read_text() for token in issuer.tokens)
    assert provider().logout() and not ring and not provider().logout()
    assert issuer.revoked == [issuer.tokens[1]]


@pytest.mark.parametrize("whole", [True, False])
def test_the_address_or_the_code_can_be_pasted(issuer, session, whole):
    landed = []

    def pasted():
        return f" {landed[0]}\r\n" if whole else parse_qs(urlsplit(landed[0]).query)["code"][0]

    session.sign_in(lambda address: landed.append(issuer.approve(address)), pasted)
    assert issuer.accepts(session.credentials().api_key)


def test_a_callback_with_another_state_is_turned_away(issuer, session):
    def browse(address):
        landing = issuer.approve(address)
        assert httpx2.get(landing.replace("state=", "state=x"), trust_env=False).status_code == 400
        httpx2.get(landing, trust_env=False)

    session.sign_in(browse, lambda: None)
    with pytest.raises(UsageError, match="another sign-in"):
        session.sign_in(lambda _: None, lambda: "http://127.0.0.1/callback?code=a&state=b")


def test_a_refusal_or_a_wrong_code_saves_nothing(issuer, session, vault):
    landed = []
    with pytest.raises(UsageError, match="refused"):
        session.sign_in(
            lambda address: landed.append(issuer.approve(address, action="deny")), landed.pop
        )
    with pytest.raises(UsageError, match="invalid_grant"):
        session.sign_in(lambda _: None, lambda: "mistyped")
    assert vault.logins() == {}


def test_a_refusal_without_the_state_tells_the_browser_and_does_not_end_the_wait(issuer, session):
    def browse(address):
        page = httpx2.get(issuer.approve(address, action="deny"), trust_env=False)
        assert "was refused. Paste this address" in page.text
        issuer.browse(address)

    session.sign_in(browse, lambda: None)
    assert issuer.accepts(session.credentials().api_key)


def test_after_a_revocation_the_next_run_signs_in_again(issuer):
    def provider():
        return OAuthProvider(issuer.url, "me", open_url=issuer.browse)

    (first := provider()).resolve("setup")
    issuer.revoke_all()
    with pytest.raises(SignedOut, match="resume the run in a terminal"):
        first.refresh("setup")
    assert issuer.accepts(provider().resolve("setup").secrets["token"])


def test_with_nobody_to_ask_it_fails_at_once(issuer):
    with pytest.raises(UsageError, match="not signed in"):
        OAuthProvider(issuer.url, "playbill").resolve("task")


def test_a_wrong_issuer_is_named():
    with pytest.raises(UsageError, match="must use https"):
        OAuthProvider("http://id.example.com", "playbill")
    with running_issuer() as issuer, pytest.raises(UsageError, match="as an OAuth issuer"):
        OAuthProvider(f"{issuer.url}/elsewhere", "playbill", open_url=print).login()
    with pytest.raises(PlaybillError, match="Cannot reach"):
        OAuthProvider(issuer.url, "playbill", open_url=print).login()


def test_several_holders_of_a_token_renew_it_once(issuer, session, vault, monkeypatch):
    session.sign_in(issuer.browse, lambda: None)
    old = session.credentials().api_key
    an_hour_passes(monkeypatch)
    others = [OAuthSession(vault, "openai", vault.logins()["openai"]) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        (new,) = set(pool.map(lambda other: other.credentials().api_key, others))
    assert new != old and issuer.grants.count("refresh_token") == 1


def test_without_a_refresh_token_an_expired_sign_in_says_so(vault, monkeypatch):
    with running_issuer(60, issue_refresh_token=False) as issuer:
        session = OAuthSession(vault, "openai", Login("", "", issuer.url, "playbill"))
        session.sign_in(issuer.browse, lambda: None)
        an_hour_passes(monkeypatch)
        with pytest.raises(SignedOut, match="expired"):
            session.credentials()


@pytest.mark.slow
async def test_a_long_run_renews_its_token_until_it_is_revoked(
    issuer, vault, tmp_path, monkeypatch
):
    refused = set()
    with ModelServer(
        lambda _: "Hi.", key=lambda k: k not in refused and issuer.accepts(k)
    ) as server:
        session = OAuthSession(vault, "openai", Login(server.url, "", issuer.url, "playbill"))
        session.sign_in(issuer.browse, lambda: None)
        async with talking("openai/m", None, tmp_path) as talk:
            await talk.reply()
            an_hour_passes(monkeypatch)
            await talk.reply()
            refused.add(server.requests[-1].key)
            assert (await talk.failure()).retry_after == 0
            await talk.reply()
            issuer.revoke_all()
            error = await talk.failure()
    assert error.kind == "auth" and "Sign in again with `playbill login openai`" in str(error)
    assert len(used := {request.key for request in server.requests}) == 3
    assert all(talk.context.secrets.found_in(token) for token in used)


async def test_a_steps_reference_to_the_token_follows_its_renewal(tmp_path):
    with running_issuer(2) as issuer:
        provider = OAuthProvider(issuer.url, "wizard", name="product", open_url=issuer.browse)
        async with talking("ollama/m", None, tmp_path, provider=provider) as talk:
            keys, secrets = talk.context.keys, talk.context.secrets
            reference = (await keys.named_secrets())["product"]
            first = secrets.reveal(reference)
            talk.context.nursery.start_soon(keys.keep_fresh)
            with trio.fail_after(60):
                while secrets.reveal(reference) == first:
                    await trio.sleep(0.05)
    assert {first, secrets.reveal(reference)} <= set(issuer.tokens)
    assert first not in secrets.redact(first)
