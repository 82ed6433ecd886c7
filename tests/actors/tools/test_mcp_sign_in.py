import json
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest

from playbill_actors.config.home import Home
from playbill_actors.credentials.vault import Vault
from playbill_actors.tools.mcp_config import ServerConfig, login_name
from playbill_events.errors import PlaybillError, UsageError
from playbill_events.run import RunNoted
from playbill_events.tools import ToolFinished
from tests.support.cli import PATIENCE, spare_port, tool
from tests.support.folders import write
from tests.support.model_server import call

pytest.importorskip("mcp")

from mcp.shared.auth import OAuthClientInformationFull

from playbill_actors.tools.mcp_sign_in import McpSession
from tests.support.mcp_oauth_server import OAuthMcpServer

pytestmark = pytest.mark.slow
WHOAMI = call("mcp__tracker__whoami")


@pytest.fixture
def server():
    with OAuthMcpServer() as server:
        yield server


def browse(address, *, returns=True):
    """Where the browser ends, or would if it could reach the terminal's machine."""
    response = httpx2.get(address, follow_redirects=returns)
    return response.text if returns else response.headers["location"]


def session(bench, url, *arguments):
    vault = Vault(Home.locate(bench.environ))
    return McpSession(vault, ServerConfig("tracker", "http", url=url), *arguments)


def sign_in(bench, url, *arguments, **options):
    session(bench, url, *arguments).sign_in(browse, lambda: None, **options)


def configure(home, **tracker):
    write(home, {"mcp.json": json.dumps({"mcpServers": {"tracker": tracker}})})


def warnings(bench):
    return [each.text for each in bench.events(RunNoted) if each.level == "warning"]


def test_the_commands_sign_in_and_out_and_two_processes_share_one_renewal(cli, server):
    configure(cli.home, url=server.url)

    def doctor():
        rows = json.loads(cli("doctor", "--json", code=None).stdout)
        return next(row["status"] for row in rows if row["topic"] == "mcp/tracker")

    assert doctor() == "absent"
    login = cli.start("login", "--mcp", "tracker", "--no-browser")
    address = next(line for line in login.stderr if "/authorize" in line).strip()
    assert "go back to the terminal" in browse(address)
    assert login.wait(PATIENCE) == 0 and doctor() == "ok"
    assert (cli.home / "credentials.json").stat().st_mode & 0o777 == 0o600

    server.issuer.access.clear()
    server.issuer.renewal_takes = 1.5
    model = cli.script([tool("mcp__tracker__whoami"), "Done."])
    with ThreadPoolExecutor() as pool:
        run = ("run", "-m", "Go.", "--model", model, "--yes", "--run-id")
        list(pool.map(lambda name: cli(*run, name), "ab"))
    logs = [cli.events(name) for name in "ab"]
    outputs = [e["data"]["output"] for log in logs for e in log if e["type"] == "tool.finished"]
    assert [each.startswith("Bearer [REDACTED:MCP_TOKEN") for each in outputs] == [True, True]
    assert server.issuer.renewals == 1
    assert not any(token in str(logs) for token in server.issuer.issued)

    assert "and revoked it" in cli("login", "--logout").stdout and not server.issuer.refresh
    assert json.loads((cli.home / "credentials.json").read_text()) == {}


def test_a_kill_during_a_renewal_holds_up_no_other_run(cli, server, monkeypatch):
    configure(cli.home, url=server.url)
    vault = Vault(Home.locate(cli.env))
    McpSession(vault, ServerConfig("tracker", "http", url=server.url)).sign_in(browse, lambda: None)
    server.issuer.access.clear()
    model = cli.script([tool("mcp__tracker__whoami"), "Done."])
    run = ("run", "-m", "Go.", "--model", model, "--yes")

    async def kill(client, token):
        monkeypatch.setattr(server.issuer, "load_refresh_token", usual)
        first.kill()

    usual = server.issuer.load_refresh_token
    monkeypatch.setattr(server.issuer, "load_refresh_token", kill)
    first = cli.start(*run)
    assert first.wait(PATIENCE) == -9
    assert json.loads(vault.secret(login_name(server.url)))["lock"]
    cli(*run)
    assert [each["data"]["status"] for each in cli.events(type="tool.finished")] == ["ok"]


def test_a_run_says_which_command_signs_in_and_goes_on(bench, server):
    configure(bench.home, url=server.url)
    assert bench.calls() == []
    assert warnings(bench) == [
        "The MCP server tracker did not start: it needs a sign-in. "
        "Run `playbill login --mcp tracker`."
    ]
    assert not server.issuer.clients
    sign_in(bench, server.url)

    def model(request):
        match request.replies - 1:
            case 1:
                server.needs.append("write")
            case 2:
                sign_in(bench, server.url, ["write"])
            case 3:
                server.issuer.access.clear()
                server.issuer.refresh.clear()
            case 4:
                return "Done."
        return WHOAMI

    assert bench.resume(model, message="Again.", yes=True).outcome == "success"
    first, narrow, wider, revoked = bench.events(ToolFinished)
    assert (first.status, wider.status) == ("ok", "ok")
    assert "Run `playbill login --mcp tracker --scope 'read write'`" in narrow.output
    assert "needs a new sign-in. Run `playbill login --mcp tracker`" in revoked.output
    assert warnings(bench)[1:] == [narrow.output, revoked.output]
    assert not any(map(bench.exposes, server.issuer.issued))


