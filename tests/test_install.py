"""The package as a user gets it, at work on a real project: toolz, which ships its tests."""

import os
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
import toolz

from tests.support.folders import git
from tests.support.model_server import ModelServer, call

ROOT = Path(__file__).parent.parent
RIGHT, WRONG = "return itertools.islice(seq, n, None)", "return itertools.islice(seq, n + 1, None)"


def committed(folder):
    git(folder, "init", "-q")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "Start")
    return folder


def checkout(folder):
    shipped = ("playbill", "actors", "events", "projections", "hosts")
    skip = shutil.ignore_patterns("__pycache__")
    for name in shipped:
        shutil.copytree(ROOT / name, folder / name, ignore=skip)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    return committed(folder)


def install(source, venv):
    """Into an environment that borrows our dependencies, but cannot see the checkout."""
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    [packages] = venv.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    offline = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed"]
    subprocess.run(
        [venv / "bin/python", "-m", "pip", "install", "-q", *offline, source], check=True
    )
    return packages


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_the_installed_command_fixes_a_bug_in_a_third_party_project(cli, way):
    source = checkout(cli.root / "checkout")
    wanted = f"git+file://{source}"
    if way == "wheel":
        build = [sys.executable, "-m", "build", "--no-isolation", "-o", cli.root / "dist", source]
        subprocess.run(build, check=True, capture_output=True)
        [wanted] = (cli.root / "dist").glob("*.whl")
    installed = install(wanted, cli.root / "venv")
    for layer in ("actors", "events", "projections", "hosts"):
        files = {p.relative_to(source / layer) for p in (source / layer).rglob("*") if p.is_file()}
        assert [file for file in files if not (installed / file).is_file()] == []
    shutil.rmtree(source)

    skip = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(toolz.__file__).parent, cli.workspace / "toolz", ignore=skip)
    module = cli.workspace / "toolz/itertoolz.py"
    original = module.read_text()
    module.write_text(original.replace(RIGHT, WRONG))
    committed(cli.workspace)
    pytest_ = f"{shlex.quote(sys.executable)} -m pytest -q -p no:cacheprovider"
    tests = f"{pytest_} toolz"
    turns = [
        call("grep", pattern="^def drop"),
        "I believe it is fixed.",
        call("edit_file", path="toolz/itertoolz.py", old=WRONG, new=RIGHT),
        "`drop` skipped one item too many.",
    ]
    with ModelServer(turns, key="dummy-key") as server:
        command = [cli.root / "venv/bin/playbill", "run", "fix-tests", "-C", cli.workspace, "--ci"]
        command += ["--set", f"test={tests}", "--model", "openai/m", "--base-url", server.url]
        environ = os.environ | {
            "OPENAI_API_KEY": "dummy-key",
            "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        }
        done = subprocess.run(command, env=environ, cwd=cli.root, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "test_drop" in server.requests[0].prompt and "test_drop" in server.requests[2].last
    assert module.read_text() == original
    assert [e["data"]["exit_code"] for e in cli.events(type="command.finished")] == [1, 1, 0]
