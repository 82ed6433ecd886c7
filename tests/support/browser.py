"""Real Chromium, driven by Playwright. Import the fixtures that a test module needs."""

import os
import shutil
from contextlib import contextmanager
from itertools import product
from pathlib import Path

import pytest

from tests.support.cli import PATIENCE

AXE = Path(__file__).parents[1] / "hosts/web/node_modules/axe-core/axe.min.js"
SIZES = {"phone": {"width": 360, "height": 740}, "desktop": {"width": 1280, "height": 800}}
_VIOLATIONS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
    .filter(({ impact }) => ["serious", "critical"].includes(impact))
    .map(({ id, nodes: [node] }) => `${id}: ${node.html} ${node.failureSummary}`)"""
_SPILLING = """[...document.querySelectorAll("html, main, nav, .rows, .pane, .cards, .outbox")]
    .filter((box) => box.scrollWidth > box.clientWidth)
    .map((box) => box.className || box.tagName)"""
_NARROW_CARDS = """[...document.querySelectorAll(".request > div")]
    .some((card) => card.offsetWidth < card.parentNode.clientWidth)"""


@contextmanager
def chromium():
    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if executable is None:
        pytest.skip("Chromium is not on the PATH.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=executable)
        yield launched
        launched.close()


@pytest.fixture(scope="module")
def browser():
    """One browser for a module. Playwright owns an event loop, so it must not outlive it."""
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A fresh page. An error that its scripts leave uncaught fails the test."""
    context = browser.new_context(viewport={"width": 1200, "height": 900})
    opened, errors = context.new_page(), []
    opened.on("pageerror", lambda error: errors.append(error))
    yield opened
    context.close()
    assert errors == []


@pytest.fixture
def tab(page):
    return Tab(page)


class Tab:
    """A page, with the few things that a person does on it. All else is the page's own."""

    def __init__(self, page):
        self.page = page
        page.set_default_timeout(PATIENCE * 1000)
        page.on("dialog", lambda dialog: dialog.accept())

    def __getattr__(self, name):
        return getattr(self.page, name)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def press(self, name):
        self.button(name).first.click()

    def sees(self, text, within="body"):
        self.page.locator(within).get_by_text(text).filter(visible=True).first.wait_for()

    def has(self, selector, text=None):
        self.page.locator(selector, has_text=text).first.wait_for()

    def lacks(self, selector, text=None):
        self.page.locator(selector, has_text=text).first.wait_for(state="hidden")

    def open(self, place):
        """Go to another of the client's pages, with no reload."""
        self.page.evaluate("place => { location.hash = `#/${place}` }", place)

    def say(self, text):
        self.page.locator(".composer textarea").fill(text)
        self.press("Send")

    def focused(self):
        return self.page.evaluate(
            "(({ ariaLabel, textContent }) => ariaLabel ?? textContent)(document.activeElement)"
        )

    def tab_to(self, name, most):
        for _ in range(most):
            self.page.keyboard.press("Tab")
            if self.focused() == name:
                return
        raise AssertionError(f"{name} is more than {most} presses of Tab away")

    def audit(self, name):
        """Nothing spills sideways and axe finds nothing serious, on a dark phone or a light desk.

        PLAYBILL_TEST_SCREENSHOTS names a folder for pictures, and has all four pairings checked.
        """
        if not AXE.exists():
            pytest.skip("axe-core is not installed: npm install --prefix tests/hosts/web")
        page, before = self.page, self.page.viewport_size
        if not page.evaluate("'axe' in window"):
            page.evaluate(AXE.read_text())
        folder, schemes = os.environ.get("PLAYBILL_TEST_SCREENSHOTS"), ("dark", "light")
        for size, scheme in product(SIZES, schemes) if folder else zip(SIZES, schemes, strict=True):
            page.set_viewport_size(SIZES[size])
            page.emulate_media(color_scheme=scheme)
            found, spilling = page.evaluate(_VIOLATIONS), page.evaluate(_SPILLING)
            if folder:
                page.screenshot(path=Path(folder, f"{name}-{size}-{scheme}.png"))
            assert (found, spilling) == ([], []), f"{name}, {size}, {scheme}"
            assert not page.evaluate(_NARROW_CARDS), f"{name}, {size}"
        page.set_viewport_size(before)
