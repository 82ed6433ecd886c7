"""A run that is stuck, and the verdicts of its checks, in each frontend."""

from tests.hosts.acp.test_agent import Editor
from tests.support.browser import browser, page  # noqa: F401
from tests.support.cli import PATIENCE, tool
from tests.support.dashboards import dashboard, piloted
from tests.support.ports import Served

TURNS = [*[tool("read_file", path="missing")] * 20, tool("shell", command="touch made"), "Done."]
OPTIONS = ("--yes", "--until", "test -f made")


@piloted
async def test_in_the_dashboard(cli):
    async with dashboard(cli, "task", TURNS, message="Go.", yes=True, until=OPTIONS[-1]) as seat:
        await seat.sees("Stuck", "continue", "stop")
        await seat.press("enter")
        await seat.sees("Finished", "Check: passed: test -f made")


def test_in_an_editor(cli):
    editor = Editor(cli, "--model", cli.script(TURNS), *OPTIONS)
    editor.new()
    editor.prompt("Go.")
    assert "Stuck: The agent is stuck." in editor.text() and "1. continue" in editor.text()
    assert editor.prompt("continue") == "end_turn"
    assert "test -f made" in editor.of("tool_call")[-1]["title"]
    assert editor.of("tool_call_update")[-1]["status"] == "completed"


def test_in_the_browser(cli, page):  # noqa: F811
    page.set_default_timeout(PATIENCE * 1000)
    cli("run", "-m", "Go.", "--model", cli.script(TURNS), "--run-id", "r", *OPTIONS, code=3)
    page.goto(Served(cli).url)
    page.get_by_text("The agent is stuck.").first.click()
    page.get_by_text("Told the model").wait_for()
    page.get_by_label("continue").check()
    page.get_by_role("button", name="Answer", exact=True).click()
    page.get_by_text("Check: passed: test -f made").wait_for()
