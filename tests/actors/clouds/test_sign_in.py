"""Each cloud's real credential library, with a token service on loopback."""

import time
from types import SimpleNamespace

import pytest
import trio

from tests.support.backends import Talk, talking
from tests.support.clouds import sign_ins as sign_ins
from tests.support.folders import write
from tests.support.model_server import Fault, ModelServer

pytestmark = pytest.mark.slow


@pytest.fixture
def later(monkeypatch):
    """Moves the clock by which a token is judged, until the test moves it again."""

    def move(seconds):
        clock = SimpleNamespace(time=lambda: time.time() + seconds)
        monkeypatch.setattr("playbill_actors.clouds.sign_in.time", clock)

    return move


async def test_agents_share_a_token_which_is_renewed_when_old_or_refused(sign_ins, later, tmp_path):
    model, environ, revoked = "vertex/claude-x", sign_ins.service_account(), {"fetched-token-1"}
    with ModelServer(lambda _: "Done.", key=lambda key: key not in revoked) as server:
        async with talking(model, server.root, tmp_path, environ=environ) as talk:
            other = Talk(model, server.root, talk.context, "other")
            async with trio.open_nursery() as nursery:
                nursery.start_soon(talk.failure)
                nursery.start_soon(other.failure)
            await talk.reply()
            assert sign_ins.issued == 2
            later(3500)
            await talk.reply()
    assert [request.key[-1] for request in server.requests] == list("1123")
    assert "/projects/own-project/" in server.requests[0].path
    assert "fetched" not in talk.context.secrets.redact("fetched-token-1 fetched-token-3")


async def test_a_token_serves_through_an_outage_until_it_expires(sign_ins, later, tmp_path):
    write(sign_ins.folder, {".aws/config": "[default]\nregion = eu-north-1\n"})
    sign_ins.life = 3700
    with ModelServer(lambda _: "Done.") as server:
        environ = sign_ins.container()
        async with talking("bedrock/claude-x", server.root, tmp_path, environ=environ) as talk:
            await talk.reply()
            sign_ins.fault = 503, {}
            later(3500)
            await talk.reply()
            later(3700)
            outage = await talk.failure()
            sign_ins.fault = None
            later(3700)
            await talk.reply()
    assert outage.kind == "transient" and "sign-in service of AWS is not available" in str(outage)
    assert [request.headers["x-amz-security-token"][-1] for request in server.requests] == list(
        "112"
    )
    assert "/eu-north-1/bedrock-mantle/" in server.requests[0].headers["authorization"]
    hidden = talk.context.secrets.redact("fetched-id-2 fetched-secret-2 fetched-session-2")
    assert "fetched" not in hidden


SSO = "sso_start_url = {0}\nsso_region = us-east-1\nsso_account_id = 1\nsso_role_name = r\n"


@pytest.mark.parametrize(
    ("cloud", "fault", "kind", "said"),
    [
        ("bedrock", None, "auth", "AWS has no sign-in here. Sign in, as with `aws sso login`"),
        ("bedrock", SSO, "auth", "The sign-in to AWS failed: Error loading SSO Token"),
        ("vertex", None, "auth", "`gcloud auth application-default login`"),
        ("vertex", (400, {"error": "invalid_grant"}), "auth", "failed: ('invalid_grant"),
        ("vertex", (503, {"error": "down"}), "transient", "is not available"),
        ("azure", "Please run 'az login'.", "auth", "Azure has no sign-in here"),
        ("azure", "AADSTS700082: The refresh token has expired.", "auth", "has expired. Sign in"),
        ("azure", "Failed to establish a new connection", "transient", "is not available"),
        ("azure", (503, {}), "transient", "is not available: it answered with status 503"),
    ],
)
async def test_a_missing_or_expired_sign_in_is_told_from_an_outage(
    cloud, fault, kind, said, sign_ins, tmp_path
):
    environ = sign_ins.environ | {"AWS_ENDPOINT_URL": sign_ins.url}
    if cloud == "azure" and isinstance(fault, tuple):
        environ, sign_ins.fault = sign_ins.managed_identity(), fault
    elif cloud == "azure":
        write(sign_ins.az.parent, {"az.error": fault})
    elif cloud == "bedrock" and fault:
        write(sign_ins.folder, {".aws/config": f"[default]\n{fault.format(sign_ins.url)}"})
    elif fault:
        environ, sign_ins.fault = sign_ins.service_account(), fault
    with ModelServer() as server:
        async with talking(f"{cloud}/m", server.root, tmp_path, environ=environ) as talk:
            error = await talk.failure()
    assert (error.kind, server.requests) == (kind, []) and said in str(error)


async def test_a_sign_in_without_the_right_fails_with_the_clouds_words(sign_ins, tmp_path):
    with ModelServer([Fault(403, "No role for this deployment.")]) as server:
        async with talking(
            "azure/claude-x", server.root, tmp_path, environ=sign_ins.environ
        ) as talk:
            error = await talk.failure()
    assert error.kind == "auth" and "No role" in str(error) and "`az login`" in str(error)
    assert "https://ai.azure.com" in sign_ins.az.with_suffix(".asked").read_text()
