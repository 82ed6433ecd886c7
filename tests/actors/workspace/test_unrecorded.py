"""What undo and diff do about all that the log has no content for."""

import gzip
import os
import shutil
from pathlib import Path

import pytest

from playbill_actors.workspace import scanner, spares, survey
from playbill_events.base import HOST
from playbill_events.files import FilesChanged
from playbill_events.program import CommandStarted
from playbill_events.run import RunResumed
from tests.support.folders import add_submodule, exactly, git, repository, snapshot, write

SECRET = "sk-test-0123456789abcdefgh"
LARGE = b"x" * (survey.MAX_FILE + 1)


def said(undone):
    return "\n".join(undone.lines)


def rescued(run):
    return {path.name: path.read_bytes() for path in run.home.data.glob("rescued/*/*")}


def pack(file):
    file.with_name(f"{file.name}.gz").write_bytes(gzip.compress(file.read_bytes()))
    file.unlink()


@pytest.mark.parametrize("rule", ["backend/dev.sqlite", "*.sqlite", "/backend/*", "dev.*"])
@pytest.mark.parametrize("content", [b"rows", LARGE], ids=["small", "large"])
async def test_an_ignored_file_that_moved_with_its_folder_goes_back(
    tmp_path, record, rule, content
):
    repo = repository(tmp_path / "w", {".gitignore": rule, "backend/app.py": "1"})
    write(repo, {"backend/dev.sqlite": content, "backend/node_modules/a/b.js": "2"})
    start, run = exactly(repo), record(repo)
    await run.effect(lambda: git(repo, "mv", "backend", "server"))
    moved, seq = exactly(repo), run.journal.run.seq
    undone = await run.undo()
    assert undone.whole and exactly(repo) == start and f"--to {seq}" in said(undone)
    assert (await run.undo(seq)).whole and exactly(repo) == moved


@pytest.mark.parametrize("tracked", [True, False])
async def test_a_large_file_that_was_packed_comes_back(repo, record, tracked):
    write(repo, {"data.csv": LARGE})
    if tracked:
        repository(repo, {})
    start, run = exactly(repo), record(repo)
    await run.effect(lambda: pack(repo / "data.csv"))
    await run.files.leave()
    assert (await run.undo()).whole and exactly(repo) == start


@pytest.mark.parametrize("name", ["data.csv", "data.log"])
async def test_what_may_hold_a_lost_file_is_left(repo, record, monkeypatch, name):
    monkeypatch.setattr(spares, "MAX_SPARE", 10)
    run = record(write(repo, {name: LARGE}))
    await run.effect(lambda: (pack(repo / name), write(repo, {"a.txt": "1"})))
    undone = await run.undo()
    assert not undone.whole and f"Left {name}.gz" in said(undone)
    assert (repo / f"{name}.gz").exists() and (repo / "a.txt").read_text() == "one\n"


async def test_a_renamed_file_too_large_to_copy_is_renamed_back(repo, record, monkeypatch):
    monkeypatch.setattr(spares, "MAX_SPARE", 10)
    start, run = exactly(write(repo, {"data": LARGE})), record(repo)
    await run.effect(lambda: (repo / "data").rename(repo / "other"))
    assert (await run.undo()).whole and exactly(repo) == start


async def test_withheld_files_are_undone_and_what_that_removes_is_rescued(folder, record):
    start, run = exactly(write(folder, {"keys": f"old {SECRET}"})), record(folder)
    run.secrets.add("KEY", SECRET)
    await run.effect({"keys": f"new {SECRET}", "a.txt": SECRET, "big": LARGE})
    await run.files.leave()
    private = (file for file in run.home.data.rglob("*") if file.is_file())
    assert not any(SECRET.encode() in file.read_bytes() for file in private)
    end, seq, undone = exactly(folder), run.journal.run.seq, await run.undo()
    assert undone.whole and exactly(folder) == start and not run.journal.run.changes
    [place] = run.home.data.glob("rescued/*")
    assert str(place) in said(undone) and place.stat().st_mode & 0o777 == 0o700
    assert rescued(run) == {
        "keys": f"new {SECRET}".encode(),
        "a.txt": SECRET.encode(),
        "big": LARGE,
    }
    assert (await run.undo(seq)).whole and exactly(folder) == end