def test_a_sign_in_is_for_one_url_and_a_damaged_vault_is_left_alone(bench, server):
    sign_in(bench, server.url)
    with OAuthMcpServer() as other:
        # It would take the token, if that were sent.
        other.issuer.access = server.issuer.access
        for url, named in [(other.url, other.url), (f"{server.url}?team=2", "URL")]:
            bench.calls(mcp_servers={"tracker": {"url": url}})
            assert f"needs a sign-in. Run `playbill login --mcp {named}`" in warnings(bench)[0]
    write(bench.home, {"credentials.json": "{"})
    bench.calls(mcp_servers={"tracker": {"url": server.url}})
    assert "needs a sign-in" in warnings(bench)[0]
    assert (bench.home / "credentials.json").read_text() == "{"


def test_a_client_that_was_registered_by_hand_is_kept_and_renews_over_sse(bench):
    with spare_port() as port, OAuthMcpServer(registers=False, sse=True) as server:
        configure(bench.home, url=server.url, type="sse")
        bench.calls()
        assert "it needs a sign-in" in warnings(bench)[0]
        with pytest.raises(UsageError, match=f"give --client-id and --port {port}") as raised:
            sign_in(bench, server.url, port=port)
        server.issuer.clients["mine"] = OAuthClientInformationFull(
            client_id="mine",
            client_secret="a-client-secret",
            token_endpoint_auth_method="client_secret_post",
            redirect_uris=[str(raised.value).split("redirect address ")[1].split(",")[0]],
            scope="read",
        )
        sign_in(bench, server.url, (), "mine", port=port, client_secret="a-client-secret")
        sign_in(bench, server.url, port=port)
        server.issuer.access.clear()
        assert bench.one(WHOAMI, yes=True).status == "ok" and server.issuer.renewals == 1


@pytest.mark.parametrize("pasted", ["address", "code", "refusal"])
def test_from_another_machine_the_address_or_the_code_is_pasted(bench, server, pasted):
    landed = []

    def paste():
        code = parse_qs(urlsplit(landed[0]).query)["code"][0]
        refusal = landed[0].replace(f"code={code}", "error=access_denied")
        return {"address": landed[0], "code": code, "refusal": refusal}[pasted] + "\n"

    def attempt():
        mine.sign_in(lambda address: landed.append(browse(address, returns=False)), paste)

    mine = session(bench, server.url)
    if pasted == "refusal":
        with pytest.raises(UsageError, match='refused: "access_denied"'):
            attempt()
    else:
        attempt()
    assert len(mine.vault.logins()) == len(server.issuer.access) == (pasted != "refusal")


def test_a_server_that_is_down_is_named_and_a_sign_out_still_forgets(bench):
    with OAuthMcpServer() as server:
        sign_in(bench, server.url)
    with pytest.raises(PlaybillError, match="Cannot sign in to the MCP server tracker: A request"):
        sign_in(bench, server.url)
    mine = session(bench, server.url)
    assert not mine.sign_out() and not mine.vault.logins()


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--mcp", "trackr"], 'only after `playbill trust`. Did you mean "tracker"'),
        (["--mcp", "local"], "is a local command"),
        (["--mcp", "keyed"], "has an Authorization header"),
        (["--mcp", "plain"], "The MCP server plain must use https"),
        (["--mcp", "tracker", "--scope", 'a"b'], "--scope takes words"),
        (["--mcp", "tracker", "openai"], "does not go with a back end"),
    ],
)
def test_a_sign_in_that_cannot_work_is_refused(tmp_path, monkeypatch, server, arguments, said):
    from playbill_hosts.cli.login import command

    servers = {
        "tracker": {"url": server.url},
        "local": {"command": "true"},
        "keyed": {"url": server.url, "headers": {"authorization": "Bearer x"}},
        # The same server, spelled so that it does not count as loopback.
        "plain": {"url": server.url.replace("127.0.0.1", "2130706433")},
    }
    home = write(tmp_path / "own", {"mcp.json": json.dumps({"mcpServers": servers})})
    monkeypatch.setenv("PLAYBILL_HOME", str(home))
    monkeypatch.chdir(write(tmp_path / "work", {".mcp.json": "{}"}))
    with pytest.raises(UsageError, match=said):
        command.main(arguments, standalone_mode=False)
