import os
import shutil

import pytest
from attrs import evolve

from playbill_actors.workspace.restore import restore, restore_files
from playbill_events.agent import InputTaken, TurnFinished
from playbill_events.base import HOST
from playbill_events.errors import PlaybillError, UsageError
from playbill_events.files import FileChange, FilesBased, FilesChanged, FileVersion
from tests.support.folders import exactly, git, repository, snapshot, write

ODD = {
    "a.txt": ("executable", "one\r\nno final newline"),
    "src/b.py": ("link", "../a.txt"),
    "picture": b"\x89PNG\0\xff" * 40,
    "empty": "",
    'say "hi"\n\\.txt': "quoted\n",
    "café menu ": "spaced\n",
    os.fsdecode(b"latin-\xe9"): b"\xe9\n",
    "-dash/deep/er": ("link", "/nowhere"),
}
LINES = "".join(f"line {number}\n" for number in range(20))


async def test_odd_files_are_forked_and_undone_byte_for_byte(folder, record, tmp_path):
    before, run = snapshot(folder), record(folder)
    shutil.copytree(tmp_path / "w", tmp_path / "copy")
    copy = tmp_path / "copy" / folder.relative_to(tmp_path / "w")
    await run.effect(ODD)
    run.restore(tmp_path / "fork", fork=True)
    assert snapshot(tmp_path / "fork") == snapshot(folder)
    assert snapshot(copy) == before
    git(copy, "apply", stdin=run.patch().data)
    assert snapshot(copy) == snapshot(folder)
    await run.undo()
    assert snapshot(folder) == before and not (folder / "-dash").exists()
    assert run.patch().data == b""
    assert (await run.undo()).lines == ["There is nothing to undo."]


async def test_a_folder_and_a_file_can_swap_places(folder, record, tmp_path):
    before, run = snapshot(folder), record(folder)

    def swap():
        shutil.rmtree(folder / "src")
        write(folder, {"a.txt": None, "a.txt/in": "1", "src": ("link", "a.txt")})

    await run.effect(swap)
    run.restore(tmp_path / "fork", fork=True)
    assert snapshot(tmp_path / "fork") == snapshot(folder)
    await run.undo()
    assert snapshot(folder) == before


async def test_undo_keeps_a_files_permissions(repo, record):
    (repo / "a.txt").chmod(0o600)
    run = record(repo)
    await run.effect(lambda: (repo / "a.txt").write_text("x"))
    await run.undo()
    assert (repo / "a.txt").stat().st_mode & 0o777 == 0o600


async def test_undo_changes_nothing_if_a_person_changed_one_of_the_files(folder, record):
    run = record(folder)
    await run.effect({"a.txt": "run\n", "new": "run\n"})
    before = snapshot(write(folder, {"new": "person\n"}))
    with pytest.raises(PlaybillError, match="not the run's, in new"):
        await run.undo()
    assert snapshot(folder) == before


async def test_a_persons_change_between_two_of_the_runs_stays_theirs(tmp_path, record):
    repo = repository(tmp_path / "w", {"f": LINES})
    run = record(repo)

    def edit(old, new):
        (repo / "f").write_text((repo / "f").read_text().replace(old, new))

    first = await run.effect(lambda: edit("line 1\n", "run 1\n"))
    edit("line 9\n", "person\n")
    await run.effect(lambda: edit("line 18\n", "run 18\n"))
    patch = run.patch()
    assert b"person" not in patch.data and patch.notes == ()
    with pytest.raises(PlaybillError, match="git apply --reverse"):
        await run.undo()
    copy = write(tmp_path / "copy", snapshot(repo))
    git(copy, "apply", "--reverse", stdin=patch.data)
    assert (copy / "f").read_text() == LINES.replace("line 9\n", "person\n")
    await run.undo(to=first)
    assert "person" in (repo / "f").read_text() and "run 18" not in (repo / "f").read_text()

    await run.effect(lambda: edit("person\n", "person, amended\n"))
    assert "not the run's" in run.patch().notes[0]


async def test_each_undo_of_a_turn_goes_one_further_back(repo, record):
    run = record(repo)
    for turn in "123":
        run.journal.append("agent", InputTaken(turn))
        await run.effect({"a.txt": f"{turn} begun"})
        run.journal.append("agent", InputTaken("injected"))
        await run.effect({"a.txt": turn})
        run.journal.append("agent", TurnFinished("success"))
    for expected in ("2", "1", "one\n", "one\n"):
        await run.undo(turn=True)
        assert (repo / "a.txt").read_text() == expected


async def test_undo_to_a_write_in_flight_uses_the_quiet_point_and_says_so(repo, record):
    run = record(repo)
    quiet = await run.effect({"a.txt": "1"})
    ended = await run.effect({"a.txt": "2"})
    assert f"quiet point {quiet}" in (await run.undo(to=ended - 1)).lines[1]
    assert (repo / "a.txt").read_text() == "1"
    await run.undo(to=ended)
    assert (repo / "a.txt").read_text() == "2"
    with pytest.raises(UsageError, match="not 999"):
        await run.undo(to=999)


async def test_a_fork_has_the_files_as_they_were_then(folder, record, tmp_path):
    before, run = snapshot(write(folder, {"uncommitted": "0"})), record(folder)
    first = await run.effect({"a.txt": "1"})
    then = snapshot(folder)
    await run.effect({"a.txt": "2", "later": "2"})
    for upto, expected in ((1, before), (first, then)):
        run.restore(tmp_path / f"at/{upto}", upto, fork=True)
        assert snapshot(tmp_path / f"at/{upto}") == expected


