"""Search and blame in real Chromium."""

from playwright.sync_api import expect

from tests.support.cli import tool
from tests.support.folders import repository
from tests.support.logs import long_run
from tests.support.ports import Served


def test_a_hit_of_search_or_blame_opens_the_run_at_its_event(cli, tab):
    repository(cli.workspace, {"a b.py": "mine\n", ".env": "TOKEN=abcdefgh12345678\n"})
    commands = ("echo one", "echo '<b>theirs' >> 'a b.py'; echo Key''Error", "echo three")
    calls = [tool("shell", command=command)["calls"][0] for command in commands]
    model = cli.script([{"text": "It lacks a line.", "calls": calls}, "Done."])
    cli("run", "-m", "Add a line", "--model", model, "--run-id", "r", "--yes")
    cli.replays = False
    with cli.store() as store:
        long_run(store, "long", 3000)
    served = Served(cli, "--model", model)
    tab.goto(served.url)

    def ask(page, text):
        tab.get_by_role("link", name=page, exact=True).click()
        tab.locator(".query input").fill(text)
        tab.press(page)

    ask("Search", "keyerror")
    tab.has(".hits a", "KeyError")
    tab.audit("search")
    tab.locator(".hits a").click()
    tab.has(".sought pre.output", "KeyError")
    tab.go_back()
    tab.has(".hits a", "KeyError")

    ask("Search", "src/module_1202.py")
    tab.locator(".hits a").click()
    tab.has(".sought", "src/module_1202.py")
    expect(tab.locator(".sought")).to_be_in_viewport()

    ask("Blame", "a b.py")
    tab.has(".blamed.by-run pre", "2  <b>theirs")
    tab.locator(".author summary").click()
    tab.sees("It lacks a line.", ".author")
    tab.audit("blame")
    tab.locator(".author a").click()
    tab.has(".sought", "theirs")

    for name, complaint in (("../script-1.json", "a file of the project"), (".env", "a secret")):
        ask("Blame", name)
        tab.has(".problem", complaint)
    assert served.http("GET", "/page/search", token=False).status_code == 401
