"""What a short run imports, which is most of its CPU and memory. See docs/performance.md."""

import re
import subprocess
import sys

import pytest

from tests.benchmarks.contenders import PLAYBILL, command, environment
from tests.benchmarks.quick_server import serving

HEAVY = (
    *("jinja2", "jsonschema", "referencing", "yaml", "tree_sitter", "pathspec", "dotenv"),
    *("rich", "textual", "pygments", "markdown_it", "markdownify", "bs4"),
    *("starlette", "hypercorn", "authlib", "joserfc", "jwt", "keyring", "requests", "urllib3"),
    *("boto3", "botocore", "google", "azure", "genai_prices", "pydantic", "griffe", "mcp"),
    *("psycopg", "procrastinate", "apprise", "cronsim", "psutil", "cryptography"),
    *("asyncio", "concurrent", "multiprocessing", "zoneinfo", "tarfile", "xml", "unittest"),
)
"""Libraries that only some runs need. Import one inside the function that uses it."""

UNUSED = (
    *(f"playbill_hosts.{name}" for name in ("dashboard", "web", "acp", "action", "pipes")),
    *(f"playbill_hosts.{name}" for name in ("fleet", "background", "export", "landing")),
    *(f"playbill_hosts.{name}" for name in ("erasing", "history", "trying")),
    *("playbill_actors.forge", "playbill_actors.attesting", "playbill_actors.vendor_clis.invoke"),
    *("playbill_projections.exports", "playbill_events.bundle", "playbill_events.indexes"),
)
"""Our own features that this run does not use."""

MOST_MODULES = 318
"""Of our own. Each costs the run about a thousandth of its CPU."""


@pytest.mark.quick
def test_a_run_of_one_step_imports_nothing_heavy_that_it_does_not_use(tmp_path):
    (workspace := tmp_path / "work").mkdir()
    (workspace / "note.txt").write_text("A note.\n")
    with serving([("read_file", {"path": "note.txt"})]) as server:
        arguments = [sys.executable, "-v", *command(PLAYBILL, server.url, tmp_path)]
        done = subprocess.run(
            arguments, cwd=workspace, env=environment(tmp_path), capture_output=True, text=True
        )
    assert done.returncode == 0 and b"A note." in server.last, done.stdout
    imported = set(re.findall(r"^import '([\w.]+)' #", done.stderr, re.M))
    assert {"trio", "playbill_actors.tools.read_file"} <= imported
    assert not imported.intersection(HEAVY + UNUSED), "`python -X importtime` shows who imports it"
    assert sum(name.startswith("playbill") for name in imported) <= MOST_MODULES


@pytest.mark.slow
def test_a_dashboard_that_only_looks_does_not_import_trio():
    modules = "playbill_hosts.dashboard.launch, playbill_hosts.dashboard.app"
    code = f"import sys, {modules}; print('trio' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
