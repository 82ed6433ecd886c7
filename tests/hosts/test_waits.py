"""Each frontend counts a wait down, and lets a person cut it short."""

import json
import re

from tests.hosts.acp.test_agent import SHAPES, Editor, conform
from tests.support.browser import browser, page  # noqa: F401
from tests.support.cli import PATIENCE, tool
from tests.support.dashboards import dashboard, piloted
from tests.support.ports import Served

LIMITED = [{"text": "Back again.", "errors": [{"kind": "rate-limit", "retry_after": 600}]}]


def test_in_the_plain_log(cli):
    process = cli.start("run", "-m", "Go.", "--model", cli.script(LIMITED))
    until = cli.wait_for("model.waiting")["data"]["until"]
    assert (
        cli.show()["wakes_at"] == json.loads(cli("runs", "--json").stdout)[0]["wakes_at"] == until
    )
    cli("send", "last", "/retry")
    told = process.communicate(timeout=PATIENCE)[0]
    assert re.search(r"Trying again in 10 min.* UTC\. Send /retry", told)
    assert "cut short by" in told and process.returncode == 0


def test_a_timer_is_a_time_to_wake_too(cli):
    model = cli.script([tool("schedule", prompt="Look.", cron="0 9 1 1 *"), "Set."])
    cli.start("run", "-m", "Go.", "--yes", "--model", model)
    due = cli.wait_for("timer.set")["data"]["due"]
    assert cli.show()["wakes_at"] == f"{due[:19]}Z"


@piloted
async def test_in_the_dashboard(cli):
    async with dashboard(cli, "chat", LIMITED, message="Go.") as seat:
        await seat.sees("/retry tries now")

        def line():
            return next(line for line in seat.lines if "/retry tries now" in line).split("again")[1]

        first = line()
        await seat.until(lambda: line() != first)
        await seat.say("/retry")
        await seat.sees("Back again.")
        await seat.misses("/retry tries now")


def test_in_the_browser(cli, page):  # noqa: F811
    page.set_default_timeout(PATIENCE * 1000)
    served = Served(cli, "--model", cli.script(LIMITED))
    page.goto(f"{served.url}#/runs/{served.start(message='Go.')}")
    timer = page.get_by_role("timer").filter(has_text="Trying again in")
    timer.filter(has_not_text=timer.inner_text()).wait_for()
    page.get_by_role("button", name="Try now").click()
    page.get_by_text("Back again.").wait_for()
    timer.wait_for(state="hidden")


def test_in_an_editor(cli):
    editor = Editor(cli, "--model", cli.script([*LIMITED, *LIMITED]))
    editor.new()

    def prompt(name, text):
        params = {"sessionId": editor.session, "prompt": [{"type": "text", "text": text}]}
        editor.write(id=name, method="session/prompt", params=params)

    def read_to(words):
        while words not in json.dumps(message := editor.read()):
            pass
        if "method" in message:
            conform(SHAPES[message["method"]], message["params"])
        return message

    prompt("first", "Go.")
    read_to("Send /retry")
    assert "Trying again in" in read_to("tool_call_update")["params"]["update"]["title"]
    prompt("during", "/retry")
    read_to("Back again.")
    assert [read_to("stopReason")["result"]["stopReason"] for _ in "12"] == ["end_turn"] * 2

    prompt("second", "Again.")
    read_to("Send /retry")
    editor.write(method="session/cancel", params={"sessionId": editor.session})
    read_to("stopReason")
    assert editor.prompt("/retry") == "end_turn" and "Back again." in editor.text()
