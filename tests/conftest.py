import gc
import os
import signal
from collections import Counter

import pytest
from hypothesis import is_hypothesis_test, settings

from tests.support.cli import Cli

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

KEPT = ("PATH", "TMPDIR", "PYTHONPYCACHEPREFIX", "PYTEST_", "PLAYBILL_TEST_")

COSTLY = {"cli", "vendor"}
"""The fixtures that start the command or a vendor's CLI. Those of the fleet build on `cli`."""

SAMPLED, SAMPLE = {"bench", "record", "issuer"}, 3
"""These make a run, record files or sign in. Only a file's first few such tests are quick."""


def pytest_configure(config):
    # A shell's `&` has SIGINT ignored, and every command that a test starts would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    config.addinivalue_line("markers", "quick: part of `make quick`, whatever it uses")
    config.addinivalue_line(
        "markers", "slow: too slow for `make quick`, though its fixtures are not"
    )


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A test is quick unless it uses a costly fixture, generates its cases, or is marked slow."""
    sampled = Counter()
    for item in items:
        costly = COSTLY.intersection(item.fixturenames)
        if costly or is_hypothesis_test(item.obj) or item.get_closest_marker("slow"):
            continue
        if SAMPLED.intersection(item.fixturenames):
            sampled[item.path] += 1
            if sampled[item.path] > SAMPLE:
                continue
        item.add_marker("quick")


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """What the tests import is here to stay, so the garbage collector need never look at it."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch, tmp_path_factory):
    """No test sees the keys, settings or runs of the machine that it runs on."""
    for name in list(os.environ):
        if not name.startswith(KEPT):
            monkeypatch.delenv(name)
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PLAYBILL_HOME", str(home / "playbill"))
    monkeypatch.setenv("LANG", "C.UTF-8")
    monkeypatch.setenv("PYTHON_KEYRING_BACKEND", "keyring.backends.fail.Keyring")


@pytest.fixture
def cli(clean_environment, tmp_path):
    """The real command, with a home and a workspace. Every run that it made is then replayed."""
    command = Cli(tmp_path)
    yield command
    command.close()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where every outside program is meant to be installed, a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("PLAYBILL_TEST_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr}"
    return report
