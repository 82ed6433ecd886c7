import base64
import os
import stat

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from playbill_actors.config.built_in_tools import BUILT_IN_TOOLS
from playbill_actors.secrets.known import Secrets
from playbill_actors.tools import grep, rewriting
from playbill_actors.tools.edit_file import EditFile
from playbill_events.errors import StoreError
from playbill_events.messages import ToolCall
from playbill_events.store.base import Store
from playbill_events.tools import PermissionDecided, TasksUpdated, ToolFinished, ToolInspected
from tests.support.folders import git, repository, write
from tests.support.model_server import call

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def test_files_are_read_as_people_save_them(bench):
    text = "één\r\ntwo\r\n"
    bench.write({"bom": text.encode("utf-8-sig"), "wide": text.encode("utf-16"), "empty": ""})
    bench.write({"odd": b"caf\xe9\0 \xe2\x82", "long": "x\n" * 2500 + "y" * 10**6, "a.png": PNG})
    bom, wide, empty, odd, head, tail, image = bench.calls(
        *(call("read_file", path=name) for name in ("bom", "wide", "empty", "odd", "long")),
        call("read_file", path="long", offset="2500", limit=None),
        call("read_file", path="a.png"),
    )
    assert bom.output == wide.output == "1\téén\n2\ttwo"
    assert (empty.output, odd.output) == ("(empty file)", "1\tcaf\ufffd\0 \ufffd")
    assert head.output.endswith("2000\tx\n[The file has 2501 lines. Go on with offset=2001.]")
    assert tail.output.startswith("2500\tx\n2501\tyyy") and len(tail.output) < 5000
    sent = [data for message in bench.requests[-1].messages for data in message.images]
    assert sent == [image.images[0].data] == [base64.b64encode(PNG).decode()]


def test_a_wrong_call_gets_an_error_that_the_model_can_act_on(bench):
    bench.write({"a": "x\n  x\n", "bin": bytes(4000), "loop": ("link", "loop"), "d/f": ""})
    bench.write({"b": "one\r\ntwo\r\nthree\r\n"})
    os.mkfifo(bench.workspace / "pipe")
    expected = [
        (call("read_file"), 'needs "path"'),
        (call("read_file", path="a", ofset=2), 'Did you mean "offset"'),
        (call("shell", command="rm a", description="Tidy", cwd="d"), 'no argument "cwd"'),
        (call("read_file", path="a", limit=-1), "not negative"),
        (call("read_file", path="gone"), "does not exist"),
        (call("read_file", path="bin"), "binary"),
        (call("read_file", path="pipe"), "not a file"),
        (call("read_file", path="loop"), "symbolic links"),
        (call("read_file", path="a\0"), "NUL"),
        (call("write_file", path="d", content=""), "is a folder"),
        (call("write_file", path="a/b", content=""), "Not a directory"),
        (call("write_file", path="a", content=None), 'needs "content"'),
        (call("edit_file", path="a", old="x", new="y"), "2 times in a (lines 1, 2)"),
        (call("edit_file", path="a", old="x\n\tx", new="y"), "white space"),
        (call("edit_file", path="b", old="one\ntwo\n3", new="y"), "3, where the file has:\nthree"),
        (call("edit_file", path="b", old="1\tone", new="y"), "Leave out the line numbers"),
        (call("load_skill", name="any"), "no tool 'load_skill'"),
        (call("edit_file", path="a", old="", new="y"), "use write_file"),
        (call("grep", pattern="("), "not valid"),
        (call("update_tasks", tasks=[{"text": "a", "status": "nope"}]), "one of: pending"),
    ]
    results = bench.calls(*(made for made, _ in expected), yes=True)
    for (_, message), result in zip(expected, results, strict=True):
        assert result.status != "ok" and message in result.output
    assert bench.read("a") == b"x\n  x\n"


