import pytest

from playbill_hosts.web.colours import colour
from playbill_hosts.web.diffs import split_patch
from playbill_projections.patches import Edit, File, render


def patch(path, before, after):
    sides = (None if text is None else File("file", text) for text in (before, after))
    return render([Edit(path, *sides)]).text


@pytest.mark.parametrize(
    ("text", "files", "notes"),
    [
        (patch("a.sql", b"-- a\n", b"++ b\n"), [("a.sql", "", "--- a\n+++ b\n")], []),
        (patch("b/a b/c", None, b"x\n"), [("b/a b/c", "new file", "+x\n")], []),
        (patch("gone", b"x", None), [("gone", "deleted file", "-x\n\\ No newline")], []),
        (patch("image", b"\0a", b"\0b"), [("image", "binary", "")], []),
        (patch("dos", b"a\r\n", b"b\r\n"), [("dos", "", "-a\n+b\n")], []),
        (patch("ends", b"a\n", b"a\r\n"), [("ends", "", "-a\n+a␍\n")], []),
        (patch("hidden", None, b"\x1b[8mx\n"), [("hidden", "new file", "+\\x1b[8mx\n")], []),
        (
            patch("one", None, b"diff --git a/x b/x\n") + patch("two", b"", b"y\n") + "\nA note.",
            [("one", "new file", "+diff --git a/x b/x\n"), ("two", "", "+y\n")],
            ["A note."],
        ),
        ("--- /dev/null\n+++ b/new\n@@ -0,0 +1 @@\n+x", [("new", "", "+x\n")], []),
        ("--- a/f\n+++ b/f\n@@ -1 +1,9 @@\n-x\n[…]\n+y", [("f", "", "-x\n+y\n")], ["[…]"]),
        ("", [], []),
    ],
)
def test_a_patch_is_split_into_its_files_and_loses_no_line(text, files, notes):
    found = split_patch(text)
    assert [(file["path"], file["about"]) for file in found["files"]] == [f[:2] for f in files]
    for file, (_, _, lines) in zip(found["files"], files, strict=True):
        assert file["text"].partition("@@\n")[2].startswith(lines)
        signs = [line[0] for line in lines.splitlines()]
        assert (file["added"], file["removed"]) == (signs.count("+"), signs.count("-"))
    assert found["notes"] == notes


@pytest.mark.parametrize(
    ("path", "lines", "coloured", "changed"),
    [
        ("a.py", ["-x = 1", "+x = 2"], [("1", "literal"), ("2", "literal")], ["1", "2"]),
        ("a.py", [' """a', "+if", ' """'], [(s, "string") for s in ('"""a', "if", '"""')], []),
        ("a.py", ["@@ -1 +1 @@", "+# 😀 é"], [("# 😀 é", "comment")], []),
        ("notes", ["-one two three", "+new", "+one 2 three"], [], ["two", "2"]),
        ("notes", ["-nothing", "+alike"], [], []),
        ("a.py", ["+" + "1," * 400], [], []),
    ],
)
def test_lines_get_their_syntax_and_their_changed_words(path, lines, coloured, changed):
    rows = colour(path, lines)
    assert [(text, kind) for row in rows for text, kind, _ in row if kind] == coloured
    assert [text for row in rows for text, _, differs in row if differs] == changed
    for line, row in zip(lines, rows, strict=True):
        assert "".join(text for text, _, _ in row) in (line[1:], "")
