import os
from hashlib import sha256

import pytest

from playbill_actors.tools.document import Document
from playbill_events.tools import ToolFinished, ToolRefused
from tests.support.model_server import call

WRITE = call("write_file", path="a", content="The agent's.\n")
SECRET = "k9Zq7Lw2Xv8Rt4Bn"


def stop_after(bench, first):
    bench.run([first, "Never."], max_calls=1, yes=True)


def go_on(bench, *calls):
    assert bench.resume(["Already given.", *calls, "Done."], max_calls=99).outcome == "success"
    return bench.events(ToolFinished | ToolRefused)[-len(calls) :]


@pytest.mark.parametrize(
    ("content", "first"),
    [
        ("one\ntwo\n", call("read_file", path="a")),
        ("one\ntwo\n", call("read_file", path="a", limit=1)),
        ("one\ntwo\n", call("edit_file", path="a", old="one", new="1")),
        ("one\ntwo\n", call("write_file", path="a", content="1\ntwo\n")),
        (f"{SECRET}\ntwo\n", call("read_file", path="a")),
    ],
)
def test_a_person_s_edit_while_the_run_is_stopped_is_not_overwritten(bench, content, first):
    bench.environ["API_TOKEN"] = SECRET
    bench.write({"a": content})
    stop_after(bench, first)
    theirs = bench.read("a").replace(b"two", b"TWO")
    bench.write({"a": theirs})
    edit = call("edit_file", path="a", old="TWO", new="TWO!")
    refused, edited, again = go_on(bench, WRITE, edit, WRITE)
    assert "Read it again" in refused.output and "Read it again" in again.output
    assert edited.status == "ok" and bench.read("a") == theirs.replace(b"TWO", b"TWO!")


def test_a_file_that_was_only_touched_is_still_the_one_that_was_read(bench):
    bench.write({"a": "one\n"})
    stop_after(bench, call("read_file", path="a"))
    os.utime(bench.workspace / "a", (1, 1))
    assert [each.output for each in go_on(bench, WRITE, WRITE)] == ["Wrote a."] * 2


def test_the_log_has_no_digest_against_which_to_guess_a_secret(bench):
    bench.environ["API_TOKEN"] = SECRET
    files = {
        ".env": "A=x\nPIN=1234\n",
        ".netrc": "x\n12\n",
        "known": f"x\n{SECRET}\n",
        "unread": "x\n1234\n",
    }
    bench.write(files)
    ended = bench.calls(
        call("read_file", path=".env"),
        call("read_file", path=".netrc"),
        call("read_file", path="known"),
        call("read_file", path="unread", limit=1),
        call("edit_file", path=".env", old="x", new="y"),
        call("edit_file", path="known", old="x", new="y"),
        yes=True,
    )
    assert {each.status for each in ended} == {"ok"} and not bench.exposes(SECRET)
    for text in (*files.values(), bench.read(".env").decode(), bench.read("known").decode()):
        digest = sha256(text.encode()).hexdigest()[:32]
        assert not any(digest in repr(r) for r in bench.records() if "tool." in r.event.TYPE)


def test_replacing_a_file_that_was_not_read_whole_says_what_went(bench):
    bench.write(dict.fromkeys("abc", "line\n" * 31))
    *_, a, b, c = bench.calls(
        call("read_file", path="b", limit=2),
        call("read_file", path="c"),
        *(call("write_file", path=name, content="new") for name in "abc"),
        yes=True,
    )
    assert a.output == "Wrote a. It replaced 31 lines that you had not read."
    assert (b.output, c.output) == ("Wrote b. It replaced 31 lines.", "Wrote c.")


def test_no_tool_mixes_two_encodings(bench):
    bench.write({"a": b"caf\xe9\nsummer\n", ".env": b"A=caf\xe9\n"})
    *refused, plain = bench.calls(
        call("edit_file", path="a", old="summer", new="été"),
        call("write_file", path="a", content="café\nété\n"),
        call("set_env", values={"B": "été"}),
        call("edit_file", path="a", old="caf\ufffd\nsummer", new="caf\ufffd\nwinter"),
        yes=True,
    )
    assert all("is not UTF-8" in each.output and "'é'" in each.output for each in refused)
    assert plain.status == "ok" and bench.read("a") == b"caf\xe9\nwinter\n"
    assert bench.read(".env") == b"A=caf\xe9\n"


@pytest.mark.parametrize(
    ("content", "misfit"),
    [
        (b"plain", ""),
        ("déjà vu".encode("latin-1"), "é"),
        ("“quoted”".encode("cp1252"), "é"),
        ("日本語のテキストです".encode("shift_jis"), "é"),
        ("这是一个文件，模式".encode("gbk"), "é"),
        ("déjà vu".encode("utf-16"), ""),
        ("déjà vu".encode() + b"\xff", ""),
    ],
)
def test_a_file_s_encoding_decides_what_may_be_added(content, misfit):
    document = Document.decode(content)
    assert document.misfit(document.text + "é") == misfit
    assert document.misfit(document.text + "ascii") == ""