async def test_a_fork_of_a_run_that_changed_nothing_copies_the_folder(folder, record, tmp_path):
    run = record(write(folder, {"a.txt": "edited", "src/b.py": None}))
    await run.journal.flush()
    assert "has no recorded files" in run.restore(tmp_path / "fork", fork=True)[0]
    assert snapshot(tmp_path / "fork") == snapshot(folder)


async def test_restore_rebuilds_the_files_on_a_clone_and_can_be_repeated(repo, record, tmp_path):
    git(tmp_path, "clone", "-q", repo, "clone")
    run = record(write(repo, {"uncommitted": "0"}))
    await run.effect({"a.txt": "1", "src/b.py": None})
    for _ in range(2):
        run.restore(tmp_path / "clone")
        assert snapshot(tmp_path / "clone") == snapshot(repo)
    assert await (await run.resumed(tmp_path / "clone")).files.catch_up(None) == []


@pytest.mark.parametrize("fault", ["another commit", "an edit", "no git", "a subfolder"])
async def test_restore_refuses_a_wrong_base_and_changes_nothing(repo, record, tmp_path, fault):
    git(tmp_path, "clone", "-q", repo, "clone")
    clone, run = tmp_path / "clone", record(repo)
    await run.effect({"a.txt": "1", "new": "2"})
    if fault == "another commit":
        git(clone, "commit", "--allow-empty", "-qm", "More")
    elif fault == "an edit":
        write(clone, {"a.txt": "mine"})
    elif fault == "no git":
        shutil.rmtree(clone / ".git")
    before = snapshot(clone)
    words = {"an edit": "would overwrite changes", "a subfolder": "worked in the top folder"}
    with pytest.raises(UsageError, match=words.get(fault, "Check that revision out first")):
        run.restore(clone / "src" if fault == "a subfolder" else clone)
    assert snapshot(clone) == before


async def test_an_imported_run_does_not_make_us_read_the_folder_it_names(repo, record, tmp_path):
    run = record(repo)
    await run.effect({"a.txt": "1"})
    imported = evolve(run.journal.info, workspace="")
    with pytest.raises(UsageError, match="no repository with it"):
        restore_files(
            run.store, imported, imported.head, tmp_path / "fork", fork=True, home=run.home
        )
    assert not (tmp_path / "fork").exists()


@pytest.mark.parametrize(
    "paths",
    [
        ["../outside/planted"],
        ["{outside}/planted"],
        [".git/config"],
        ["sub/.GIT/hooks/pre-commit"],
        [".g\u200cit/config"],
        ["door/planted"],
        ["new-door", "new-door/planted"],
        ["a//b"],
        ["nul\0"],
    ],
)
async def test_paths_from_a_log_never_leave_the_target(record, tmp_path, paths):
    outside = write(tmp_path / "outside", {"kept": "1"})
    target = write(tmp_path / "target", {"door": ("link", str(outside))})
    run = record(write(tmp_path / "w", {}))
    link = FileVersion("link", "", run.journal.put_blob(bytes(outside)))
    changes = tuple(FileChange(path.format(outside=outside), None, link) for path in paths)
    run.journal.append(HOST, FilesBased(), FilesChanged(changes))
    await run.journal.flush()
    with pytest.raises(UsageError, match="unsafe path|in the way"):
        run.restore(target)
    assert list(snapshot(outside)) == ["kept"] and list(snapshot(target)) == ["door"]


async def test_a_logged_deletion_does_not_follow_a_link(record, tmp_path):
    outside = write(tmp_path / "outside", {"kept": "1"})
    run = record(write(tmp_path / "w", {"door/kept": "1"}))
    await run.effect({"door/kept": None})
    run.restore(write(tmp_path / "target", {"door": ("link", str(outside))}))
    assert list(snapshot(outside)) == ["kept"]


@pytest.mark.parametrize("mask", [0o022, 0o077])
async def test_a_fork_is_as_its_parent_was_whatever_git_converts(tmp_path, record, mask):
    rules = "crlf* eol=crlf\nid ident\nlater* eol=crlf\n"
    files = {"crlf": "a\nb\n", "id": "$Id$\n", "own": "1", "run": ("executable", "2"), "x": "3"}
    origin = repository(tmp_path / "o", files | {".gitattributes": rules, "later": "c\n"})
    git(tmp_path, "clone", "-q", origin, work := tmp_path / "w")
    git(write(work, {"later": "c\n"}), "add", "later")
    (work / "own").chmod(0o600)
    run, fork = record(work), tmp_path / "fork"
    await run.effect({"x": "4"})
    before = os.umask(mask)
    try:
        run.restore(fork, fork=True)
    finally:
        os.umask(before)
    assert exactly(fork) == exactly(work)
    assert git(fork, "status", "--porcelain") == git(work, "status", "--porcelain") == " M x\n"
    assert not (fork / ".git/info/attributes").exists()


async def test_a_fork_is_called_exact_only_if_a_comparison_finds_nothing(folder, record, tmp_path):
    run = record(folder)
    await run.effect({"a.txt": "1", "src/b.py": None, "new/c": ("executable", "3")})
    info, fork = run.journal.info, tmp_path / "fork"
    exact = restore(run.store, info, info.head, fork, run.home, "fork").exact
    assert not restore(run.store, info, info.head, folder, run.home, "fork").exact
    moved = await run.resumed(fork)
    seq = moved.journal.run.seq
    assert await moved.files.catch_up(None) == []
    assert exact == (moved.journal.run.seq == seq) == (folder.name != "ner")
