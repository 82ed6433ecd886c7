"""A small program under a vendor CLI's name, for faults that the real ones rarely show."""

import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

PROVIDER = str(Path(sys.executable).with_name("playbill-provider"))

_PRELUDE = """\
import json, os, signal, subprocess, sys, time
def say(**message):
    print(json.dumps(message), flush=True)
def succeed(text="Done."):
    say(type="result", subtype="success", is_error=False, result=text)
"""


def stand_in(folder: Path, name: str, body: str) -> dict[str, str]:
    """Install the Python code `body` as `name`. Returns an environment that finds only it."""
    bin_folder = folder / "bin"
    bin_folder.mkdir(exist_ok=True)
    script = bin_folder / name
    script.write_text(f"#!{sys.executable} -I\n{_PRELUDE}{textwrap.dedent(body)}")
    script.chmod(0o755)
    return bare_environment(folder)


def bare_environment(folder: Path) -> dict[str, str]:
    env = {"PATH": str(folder / "bin"), "HOME": str(folder), "TMPDIR": str(folder)}
    return env | {k: os.environ[k] for k in ("PYTHONPYCACHEPREFIX",) if k in os.environ}


def ask_provider(env: dict[str, str], request: dict | bytes) -> tuple[int, dict]:
    """The exit code and the reply of the installed executable."""
    if isinstance(request, dict):
        request = json.dumps({"schemaVersion": 1, **request}).encode()
    done = subprocess.run([PROVIDER], input=request, env=env, capture_output=True, timeout=120)
    assert done.stdout.count(b"\n") == 1 and not done.stderr, done
    return done.returncode, json.loads(done.stdout)
