import mmap
import os
import shutil
import subprocess
import sys
import time

import pytest
import trio

from playbill_actors.workspace import scanner, stamps, survey
from playbill_events.files import FilesBased, FilesChanged
from playbill_events.run import RunNoted
from playbill_events.store.opening import open_store
from playbill_events.tools import Access, ToolInspected, ToolStarted
from tests.support.folders import git, repository, snapshot, write
from tests.support.recording import Recording

SECRET = "sk-test-0123456789abcdefgh"
KEY_FILES = ("signing-key.pem", "credentials.json", "variables.key")


@pytest.fixture(autouse=True, params=["scanned", "watched"])
def way_of_looking(request, monkeypatch):
    if request.param == "watched":
        monkeypatch.setattr(scanner, "WATCH_FROM", 0)


def events(run, kind):
    return [record.event for record in run.records() if isinstance(record.event, kind)]


def stored_bytes(run):
    rows = run.store.query("SELECT id FROM blobs")
    payloads = [entry.payload for entry in run.store.entries(run.journal.info)]
    return b"".join(payloads + [run.store.blob(bytes(row[0]).hex()) for row in rows])


async def settle(folder):
    """Wait until the recorder may trust the files' stamps."""
    found = [stamps.stamp_of(str(path)) for path in (folder, *folder.rglob("*"))]
    while not all(stamps.is_settled(stamp, time.time_ns()) for stamp in found):
        await trio.sleep(0.01)


async def test_a_commands_changes_are_logged_and_ignored_files_are_not(folder, record):
    run = record(folder)
    await run.effect({"a.txt": "1\n", "src/b.py": None, "new/c": "3", "x.log": "x", "build/y": "y"})
    await run.effect({"src/__pycache__/b.pyc": "z", "env/pyvenv.cfg": "", "env/lib/d.py": ""})
    assert run.changed() == [["a.txt", "new/c", "src/b.py"]]
    assert run.changed("outside") == []


@pytest.mark.parametrize("settled", [True, False])
async def test_an_edit_that_keeps_size_and_time_is_seen(folder, record, settled):
    run, file = record(folder), folder / "a.txt"
    if settled:
        await settle(folder)

    def sneak(text):
        before = file.stat()
        file.write_text(text)
        os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))

    for text in ("uno\n", "ein\n", "een\n"):
        await run.effect(lambda text=text: sneak(text))
    assert run.changed() == [["a.txt"]] * 3


