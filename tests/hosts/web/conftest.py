from tests.support.browser import browser, page, tab  # noqa: F401
