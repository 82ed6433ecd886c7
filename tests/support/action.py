"""Runs the steps of `action.yml` that follow the installation, as a runner would."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml

from tests.support.cli import PATIENCE

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


def run_job(checkout, server, name, event, env=None, **given):
    """A job with a home of its own. Returns its outputs, with its `code` and what it `said`."""
    temp = Path(tempfile.mkdtemp(dir=checkout.parent))
    (temp / "playbill").symlink_to(sys.prefix)
    (temp / "event").write_text(json.dumps(event))
    environ = {key: value for key, value in os.environ.items() if key != "PLAYBILL_HOME"}
    environ |= {"GITHUB_EVENT_NAME": name, "GITHUB_EVENT_PATH": f"{temp}/event"}
    environ |= {"GITHUB_OUTPUT": f"{temp}/output", "GITHUB_STEP_SUMMARY": f"{temp}/summary"}
    environ |= {"GITHUB_SERVER_URL": server, "GITHUB_RUN_ID": "77", "RUNNER_TEMP": str(temp)}
    known = {f"inputs.{key}": given.get(key, x["default"]) for key, x in ACTION["inputs"].items()}
    result = {"code": 0, "said": ""}
    for step in ACTION["runs"]["steps"]:
        if "id" not in step or ("if" in step and "run" not in result):
            continue
        known["steps.work.outputs.run"] = result.get("run")
        own = {
            key: known[re.fullmatch(r"\${{ (.+) }}", text)[1]] for key, text in step["env"].items()
        }
        (temp / "output").write_text("")
        done = subprocess.run(
            ["bash", "-c", step["run"]],
            cwd=checkout,
            env=environ | (env or {}) | own,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
        )
        assert "Traceback" not in done.stderr, done.stderr
        result |= dict(line.split("=", 1) for line in (temp / "output").read_text().splitlines())
        result["code"] |= done.returncode
        result["said"] += done.stdout + done.stderr
    return result
