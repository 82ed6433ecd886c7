"""export, verify, import and key, on real runs that move between homes."""

import json
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from atif import Trajectory

from playbill_events.signing import signing_key
from playbill_hosts.cli.entry import main
from tests.events.bundle.independent_verifier import verify
from tests.support.cli import Cli, tool
from tests.support.folders import git, repository, snapshot
from tests.support.forgery import Parts, export
from tests.support.logs import Log, release

PROGRAM = """
[[step]]
id = "fix"
agent = "Set the price to 2."
allow = ["edit_file(*.py)"]

[[step]]
id = "ship"
gate = "Ship it?"
required = true

[[step]]
id = "push"
when = "steps.ship.approved"
run = "cat price.py > shipped.txt"
"""
FILES = {"price.py": "price = 1\n", "release.toml": PROGRAM}
TURNS = [
    tool("read_file", path="price.py"),
    tool("edit_file", path="price.py", old="1", new="2"),
    "Done.",
]


@pytest.fixture
def other(cli, tmp_path):
    """Another machine: its own home and workspace."""
    command = Cli(tmp_path / "other", tmp_path / "other/home")
    yield command
    command.close()


@pytest.fixture
def written(cli, other, tmp_path):
    """The bundle of a log that a test wrote, which no replay would reproduce."""
    cli.replays = other.replays = False
    with cli.store() as store:
        return export(store, release(store).info, tmp_path / "run.zip", cli.home)


def dump(command):
    with closing(sqlite3.connect(command.home / "store.db")) as connection:
        return list(connection.iterdump())


def test_a_parked_run_is_finished_from_its_bundle_in_another_home_and_clone(cli, other, tmp_path):
    key = signing_key(tmp_path / "ci", {}).public
    repository(cli.workspace, FILES | {"ci.pub": key.pem})
    git(tmp_path, "clone", "--quiet", cli.workspace, other.workspace)
    env = {"PLAYBILL_SIGNING_KEY": (tmp_path / "ci/signing-key.pem").read_text()}

    model, bundle = cli.script(TURNS), tmp_path / "run.zip"
    cli("run", "release.toml", "--run-id", "ci-7", "--model", model, env=env, code=3)
    cli("export", "ci-7", "--format", "bundle", "-o", bundle, env=env)
    Path(model.removeprefix("script/")).unlink()
    before = snapshot(cli.workspace)
    assert "identical" in other("replay", tmp_path / "run.zip").stdout
    assert not other.home.exists()
    other("import", bundle, "--key", "ci.pub", env=env)
    who = ("--by", "maintainer", "--evidence", "https://example.com/runs/7")
    other("answer", "ci-7", "ship=true", *who, env=env)
    other("resume", "ci-7", "-C", ".", "--restore", env=env)
    other("export", "ci-7", "--format", "bundle", "-o", bundle, env=env)

    assert (other.workspace / "shipped.txt").read_text() == "price = 2\n"
    assert snapshot(cli.workspace) == before
    assert verify(tmp_path / "run.zip", [key.pem]) == len(other.events("ci-7"))
    told = cli("verify", tmp_path / "run.zip", "--key", "ci.pub").stdout
    assert "asserted by the signer" in told
    assert "approved by maintainer [https://example.com/runs/7]  gate in ship: Ship it?" in told
    imported = cli("import", tmp_path / "run.zip")
    assert "Fast-forwarded" in imported.stdout and "--restore -m TEXT" in imported.stderr
    assert cli.events("ci-7") == other.events("ci-7")


def test_an_exported_script_does_the_same_work_again_with_real_tools(cli, other):
    for machine in (cli, other):
        repository(machine.workspace, FILES)
    turns = [tool("spawn_agent", prompt="Look around."), *TURNS]
    script = {"turns": turns, "agents": [{"prompt": "Look around", "turns": ["Nothing odd."]}]}
    cli("run", "-m", "Set the price to 2.", "--yes", "--model", cli.script(script))
    path = cli.root / "again.script.json"
    cli("export", "last", "-o", path)
    other("run", "-m", "Set the price to 2.", "--yes", "--model", f"script/{path}")
    assert (other.workspace / "price.py").read_text() == "price = 2\n"
    first, second = ([e["data"] for e in m.events(type="tool.finished")] for m in (cli, other))
    assert first == second and len(first) == 3
    trajectory = Trajectory.model_validate_json(cli("export", "last", "--format", "atif").stdout)
    assert trajectory.subagent_trajectories[0].steps[-1].message == "Nothing odd."


def test_no_secret_is_in_any_format(cli, tmp_path):
    signing_key(tmp_path / "ci", {})
    pem, token = (tmp_path / "ci/signing-key.pem").read_text(), "tok-5f1c9a7e3b2d4680"
    env = {"SERVICE_TOKEN": token, "PLAYBILL_SIGNING_KEY": pem}
    command = r"printenv; printenv SERVICE_TOKEN > leak.txt; printf 'odd \0 \377'"
    model = cli.script([tool("shell", command=command), f"It is {token}."])
    cli("run", "-m", f"Use {token}.", "--yes", "--model", model, env=env)
    for format in ("bundle", "jsonl", "html", "md", "csv", "atif", "otlp", "script"):
        path = tmp_path / format
        with pytest.raises(SystemExit, match="0"):
            main(arguments=["export", "last", "--format", format, "--content", "-o", str(path)])
        if format == "bundle":
            with zipfile.ZipFile(path) as archive:
                content = b"".join(map(archive.read, archive.namelist()))
        else:
            content = path.read_text().encode()
        assert b"SERVICE_TOKEN" in content, format
        assert token.encode() not in content and pem.split("\n")[1].encode() not in content, format