async def test_spare_copies_last_only_while_an_undo_may_need_them(repo, record):
    run = record(write(repo, {"kept": LARGE, "doomed": LARGE + b"2"}))
    await run.effect({})
    await run.files.leave()
    assert not any(run.home.data.glob("spares/*"))
    run = await run.resumed()
    await run.files.catch_up(None)
    await run.effect({"doomed": None})
    await run.files.leave()
    assert [file.read_bytes() for file in run.home.data.glob("spares/*/*")] == [LARGE + b"2"]


@pytest.mark.parametrize(
    ("attributes", "content"),
    [
        ("* text=auto", b"one\r\ntwo\nthree\r\n"),
        ("* text=auto", b"one\r\ntwo\r\n"),
        ("* eol=crlf", b"one\ntwo\n"),
        ("f ident", b"$Id: 0123 $\n"),
        ("f working-tree-encoding=UTF-16", "été\n".encode("utf-16")),
    ],
)
@pytest.mark.parametrize("crash", [False, True])
async def test_the_bytes_on_disk_come_back_and_not_gits(
    tmp_path, record, attributes, content, crash
):
    write(tmp_path / "w", {"f": content})
    os.utime(tmp_path / "w/f", (0, 0))
    repo = repository(tmp_path / "w", {".gitattributes": attributes})
    run = record(repo)
    first, watch = await run.effect({}), await run.begin()
    (repo / "f").unlink()
    git(repo, "add", "--all")
    if crash:
        run = await run.resumed()
        await run.files.catch_up("step")
    await run.end(await run.begin() if crash else watch)
    run.restore(tmp_path / "fork", first, fork=True)
    await run.undo(force=crash)
    assert (repo / "f").read_bytes() == (tmp_path / "fork/f").read_bytes() == content


async def test_permissions_and_empty_folders_come_back(folder, record, tmp_path):
    for name, bits in (("a.txt", 0o600), ("src/b.py", 0o640), ("src", 0o700)):
        (folder / name).chmod(bits)
    (folder / "empty").mkdir()
    start, run = exactly(folder), record(folder)
    first = await run.effect(lambda: (folder / "a.txt").chmod(0o666))
    assert "new permissions of a.txt" in run.patch().notes[0]
    await run.effect(
        lambda: (shutil.rmtree(folder / "src"), (folder / "new/er").mkdir(parents=True))
    )
    await run.effect({"empty/file": "1"})
    run.restore(tmp_path / "fork", first, fork=True)
    assert (tmp_path / "fork/src/b.py").stat().st_mode & 0o777 == 0o640
    assert (await run.undo()).whole and exactly(folder) == start


async def test_changes_in_a_submodule_are_recorded_forked_and_undone(repo, record, tmp_path):
    write(add_submodule(repo, "lib", {"one": "1", "two": "2"}), {"two": "uncommitted"})
    start, run = exactly(repo), record(repo)
    await run.effect({"lib/one": "changed", "lib/new": "3"})
    assert run.changed() == [["lib/new", "lib/one"]]
    run.restore(tmp_path / "fork", fork=True)
    assert snapshot(tmp_path / "fork") == snapshot(repo)
    assert (await run.undo()).whole and exactly(repo) == start


async def test_a_submodule_that_is_not_checked_out_is_named(repo, record, tmp_path):
    add_submodule(repo, "lib", {"one": "1"})
    git(tmp_path, "clone", "-q", repo, "clone")
    run = record(clone := tmp_path / "clone")
    await run.effect({"a.txt": "1"})
    assert "submodules are empty" in " ".join(run.restore(tmp_path / "fork", fork=True))
    allowed = ("-c", "protocol.file.allow=always")
    await run.effect(lambda: git(clone, *allowed, "submodule", "update", "--init", "-q"))
    assert "lib/" in said(await run.undo()) and (clone / "lib/one").exists()


@pytest.mark.parametrize("name", ["x.log", "build/deep/x", "node_modules/a/x.js"])
async def test_an_edit_of_an_ignored_file_is_recorded(folder, record, name):
    start, run = exactly(write(folder, {name: "old", "node_modules/b": "b"})), record(folder)
    watch = await run.begin(paths=[folder / name])
    write(folder, {name: "new"})
    await run.end(watch)
    await run.effect({})
    assert run.changed() == [[name]] and run.patch().notes == ()
    assert (await run.undo()).whole and exactly(folder) == start


async def test_what_commands_do_to_ignored_files_is_named(folder, record):
    run = record(write(folder, {"old.log": "1", "build/a/b": "2"}))
    await run.effect({"old.log": "more", "new.log": "3", "temporary.log": "4", "__pycache__/x": ""})
    await run.effect({"temporary.log": None})
    changed, made = run.patch().notes
    assert changed.endswith(": old.log.") and made.endswith(": new.log.")
    undone = await run.undo()
    assert undone.whole and undone.lines == ["Nothing was put back.", changed, made]
    await run.effect({"build/a/b": None})
    assert not (await run.undo()).whole and "build/a/b" in run.journal.run.file_notes[0]