def test_an_edit_keeps_every_byte_and_mode_outside_it(bench):
    bench.write(
        {
            "run.sh": ("executable", b"\xef\xbb\xbfone\r\ntwo\r\ncaf\xe9\nend"),
            "link": ("link", "run.sh"),
            "wide": "a\r\nb\r\n".encode("utf-16"),
            "whole": b"\xef\xbb\xbfold\r\n",
        }
    )
    bench.calls(
        call("edit_file", path="link", old="one\ntwo", new="one\n1.5\n2"),
        call("edit_file", path="wide", old="b", new="b\nc", replace_all=True),
        call("write_file", path="whole", content="new\nlines\n"),
        call("write_file", path="deep/new.txt", content="é\n"),
        allow=["edit_file(**)"],
    )
    assert bench.read("run.sh") == b"\xef\xbb\xbfone\r\n1.5\r\n2\r\ncaf\xe9\nend"
    assert stat.S_IMODE((bench.workspace / "run.sh").stat().st_mode) == 0o755
    assert (bench.workspace / "link").is_symlink()
    assert bench.read("wide") == "a\r\nb\r\nc\r\n".encode("utf-16")
    assert bench.read("whole") == b"\xef\xbb\xbfnew\r\nlines\r\n"
    assert bench.read("deep/new.txt") == "é\n".encode()
    assert "-two\n+1.5\n+2" in bench.events(ToolInspected)[0].preview
    assert sorted(os.listdir(bench.workspace)) == ["deep", "link", "run.sh", "whole", "wide"]


@settings(derandomize=True, deadline=None, database=None)
@given(st.sampled_from([b"", b"\xef\xbb\xbf", b"\xff\xfe\x00"]), st.binary(), st.binary())
def test_any_bytes_around_an_edit_survive_it(mark, before, after):
    content = mark + before + b"<old>" + after
    document = rewriting.Document.decode(content)
    assume(document.text.count("<old>") == 1)
    described = next(tool for tool in BUILT_IN_TOOLS if tool.name == "edit_file")
    edit = ToolCall("1", "edit_file", {"path": "f", "old": "<old>", "new": "<new>"})
    edited = document.encode(EditFile(described, []).rewrite(edit, document, "f", Secrets()))
    assert edited == mark + before + b"<new>" + after


def test_a_path_that_leaves_the_workspace_is_judged_and_shown_as_resolved(bench):
    outside = write(bench.folder / "outside", {"note": "private words"})
    bench.write({"door": ("link", str(outside)), "src/up": ("link", "../top"), "top": "t"})
    results = bench.calls(
        call("read_file", path="door/note"),
        call("grep", pattern="private", path="../outside"),
        call("glob", pattern="door/*"),
        call("write_file", path="src/../door/new", content="x"),
        call("edit_file", path="door/note", old="guess", new="x"),
        call("write_file", path="src/up", content="x"),
        call("write_file", path="src/.git/config", content="x"),
        allow=["edit_file(src/**)"],
    )
    assert {result.status for result in results} == {"denied"}
    assert bench.events(PermissionDecided)[0].subject == f"read_file({outside}/note)"
    assert f"--allow 'read_file({outside}/note)'" in results[0].output
    assert os.listdir(outside) == ["note"] and not bench.exposes("private words")
    allowed = bench.one(call("read_file", path="door/note"), allow=[f"read_file({outside}/**)"])
    assert allowed.output == "1\tprivate words"


def test_a_rule_may_name_a_file_by_its_absolute_path_or_from_home(bench):
    write(bench.user, {"notes/a": "mine"})
    bench.write({"hidden": "x", "plain": "y"})
    home, hidden, plain = bench.calls(
        *(call("read_file", path=name) for name in ("~/notes/a", "hidden", "plain")),
        allow=["read_file(~/notes/**)"],
        deny=[f"read_file({bench.workspace}/hidden)", "read_file(work)"],
    )
    assert (home.output, hidden.status, plain.status) == ("1\tmine", "denied", "ok")


