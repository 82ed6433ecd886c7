"""Real Chromium, driven by Playwright. Import the fixtures that a test module needs."""

import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    """One browser for a module. Playwright owns an event loop, so it must not outlive it."""
    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if executable is None:
        pytest.skip("Chromium is not on the PATH.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=executable)
        yield launched
        launched.close()


@pytest.fixture
def page(browser):
    """A fresh page. An error that its scripts leave uncaught fails the test."""
    context = browser.new_context(viewport={"width": 1200, "height": 900})
    opened, errors = context.new_page(), []
    opened.on("pageerror", lambda error: errors.append(error))
    yield opened
    context.close()
    assert errors == []
