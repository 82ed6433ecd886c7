import pytest

from playbill_actors.tools.differences import changed_lines
from tests.support.model_server import call


@pytest.mark.parametrize(
    ("before", "old", "new", "after", "said"),
    [
        ("x =\u00a01\n", "x = 1", "x = 2", "x = 2\n", "had no-break space (U+00A0) where you gave"),
        ("say “hi”\nb\n", 'say "hi"\nb', 'say "hi"\nc', "say “hi”\nc\n", "(U+201C)"),
        ("a  \r\nb\r\n", "a\nb\n", "a\nc\n", "a  \r\nc\r\n", "spaces at the end"),
        ("a\nb\nc\n", "a \nb ", "a \nB", "a\nB\nc\n", "spaces at the end"),
        ("a - b\na – b\n", "a - b", "z", "z\na – b\n", "Edited f. It now reads:\n1\tz\n2\ta"),
        ("a – b\na — b\n", "a - b", "z", None, "nearly does at lines 1, 2"),
        ("  a\n  b\n", "a\nb", "z", None, "copy the indentation"),
        ("ab\n", "a ", "z", None, "does not hold"),
    ],
)  # fmt: skip
def test_an_edit_that_misses_only_by_what_cannot_be_seen(bench, before, old, new, after, said):
    bench.write({"f": before.encode()})
    ended = bench.one(call("edit_file", path="f", old=old, new=new), yes=True)
    assert said in ended.output and bench.read("f").decode() == (after or before)


def test_an_edit_shows_nothing_of_a_file_that_may_not_be_read(bench):
    (outside := bench.folder / "outside").write_text("a\nprivate words\n")
    edit = call("edit_file", path=str(outside), old="a\n", new="b\n")
    assert bench.one(edit, allow=[f"edit_file({outside})"]).output == f"Edited {outside}."


@pytest.mark.parametrize(
    ("old", "new", "shown"),
    [
        ("a\nb\nc\nd\ne\n", "a\nb\nC\nd\ne\n", "2\tb\n3\tC\n4\td"),
        ("a\r\nb\r\nc\r\n", "a\r\nc\r\n", "1\ta\n2\tc"),
        ("a\na\n", "a\na\na\n", "2\ta\n3\ta"),
        ("a\n", "", ""),
    ],
)
def test_the_changed_lines(old, new, shown):
    assert changed_lines(old, new) == shown


def test_a_long_change_is_shown_by_its_ends():
    lines = changed_lines("a\n", "x\n" * 100).splitlines()
    assert (lines[5:8], lines[-1]) == (["6\tx", "[… 88 lines …]", "95\tx"], "100\tx")
