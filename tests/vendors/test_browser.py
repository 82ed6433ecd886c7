"""A vendor CLI's permission requests, answered in real Chromium."""

import pytest

from tests.support.browser import Tab, chromium
from tests.support.ports import Served


@pytest.mark.parametrize("vendor", ["claude"], indirect=True)
def test_a_clis_requests_are_allowed_and_denied_in_the_browser(cli, vendor):
    turns = (vendor.shell("echo x >> made"), vendor.write("unwanted.txt", "no\n"), "All done.")
    # Started here, the browser shares the network that the CLI and the server are kept to.
    with vendor.server(*turns) as server, chromium() as browser:
        cli.env |= vendor.environment(server)
        served, tab = Served(cli, "task", "--model", vendor.backend), Tab(browser.new_page())
        tab.goto(f"{served.url}#/runs/{served.start(message='Go')}")
        tab.has(".request", "echo x >> made")
        tab.press("Allow")
        tab.has(".request", "unwanted.txt")
        tab.press("Deny")
        tab.sees("All done.")
        assert tab.locator(".call small").all_inner_texts() == ["allowed by web", "by web"]
    assert [path.name for path in cli.workspace.iterdir() if path.is_file()] == ["made"]
