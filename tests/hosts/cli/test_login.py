"""`login`, `doctor` and credentials in whole runs."""

import json
import re
import sys

import pexpect
import pytest

from playbill import Binding, ProgramInput, run_program_sync
from playbill_hosts.api.sign_in import OAuthProvider
from tests.support.cli import PATIENCE, PLAYBILL
from tests.support.issuer import running_issuer
from tests.support.model_server import Fault, ModelServer, Reply, call

pytestmark = pytest.mark.filterwarnings("ignore::authlib.deprecate.AuthlibDeprecationWarning")

KEY = "saved-key-0123456789"


def findings(cli, **options):
    return {each["topic"]: each for each in json.loads(cli("doctor", "--json", **options).stdout)}


def test_a_saved_key_serves_runs_until_logout_and_is_never_shown(cli):
    cli.write("leak.txt", f"The key is {KEY}.")
    with ModelServer([call("read_file", path="leak.txt"), "Done."], key=KEY) as server:
        cli("login", "anthropic", "--base-url", server.root, input=f"\ufeff{KEY}\r\n")
        assert "signed in to" in cli("run", "-m", "Read it.").stdout
        assert findings(cli)["anthropic key"]["status"] == "ok"
        cli("login", "--logout")
        refused = cli(
            "run", "-m", "Hi.", "--model", "anthropic/m", "--base-url", server.root, code=1
        )
    assert "Set ANTHROPIC_API_KEY" in refused.stdout + refused.stderr
    assert KEY not in server.requests[1].results[0]
    assert not any(KEY.encode() in f.read_bytes() for f in cli.home.rglob("*") if f.is_file())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["openai"], "That is no key"),
        ([], "Name a back end"),
        (["--issuer", "http://127.0.0.1:1"], "--client-id"),
    ],
)
def test_an_incomplete_login_saves_nothing(cli, arguments, message):
    assert message in cli("login", *arguments, input="two words\n", code=2).stderr
    assert not (cli.home / "credentials.json").exists()


def test_a_code_pasted_at_the_terminal_signs_in_to_a_gateway(cli):
    with running_issuer() as issuer, ModelServer(key=issuer.accepts) as server:
        options = ["--issuer", issuer.url, "--client-id", "playbill", "--base-url", server.url]
        arguments = [*PLAYBILL[1:], "login", *options, "--model", "openai/m"]
        login = pexpect.spawn(sys.executable, arguments, env=cli.env, timeout=PATIENCE)
        login.expect(r"(http://\S+)\s")
        login.sendline(issuer.approve(login.match[1].decode()))
        login.expect("Saved in")
        assert login.wait() == 0
        cli("run", "-m", "Hi.")
        cli("login", "--logout")
    assert server.requests[0].key in issuer.tokens and issuer.revoked
    assert not any(token in json.dumps(cli.events()) for token in issuer.tokens)


def test_a_step_gets_the_token_and_the_log_only_its_reference(cli):
    step = """run = 'echo "$T" | tee token.txt'\nenv = { T = "{{ flags.credentials.token }}" }"""
    program = cli.write("setup.toml", f'[[step]]\nid = "use"\n{step}\n')
    with running_issuer() as issuer:
        provider = OAuthProvider(issuer.url, "wizard", open_url=issuer.browse)
        outcome = run_program_sync(program, ProgramInput(cli.workspace), credentials=provider)
        assert outcome.outcome == "success"
        assert issuer.accepts(token := (cli.workspace / "token.txt").read_text().strip())
    log = json.dumps(cli.events())
    assert token not in log and "[REDACTED:token]" in log


def test_a_rate_limit_is_waited_out_in_the_log_and_a_401_is_not(cli):
    turn = Reply("Done.", faults=[Fault(429, retry_after=0.01), Reply("Half of it", cut=True)])
    with ModelServer([turn], key=KEY) as server:
        binding = Binding("openai-responses/m", server.url)
        for key, outcome, calls in ((KEY, "success", 3), ("a-wrong-key", "failed", 1)):
            run_options = ProgramInput(
                cli.workspace,
                message="Hi.",
                binding=binding,
                environ=cli.env | {"OPENAI_API_KEY": key},
            )
            result = run_program_sync("task", run_options)
            assert result.outcome == outcome
            assert len(cli.events(result.run_id, "model.called")) == calls
    assert "OPENAI_API_KEY" in result.failure.message


def test_doctor_names_keys_without_showing_them_and_fails_on_what_is_broken(cli):
    shown = cli("doctor", env={"OPENAI_API_KEY": KEY}).stdout
    assert re.search(r"openai key +ok +OPENAI_API_KEY", shown) and KEY not in shown
    (cli.home / "settings.toml").write_text("model = ")
    assert findings(cli, code=1)["settings"]["status"] == "problem"