async def test_a_write_by_an_unusual_route_is_seen(folder, record, tmp_path):
    os.link(folder / "a.txt", tmp_path / "other name")
    run = record(write(folder, {"deep/er/c": "three"}))

    def by_memory():
        with (folder / "src/b.py").open("r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
            mapped[:3] = b"TWO"

    def by_swapping_folders():
        (folder / "deep").rename(tmp_path / "old")
        write(tmp_path / "new", {"er/c": "THREE"}).rename(folder / "deep")

    for change in (
        lambda: (tmp_path / "other name").write_text("ONE"),
        by_memory,
        by_swapping_folders,
    ):
        await settle(folder)
        await run.effect({})
        await run.effect(change)
    assert run.changed() == [["a.txt"], ["src/b.py"], ["deep/er/c"]]


async def test_files_that_leave_and_return_with_their_old_stamps_are_seen(folder, record, tmp_path):
    run, away = record(folder), tmp_path / "away"
    await settle(folder)
    for paths in (None, [folder / "src/b.py"]):
        await run.effect({})
        watch = await run.begin(paths=paths)
        (folder / "src").rename(away)
        await run.end(watch)
        await run.effect(lambda: away.rename(folder / "src"))
    assert run.changed() == [["src/b.py"]] * 4 and run.changed("outside") == []


async def test_a_touch_is_no_change(folder, record):
    run = record(folder)
    await run.effect(lambda: (folder / "a.txt").touch())
    assert run.changed() == []


async def test_a_clean_repository_stays_out_of_the_log(repo, record):
    write(repo, {"src/b.py": "edited before\n"})
    run = record(repo)
    await run.effect({"new": "x"})
    [base] = events(run, FilesBased)
    assert base.revision == git(repo, "rev-parse", "HEAD").strip()
    assert [change.path for change in base.uncommitted] == ["src/b.py"]
    assert b"one\n" not in stored_bytes(run)


async def test_the_repository_is_not_written_and_runs_nothing_it_configures(repo, record, tmp_path):
    trap = f"touch {tmp_path}/sprung; cat"
    write(repo, {".gitattributes": "* filter=trap diff=trap\n"})
    for hook in ("post-checkout", "post-index-change", "reference-transaction"):
        write(repo, {f".git/hooks/{hook}": ("executable", f"#!/bin/sh\n{trap}\n")})
    for key in ("filter.trap.clean", "filter.trap.smudge", "diff.trap.textconv", "core.fsmonitor"):
        git(repo, "config", key, trap)
    before, run = snapshot(repo / ".git"), record(repo)
    await run.effect({"a.txt": "uno\n"})
    await run.files.fingerprint()
    run.restore(tmp_path / "fork", fork=True)
    await run.undo()
    assert run.changed() == [["a.txt"]]
    assert snapshot(repo / ".git") == before
    assert not (tmp_path / "sprung").exists()


async def test_a_tracked_file_is_recorded_though_a_rule_ignores_it(tmp_path, record):
    repo = repository(tmp_path / "w", {".gitignore": "build/\n", "build/kept": "1"})
    run = record(repo)
    await run.effect({"build/kept": "2", "build/other": "3"})
    assert run.changed() == [["build/kept"]]


async def test_a_file_that_stops_being_ignored_was_not_made_by_the_run(folder, record):
    write(folder, {"build/precious": "data", "old.log": "data"})
    run = record(folder)
    await run.effect({".gitignore": "a.txt\n"})
    assert run.changed() == [[".gitignore"]]
    await run.undo()
    assert (folder / "build/precious").exists() and (folder / "old.log").exists()


async def test_a_commit_by_the_run_hides_nothing(repo, record):
    run = record(repo)
    await run.effect(lambda: (write(repo, {"a.txt": "1\n"}), git(repo, "commit", "-qam", "x")))
    run = await run.resumed()
    assert await run.files.catch_up(None) == []
    await run.effect({"src/b.py": "2\n"})
    assert [file.path for file in run.patch().files] == ["a.txt", "src/b.py"]


async def test_line_ends_that_git_converts_are_no_change(tmp_path, record):
    origin = repository(tmp_path / "o", {".gitattributes": "*.txt eol=crlf\n", "a.txt": "a\nb\n"})
    git(tmp_path, "clone", "-q", origin, "w")
    run = record(tmp_path / "w")
    await run.effect({"a.txt": "a\r\nc\r\n"})
    assert events(run, FilesBased)[0].uncommitted == ()
    git(tmp_path, "clone", "-q", origin, "other")
    git(tmp_path / "other", "apply", stdin=run.patch().data)
    assert snapshot(tmp_path / "other") == snapshot(tmp_path / "w")
    await run.undo()
    assert (tmp_path / "w/a.txt").read_bytes() == b"a\r\nb\r\n"


async def test_secrets_and_large_files_are_named_and_withheld(folder, record):
    run = record(folder)
    run.secrets.add("KEY", SECRET)
    pem = "-----BEGIN PRIVATE KEY-----\n" + "QUJD" * 16
    big = b"x" * (survey.MAX_FILE + 1)
    dotenv = "DB_PASSWORD=correct-horse\n"
    await run.effect({"a.txt": SECRET, "id": pem, "big": big, "src/.env": dotenv, "fine": "ok\n"})
    patch = run.patch()
    withheld = {file.path: file.withheld for file in patch.files if file.withheld}
    assert withheld == {"a.txt": "secret", "id": "secret", "src/.env": "secret", "big": "size"}
    assert len(patch.notes) == 4 and patch.data.count(b"diff --git") == 1

    unaware = await run.resumed()
    assert await unaware.files.catch_up(None) == []
    await unaware.effect({"a.txt": f"{SECRET} and more"})
    for text in (SECRET, "correct-horse", "QUJD"):
        assert text.encode() not in stored_bytes(unaware)


@pytest.mark.parametrize("name", [".envrc", "prod.env", "src/.env.local"])
@pytest.mark.parametrize("text", ["export API_KEY=correct-horse", "# secret\r\nPIN=correct-horse"])
async def test_every_kind_of_file_for_secrets_is_withheld(tmp_path, record, name, text):
    run = record(write(tmp_path / "w", {name: text}))
    await run.effect({"a.txt": "ordinary"})
    assert b"ordinary" in stored_bytes(run) and b"correct-horse" not in stored_bytes(run)


async def test_a_file_of_credentials_is_withheld_though_its_secret_is_unknown(folder, record):
    run = record(write(folder, {".aws/credentials": "key = unknown-value"}))
    await run.effect({".netrc": "password unknown-value"})
    assert b"unknown-value" not in stored_bytes(run)


async def test_one_event_holds_a_bounded_amount_and_small_files_go_first(repo, record, monkeypatch):
    monkeypatch.setattr(survey, "MAX_TOTAL", 100)
    run = record(repo)
    await run.effect({"l": "l" * 90, "m": "m" * 50, "s": "s" * 10})
    assert [file.path for file in run.patch().files if file.withheld] == ["l"]


async def test_a_folder_with_too_many_files_is_given_up_with_a_warning(repo, record, monkeypatch):
    monkeypatch.setattr(scanner, "MAX_UNTRACKED", 5)
    run = record(repo)
    await run.effect({f"many/{number}": "" for number in range(20)})
    await run.effect({"a.txt": "1"})
    [note] = events(run, RunNoted)
    assert note.level == "warning" and ".gitignore" in note.text


@pytest.mark.parametrize("place", ["state/home", "."])
async def test_a_home_inside_the_workspace_is_never_recorded(repo, place):
    with open_store(str(repo / place / "store.db")) as store:
        run = Recording(store, repo)
        await run.effect({"a.txt": "1"})
        await run.effect({f"{place}/{name}": "key" for name in KEY_FILES})
        assert run.changed() == [["a.txt"]] and run.changed("outside") == []
        assert events(run, FilesBased)[0].uncommitted == ()


async def test_overlapping_effects_are_marked_as_shared(repo, record):
    run = record(repo)
    one = await run.begin("one")
    write(repo, {"x": "1"})
    two = await run.begin("two")
    await run.end(two, "two")
    await run.end(one, "one")
    await run.effect({"y": "2"})
    assert [(e.cause, e.shared) for e in events(run, FilesChanged)] == [
        ("effect", True),
        ("effect", False),
    ]


async def test_an_edit_of_a_known_file_does_not_claim_a_persons_change(repo, record):
    run = record(repo)
    watch = await run.begin(paths=[repo / "a.txt"])
    write(repo, {"a.txt": "run\n", "src/b.py": "person\n"})
    await run.end(watch)
    await run.effect({})
    assert (run.changed(), run.changed("outside")) == ([["a.txt"]], [["src/b.py"]])


async def test_a_resume_tells_an_interrupted_edit_from_a_persons_change(folder, record):
    run = record(folder)
    inspected = ToolInspected("c1", "write", (Access("write", "a.txt"),))
    run.journal.append("agent", inspected, ToolStarted("c1", "write_file"))
    await run.files.begin()
    write(folder, {"a.txt": "run\n", "src/b.py": "person\n"})
    run = await run.resumed()
    assert await run.files.catch_up("agent") == ["a.txt", "src/b.py"]
    await run.journal.flush()
    assert (run.changed(), run.changed("outside")) == ([["a.txt"]], [["src/b.py"]])


async def test_a_run_that_loses_its_repository_goes_on_from_a_new_baseline(repo, record):
    run = record(repo)
    await run.effect({"a.txt": "1\n"})
    await run.effect({"made": "1\n"})
    shutil.rmtree(repo / ".git")
    run = await run.resumed(write(repo, {"made": None}))
    assert await run.files.catch_up(None) == ["made"]
    await run.effect({"src/b.py": "2\n"})
    assert [base.revision is None for base in events(run, FilesBased)] == [False, True]
    await run.undo()
    assert (repo / "a.txt").read_text() + (repo / "src/b.py").read_text() == "one\ntwo\n"


async def test_the_fingerprint_follows_the_files_and_not_the_clone(repo, record, tmp_path):
    write(repo, {"a.txt": "1\n"})
    plain = write(tmp_path / "plain", snapshot(repo))
    first = await record(repo).files.fingerprint()
    assert await record(plain).files.fingerprint() == first
    write(repo, {"src/b.py": None})
    assert await record(repo).files.fingerprint() != first


def test_a_run_that_only_reads_imports_none_of_the_machinery():
    code = "import sys, playbill_actors.workspace.recorder; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "playbill_actors.workspace.recorder" in loaded
    assert "workspace.survey" not in loaded and "pathspec" not in loaded