async def test_an_ignored_folder_too_large_to_watch_is_named(folder, record, monkeypatch):
    monkeypatch.setattr(scanner, "MAX_IGNORED", 20)
    run = record(write(folder, {f"build/deep/{number}": "" for number in range(9)}))
    await run.effect({"build/deep/1": None})
    assert run.patch().notes == (
        "These ignored folders are too large to watch for changes: build/.",
    )


async def test_an_edit_outside_the_workspace_is_named(repo, record, tmp_path):
    run = record(repo)
    watch = await run.begin(paths=[tmp_path / "elsewhere"])
    write(tmp_path, {"elsewhere": "1"})
    await run.end(watch)
    undone = await run.undo()
    assert not undone.whole and str(tmp_path / "elsewhere") in said(undone)


async def test_a_stop_in_recording_is_reported_with_its_place(repo, record, monkeypatch):
    monkeypatch.setattr(scanner, "MAX_UNTRACKED", 5)
    run = record(repo)
    last = await run.effect({"a.txt": "1"})
    await run.effect({f"many/{number}": "" for number in range(20)})
    await run.effect(lambda: (shutil.rmtree(repo / "many"), (repo / "src/b.py").unlink()))
    undone = await run.undo()
    for text in (run.patch().notes[0], said(undone), run.journal.run.file_notes[0]):
        assert f"Recording stopped at event {last + 2}" in text
    assert not undone.whole and (repo / "a.txt").read_text() == "one\n"


async def test_a_switch_of_branch_and_a_commit_are_reported(repo, record):
    run = record(repo)
    await run.effect(lambda: (write(repo, {"a.txt": "1"}), git(repo, "commit", "-qam", "Mine")))
    undone = await run.undo()
    assert undone.whole and "Undo leaves commits alone" in said(undone)
    await run.effect(lambda: git(repo, "switch", "-qc", "other"))
    undone = await run.undo()
    assert not undone.whole and "from the branch main to the branch other" in said(undone)
    await run.effect(lambda: git(repo, "switch", "-q", "main"))
    assert (await run.undo()).whole


async def test_undo_says_if_a_person_has_switched_branch(repo, record):
    run = record(repo)
    await run.effect({"a.txt": "1"})
    git(repo, "switch", "-qc", "mine")
    assert "worked on the branch main, and this folder is on mine" in said(await run.undo())


async def test_beside_a_job_only_an_edit_is_sure(repo, record):
    run = record(repo)
    job = await run.begin("job", job=("job", ""))
    write(repo, {"a.txt": "a person's", "theirs": "1"})
    for name in ("a.txt", "src/b.py"):
        watch = await run.begin(paths=[repo / name])
        write(repo, {name: "the run's"})
        await run.end(watch)
    await run.end(job, "job")
    undone = await run.undo()
    assert not undone.whole and undone.lines[0] == "Put back 1 file: src/b.py."
    for text in (said(undone), run.patch().notes[0]):
        assert "a.txt, theirs were made while a background job ran" in text
    assert (await run.undo(force=True)).whole and not (repo / "theirs").exists()


async def test_a_crash_is_unsure_in_a_log_from_before_that_was_marked(repo, record):
    run = record(repo)
    await run.effect({"a.txt": "1"})
    [changed] = [r.event for r in run.records() if isinstance(r.event, FilesChanged)]
    await run.undo()
    run.journal.append("step", CommandStarted("a command"))
    run.journal.append(HOST, RunResumed(run.journal.run.settings, 1, 2, "0"))
    run.journal.append("step", FilesChanged(changed.changes, shared=True))
    await run.journal.flush()
    assert "found after a crash" in run.patch().notes[0]


async def test_a_file_saved_during_an_undo_is_rescued(repo, record, monkeypatch):
    run = record(repo)
    await run.effect({"a.txt": "run", "src/b.py": "run"})
    replace = Path.replace

    def save_first(draft, target):
        monkeypatch.undo()
        write(repo, {"src/b.py": "saved just now"})
        return replace(draft, target)

    monkeypatch.setattr(Path, "replace", save_first)
    assert "rescued" in said(await run.undo())
    assert [f.read_text() for f in run.home.data.glob("rescued/*/src/b.py")] == ["saved just now"]