def test_verify_says_whose_key_signed_and_refuses_one_that_is_not_pinned(cli, other, written):
    cli.write("ours.pub", cli("key").stdout)
    fingerprint = cli("key", "--fingerprint").stdout.strip()
    assert f"{fingerprint} (this home's key; not pinned)" in cli("verify", "r1").stdout
    found = json.loads(other("verify", written, "--json").stdout)
    assert found["signers"] == [{"fingerprint": fingerprint, "pinned": False, "ours": False}]
    assert [given["by"] for given in found["approvals"]] == ["rule", "dev", "dev", "maintainer"]
    theirs = cli.write("theirs.pub", signing_key(other.home, {}).public.pem)
    refused = cli("verify", written, "--key", theirs, code=1).stdout
    assert "not a pinned key" in refused and "maintainer" not in refused
    other("import", written, "--key", theirs, code=1)
    cli("verify", written, "--key", theirs, "--key", "ours.pub")
    assert (
        "not an Ed25519 public key"
        in cli("verify", "r1", "--key", cli.write("x", "x"), code=2).stderr
    )


def test_damage_is_named_and_is_neither_imported_nor_replayed(other, written):
    parts = Parts(written)
    parts.set_field(47, "by", "someone")
    parts.pack(written)
    for command in ("verify", "import", "replay"):
        done = other(command, written, code=1)
        assert "event 47" in done.stdout + done.stderr
    assert not other.home.exists()


@pytest.mark.parametrize(
    "forge",
    [
        lambda parts: (
            parts.set_field(1, "id", "../r1"),
            [part.update(run="../r1") for part in (parts.manifest, *parts.lines)],
        ),
        lambda parts: parts.lines[5].update(time="\x1b[2J"),
        lambda parts: parts.set_field(14, "full", {"id": "a" * 64, "size": 1}),
        lambda parts: parts.set_field(1, "settings", 7),
    ],
    ids=["id", "time", "undeclared blob", "shape"],
)
def test_well_signed_nonsense_is_refused(other, written, tmp_path, forge):
    parts = Parts(written)
    forge(parts)
    parts.sign(tmp_path / "forger")
    parts.pack(written)
    for command in ("import", "replay"):
        assert "Playbill did not write it" in other(command, written, code=2).stderr
    assert not other.home.exists()


def test_import_adds_nothing_of_its_own_and_refuses_another_history(cli, other, written, tmp_path):
    other("import", written)
    assert other.events("r1") == cli.events("r1")
    with other.store() as store:
        [info] = store.runs()
        assert (info.imported, info.workspace) == (49, "")
    before = dump(other)
    assert "already here" in other("import", written).stdout

    diverged = Parts(written)
    diverged.set_field(47, "by", "someone")
    diverged.sign(tmp_path / "forger")
    with Cli(tmp_path / "third", tmp_path / "third").store() as store:
        namesake = export(store, Log(store).finish(), tmp_path / "namesake.zip", tmp_path)
    for path in (diverged.pack(tmp_path / "diverged.zip"), namesake):
        assert "another history" in other("import", path, code=2).stderr
    with other.store() as store:
        lease = store.acquire(info.uid)
        other("import", written, code=4)
        lease.release()
    assert dump(other) == before


def test_a_crashed_fork_travels_without_its_parent_and_stays_signed(cli, other, written):
    with cli.store() as store:
        Log(store, "f1", fork=(store.named("r1")[0], 45)).resume().commit()
    pin = cli.write("me.pub", signing_key(cli.home, {}).public.pem)
    assert "Events 45 to 47 are not signed" in cli("verify", "f1").stdout
    cli("export", "f1", "-o", written)
    other("import", written)
    assert other.events("f1") == cli.events("f1")
    other("verify", "f1", "--key", pin)


def test_a_bundle_without_content_verifies_but_goes_no_further(cli, other, written):
    cli("export", "r1", "--no-content", "-o", written)
    told = other("verify", written).stdout
    assert cli.events("r1")[-1]["hash"] in told and "approved by maintainer" in told
    assert "--no-content" in other("import", written, code=2).stderr


def test_an_imported_run_restores_no_file_outside_the_folder(cli, other, tmp_path):
    cli.replays = other.replays = False
    cli(
        "run",
        "-m",
        "Write.",
        "--yes",
        "--run-id",
        "r1",
        "--model",
        cli.script([tool("write_file", path="new.txt", content="x"), "Done."]),
    )
    cli("export", "r1", "-o", tmp_path / "run.zip")
    parts = Parts(tmp_path / "run.zip")
    line = next(line for line in parts.lines if line["type"] == "files.changed")
    parts.set_field(line["seq"], "changes", [line["data"]["changes"][0] | {"path": "../out.txt"}])
    parts.sign(tmp_path / "forger")
    other("import", parts.pack(tmp_path / "run.zip"))
    done = other("resume", "r1", "-C", ".", "--restore", code=None)
    assert "out.txt" in done.stdout + done.stderr
    assert not (other.root / "out.txt").exists()
