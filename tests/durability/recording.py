"""Runs Playbill, as it is or as it was at some commit, where its logs say nothing of a machine."""

import os
import shutil
import sqlite3
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

from tests.support.cli import Cli

ROOT = Path("/tmp/playbill-fixture")
"""A log holds the paths of its workspace and its program, so all of them are under this one."""

SOURCE_ROOTS = ("", "actors", "events", "projections", "hosts")


@contextmanager
def neutral_root():
    ROOT.mkdir()
    try:
        yield
    finally:
        shutil.rmtree(ROOT)


def make_cli(root=ROOT):
    cli = Cli(root, root / "home")
    cli.env = {"PATH": os.environ["PATH"], "HOME": str(root), "USER": "user", "TZ": "UTC"}
    cli.env["PLAYBILL_HOME"] = str(cli.home)
    return cli


def check_out(commit, under=ROOT):
    """Unpack a commit, and give the variables that make the command run that code."""
    folder = Path(tempfile.mkdtemp(prefix="installed-", dir=under))
    archive = subprocess.check_output(["git", "archive", commit], cwd=Path(__file__).parents[2])
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    # Where `playbill` links to the layers, they are no source roots, and would hide other modules.
    roots = SOURCE_ROOTS[:1] if (folder / "playbill/actors").exists() else SOURCE_ROOTS
    return {"PYTHONPATH": os.pathsep.join(str(folder / root) for root in roots), "PATH": os.defpath}


def keep(make_runs, target):
    """Keep the store that `make_runs` fills."""
    if target.exists():
        raise SystemExit(f"{target} exists, and is never to be replaced once released.")
    with neutral_root():
        make_runs()
        with closing(sqlite3.connect(ROOT / "home/store.db")) as store:
            store.execute("VACUUM INTO ?", [str(target)])
