import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playbill_events.files import FilesBased
from playbill_projections import lines
from playbill_projections.patches import Edit, File, render
from tests.support.folders import git, snapshot, write

LINE = st.sampled_from(
    [b"a\n", b"b\n", b"c\r\n", b"\n", b"-- x\n", b"++ y\n", b"\\\n", b"\xff\x0c\r"]
)
TEXT = st.lists(LINE, max_size=25).map(b"".join)
FILE = st.one_of(
    st.builds(File, st.sampled_from(["file", "executable"]), TEXT | st.binary(max_size=200)),
    st.builds(File, st.just("link"), st.sampled_from([b"x", b"../y z"])),
)
NAME = st.sampled_from(
    ["f", "a b", "d/e f/g", "tab\t", 'q"', "é", "b/x", "back\\", " lead", "end "]
)
TREE = st.dictionaries(NAME, FILE, max_size=5)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(before=TREE, after=TREE)
def test_git_applies_any_patch_in_both_directions(before, after):
    patch = render(Edit(name, before.get(name), after.get(name)) for name in sorted(before | after))
    with tempfile.TemporaryDirectory() as folder:
        write(folder, before)
        git(folder, "apply", "--allow-empty", stdin=patch.data)
        assert snapshot(folder) == after
        git(folder, "apply", "--allow-empty", "--reverse", stdin=patch.data)
        assert {name: file[1] for name, file in snapshot(folder).items()} == {
            name: file.content for name, file in before.items()
        }


def test_a_binary_patch_fits_a_sha256_repository(tmp_path):
    git(write(tmp_path, {"f": b"\0old"}), "init", "-q", "--object-format=sha256")
    patch = render(
        [Edit("f", File("file", b"\0old"), File("file", b"\0new"))], base=FilesBased("0" * 64)
    )
    git(tmp_path, "apply", stdin=patch.data)
    assert (tmp_path / "f").read_bytes() == b"\0new"
    assert "Binary files" in patch.text and "literal" not in patch.text


@settings(derandomize=True, deadline=None)
@given(*[st.lists(st.integers(0, 12).map(b"%d\n".__mod__), max_size=20)] * 2)
def test_the_quick_difference_for_long_files_is_still_a_true_one(old, new):
    rebuilt = list(old)
    for span in reversed(lines._rough(old, new)):
        rebuilt[span.start : span.stop] = span.lines
    assert rebuilt == new


def test_two_far_apart_edits_in_a_very_long_file_make_a_short_patch():
    old = b"".join(b"%d\n" % number for number in range(50_000))
    new = old.replace(b"\n7\n", b"\nseven\n").replace(b"\n49990\n", b"\n")
    [stat] = render([Edit("f", File("file", old), File("file", new))]).files
    assert (stat.added, stat.removed) == (1, 2)


@pytest.mark.parametrize(
    ("ours", "theirs", "merged"),
    [
        ("Abcde", "abcdE", "AbcdE"),
        ("xabcde", "abcdey", "xabcdey"),
        ("Abcde", "AbcdE", "AbcdE"),
        ("bcde", "abcd", "bcd"),
        ("Abcde", "Xbcde", None),
        ("Abcde", "aBcde", None),
        ("abcdex", "abcdey", None),
    ],
)
def test_a_merge_takes_both_sides_unless_they_touch(ours, theirs, merged):
    def text(letters):
        return letters and "".join(f"{letter}\n" for letter in letters).encode()

    assert lines.merge(text("abcde"), text(ours), text(theirs)) == text(merged)
