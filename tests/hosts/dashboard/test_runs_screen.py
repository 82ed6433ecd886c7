from tests.support import postgres
from tests.support.dashboards import dashboard, piloted

GATE = '[[step]]\nid = "ship"\ngate = "Push the branch?"\nrequired = true\n'


@piloted
async def test_runs_of_other_processes_appear_and_can_be_filtered_searched_and_cancelled(cli):
    async with dashboard(cli) as seat:
        await seat.sees("No runs yet")
        slow = cli.script([{"text": "Never.", "delay": 600}])
        other = cli.start("run", "-m", "Rename [/bold] things", "--model", slow, "--run-id", "busy")
        cli("run", cli.write("gate.toml", GATE), "--run-id", "gated", code=3)
        await seat.sees("● running", "Rename [/bold] things", "? gate", "1 waiting for you")
        await seat.press("tab")
        await seat.misses("busy")
        await seat.sees("gated", "Push the branch?")
        await seat.press("shift+tab", "slash")
        await seat.say("rename")
        await seat.misses("gated")
        await seat.sees("busy")
        await seat.press("c")
        await seat.sees("Abort busy?")
        await seat.press("enter")
        await seat.sees("■ aborted")
        assert other.wait(60) == 1


@piloted
async def test_a_run_is_started_exported_and_resumed_from_the_list(cli, monkeypatch):
    monkeypatch.chdir(cli.workspace)
    async with dashboard(cli) as seat:
        await seat.sees("No runs yet")
        await seat.press("n")
        await seat.sees("New run")
        await seat.type("Hello")
        await seat.press("tab", "tab", "tab")
        await seat.say("nowhere/m")
        await seat.until(lambda: seat.app.screen.query_one(".error").display)
        await seat.press("ctrl+u")
        await seat.say(cli.script(["Hi there."]))
        await seat.sees("❯ Hello", "Hi there.")
        await seat.press("ctrl+r")
        await seat.sees("● running")
        await seat.press("c", "enter")
        await seat.sees("■ aborted")
        await seat.press("e")
        await seat.sees("Export")
        await seat.say("run.html")
        await seat.sees("Wrote")
        assert "Hi there." in (cli.workspace / "run.html").read_text()
        await seat.press("r")
        await seat.sees("Resumed.", "ready")


@piloted
async def test_a_fleets_store_gets_a_panel_and_its_runs_open(cli):
    cli.env["PLAYBILL_STORE"] = postgres.server().new_database()
    cli("submit", "-m", "Upgrade it", "--model", "openai/m", "--run-id", "later")
    async with dashboard(cli) as seat:
        await seat.sees("1 queued, 0 running", "Workers", "Spend", "◷ queued", "Upgrade it")
        await seat.press("enter")
        await seat.sees("Waiting for a worker.")
