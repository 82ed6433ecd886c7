"""A vendor or a vendor CLI is one row, from which all that guards its key follows."""

import pytest

from playbill_actors.credentials.vendors import VENDORS, Vendor
from playbill_actors.models.choose import default_binding
from playbill_actors.processes.sandbox import check_sandbox
from playbill_actors.processes.withheld import hidden_paths, withheld_variables
from playbill_actors.vendor_clis.catalog import CLIS, VendorCli
from playbill_actors.vendor_clis.claude import Claude
from playbill_actors.vendor_clis.registry import survey_clis
from playbill_events.errors import UsageError
from tests.support.folders import write
from tests.support.model_server import call
from tests.support.toolbench import bench as bench


class Zenith(Claude):
    id = "zenith"


@pytest.fixture
def added(monkeypatch):
    acme = Vendor("acme", "chat", "http://127.0.0.1:1/v1", (), ("ACME_SESAME",), "acme", "big")
    monkeypatch.setitem(VENDORS, "acme", acme)
    monkeypatch.setattr("playbill_actors.vendor_clis.claude.Zenith", Zenith, raising=False)
    zenith = VendorCli("playbill_actors.vendor_clis.claude:Zenith", ("ZENITH_SESAME",), (".zen",))
    monkeypatch.setitem(CLIS, "zenith", zenith)


def test_the_key_of_an_added_vendor_or_cli_does_not_reach_a_command(added, bench):
    bench.environ |= dict.fromkeys(("ACME_SESAME", "ZENITH_SESAME", "OTHER_SESAME"), "open")
    assert bench.one(call("shell", command="env | grep SESAME="), yes=True).output.split() == [
        "OTHER_SESAME=open"
    ]


def test_the_sandbox_hides_the_sign_in_of_an_added_cli(added, bench):
    try:
        check_sandbox()
    except UsageError as error:
        pytest.skip(str(error))
    # Within the workspace, where the private /tmp would not hide it anyway.
    bench.environ["HOME"] = str(write(bench.workspace / "me", {".zen/a": "shut", ".yen/a": "open"}))
    shown = bench.one(call("shell", command="cat ~/.?en/a"), yes=True, sandbox=True)
    assert shown.output.strip() == "open"


def test_an_added_vendor_or_cli_is_offered_and_found(added):
    with pytest.raises(UsageError, match=r"GEMINI_API_KEY or ACME_SESAME, .*opencode, zenith\)"):
        default_binding({"PATH": ""})
    assert default_binding({"ACME_SESAME": "open"})[0].model == "acme/big"
    found = {cli.name: cli.credentials for cli in survey_clis({"ZENITH_SESAME": "open"})}
    assert found["zenith"] == ("ZENITH_SESAME",)


def test_the_known_keys_and_sign_ins_stay_withheld():
    keys = "ANTHROPIC CODEX GEMINI GOOGLE OLLAMA OPENAI OPENCODE"
    assert withheld_variables() >= {
        *(f"{name}_API_KEY" for name in keys.split()),
        *("ANTHROPIC_AUTH_TOKEN", "CLAUDE_CODE_OAUTH_TOKEN"),
        *("PLAYBILL_SIGNING_KEY", "PLAYBILL_STORE"),
    }
    hidden = set(map(str, hidden_paths({"HOME": "/h", "GOOGLE_APPLICATION_CREDENTIALS": "/g"})))
    names = ".claude .claude.json .codex .gemini .config/opencode .local/share/opencode .ssh"
    assert hidden >= {"/g", *(f"/h/{name}" for name in names.split())}