def test_searches_leave_out_what_is_ignored_denied_or_outside(bench):
    write(bench.folder, {"outside.py": "needle"})
    repository(bench.workspace, {".gitignore": "build/\n*.log\n!keep.log\n", "a.py": "x\nneedle\n"})
    bench.write(dict.fromkeys(("build/b.py", "src/x.log", "keep.log", "vault/k.py"), "needle"))
    bench.write({"src/.gitignore": "/gen.py", "src/gen.py": "needle", "src/c.py": "needle"})
    bench.write({"out.py": ("link", "../outside.py"), "alias.py": ("link", "vault/k.py")})
    bench.write({"data.bin": b"needle\0"})
    found, inner, listed, named, denied = bench.calls(
        call("grep", pattern="(?i)NEEDLE$"),
        call("grep", pattern="needle", path="src"),
        call("glob", pattern="**/*.{py,log}"),
        call("grep", pattern="needle", path="build", glob="*.py"),
        call("grep", pattern="needle", path="vault/k.py"),
        deny=["read_file(vault)"],
    )
    assert found.output.split() == ["a.py:2:needle", "keep.log:1:needle", "src/c.py:1:needle"]
    assert inner.output == "src/c.py:1:needle"
    assert listed.output.split() == ["a.py", "keep.log", "src/c.py"]
    assert (named.output, denied.status) == ("build/b.py:1:needle", "denied")
    assert not git(bench.workspace, "diff", "--cached")


def test_a_catastrophic_pattern_is_an_error_and_the_run_goes_on(bench, monkeypatch):
    monkeypatch.setattr(grep, "TIMEOUT", 1)
    bench.write({"a": "a" * 80 + "!"})
    assert "simpler pattern" in bench.one(call("grep", pattern="(a+)+$")).output


def test_a_file_that_changed_since_it_was_read_is_not_replaced(bench):
    bench.write({"f": "one\n"})
    read, replace = call("read_file", path="f"), call("write_file", path="f", content="new\n")
    ended = bench.calls(
        read,
        call("shell", command="echo theirs >> f"),
        call("edit_file", path="f", old="one", new="two"),
        replace,
        read,
        replace,
        replace,
        yes=True,
    )
    assert [each.status for each in ended] == ["ok", "ok", "ok", "invalid", "ok", "ok", "ok"]
    assert "Read it again" in ended[3].output and ended[4].output == "1\ttwo\n2\ttheirs"


def test_replacing_all_says_where(bench):
    bench.write({"f": "a\nb\na\n"})
    ended = bench.one(call("edit_file", path="f", old="a", new="c", replace_all=True), yes=True)
    assert ended.output == "Edited f. Replaced 2 occurrences (lines 1, 3)."


def test_the_task_list_is_an_event(bench):
    bench.one(call("update_tasks", tasks=[{"text": "a", "status": "completed"}, "b"]))
    (updated,) = bench.events(TasksUpdated)
    assert [(t.text, t.status) for t in updated.tasks] == [("a", "completed"), ("b", "pending")]


@pytest.mark.parametrize(
    ("found", "status", "left"),
    [("a", "ok", b"aa"), ("aa", "ok", b"aa"), ("a person's", "unknown", b"a person's")],
)
def test_an_interrupted_edit_is_settled_by_the_files_hash(bench, monkeypatch, found, status, left):
    bench.write({"f": "a"})
    turns, commit = [call("edit_file", path="f", old="a", new="aa"), "Done."], Store._write_group

    def fail_once_edited(store, sql, group):
        if bench.read("f") == b"aa":
            raise StoreError("The disk is full.")
        return commit(store, sql, group)

    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(Store, "_write_group", fail_once_edited)
        bench.run(turns, yes=True)
    assert not bench.events(ToolFinished)
    bench.write({"f": found})
    assert bench.resume(turns).outcome == "success"
    assert [event.status for event in bench.events(ToolFinished)] == [status]
    assert bench.read("f") == left
