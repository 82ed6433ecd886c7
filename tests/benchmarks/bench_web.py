"""The page in real Chromium: how soon it shows a large store or a long run, and what a tab holds.

A time runs from the navigation to the frame that has the first row or entry in it.
"""

import os
import shutil
import statistics
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from playbill_hosts.api.indexing import index_stored
from tests.support.cli import Cli
from tests.support.made_runs import busy_run, short_run, store_run
from tests.support.ports import Served

RUNS, EVENTS, TIMES = 10_000, 100_000, 5
WHEN_PAINTED = """
window.painted = (selector) => new Promise((done) => {
  const look = () => document.querySelector(selector)
    ? requestAnimationFrame(() => done(performance.now() / 1000))
    : requestAnimationFrame(look);
  look();
});
window.first = painted(location.hash ? ".transcript > *" : ".row");
"""


def row(measure, target, result):
    print(f"| {measure} | {target} | {result} |", flush=True)


def first_paint(page, url):
    page.goto("about:blank")
    page.goto(url)
    return page.evaluate("first")


def median_paint(page, url):
    return f"{statistics.median(first_paint(page, url) for _ in range(TIMES)):.2f} s"


def held(page):
    session = page.context.new_cdp_session(page)
    for _ in range(2):
        session.send("HeapProfiler.collectGarbage")
    heap = session.send("Runtime.getHeapUsage")["usedSize"] / 2**20
    return f"{heap:.1f} MiB, {session.send('Memory.getDOMCounters')['nodes']:,} nodes"


def read_through(page):
    """From the start to the end, as a reader who scrolls."""
    page.get_by_role("button", name="Go to the start").dispatch_event("click")
    page.get_by_role("button", name="Later entries").wait_for()
    early = None
    while page.get_by_role("button", name="Later entries").count():
        with page.expect_response("**/entries?*") as answer:
            page.locator(".talk").evaluate("pane => pane.scrollTo(0, pane.scrollHeight)")
        upto = answer.value.json()["upto"]
        page.wait_for_function("() => new Promise(requestAnimationFrame)")
        early = early or (upto >= EVENTS // 20 and held(page))
        if upto > EVENTS - 1000:
            break
    return f"{early}; {held(page)}"


def measure(page, served):
    row(
        f"First paint of the list, {RUNS:,} runs, signing in",
        "under 1 s",
        f"{first_paint(page, served.url):.2f} s",
    )
    home = f"http://{served.host}/"
    row("… from a bookmark", "under 1 s", median_paint(page, home))
    began = page.evaluate("performance.now() / 1000")
    page.get_by_label("Search runs").fill("tâche 117_")
    found = page.evaluate("painted(`.row[data-key='r117']`)")
    row("A search that reads them all, with the pause for typing", "", f"{found - began:.2f} s")

    long = f"{home}#/runs/long"
    row(
        f"First paint of a run of {EVENTS:,} events, the first time",
        "under 1 s",
        f"{first_paint(page, long):.2f} s",
    )
    row(
        "… until its steps are filled in too",
        "under 1 s",
        f"{page.evaluate('painted(`.steps [data-depth]`)'):.2f} s",
    )
    row("… again", "under 1 s", median_paint(page, long))
    row("The tab after scrolling through 5% of it, and through all", "flat", read_through(page))


def main():
    with tempfile.TemporaryDirectory() as root, sync_playwright() as playwright:
        cli = Cli(root, Path(root, "home"))
        cli.env = {"PATH": os.environ["PATH"], "HOME": root, "PLAYBILL_HOME": str(cli.home)}
        cli.replays = False
        with cli.store() as store:
            # As its writer would have, had it been a real run.
            index_stored(store, store_run(store, busy_run(EVENTS, name="long"), "long"))
            for number in range(RUNS - 1):
                store_run(store, short_run(number), f"r{number}")
        try:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            page.set_default_timeout(300_000)
            page.add_init_script(WHEN_PAINTED)
            measure(page, Served(cli))
        finally:
            cli.close()


if __name__ == "__main__":
    main()
