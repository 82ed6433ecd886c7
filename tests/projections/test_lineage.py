import pytest

from playbill_projections.lineage import Marked, follow, lines_in


def lines(letters):
    """A capital is a run's line, with the same text as the small letter. A dot is a short line."""
    return [b"x" if each in ".:" else each.lower().encode() * 12 for each in letters]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("aBc", "adbc", "adBc"),
        ("aBcd", "abcbd", "aBcbd"),
        ("aBCdefg", "adefbcg", "adefBCg"),
        # Moved, and copied: only its neighbour tells which is which.
        ("apqrsTuvw", "astpqrutvw", "asTpqrutvw"),
        ("apqrTuvw", "atpqruvtw", "atpqruvtw"),
        # Either of the two may be the one that went.
        ("aBbc", "abc", "abc"),
        ("abBc", "abc", "abc"),
        # Too short to be taken for a move, unless nothing else happened.
        ("a:bcd", "abcd.e", "abcd.e"),
        ("a:bcd", "abcd.", "abcd:"),
    ],
)
def test_a_mark_follows_its_line_and_not_its_text(old, new, expected):
    marks = [True if each.isupper() or each == ":" else None for each in old]
    step = follow(Marked(lines(old), marks), lines(new))
    step.take_moves(step.removed)
    pairs = zip(new, step.new.marks, strict=True)
    assert "".join(c.upper().replace(".", ":") if mark else c for c, mark in pairs) == expected


def test_the_ends_of_lines_do_not_count():
    assert lines_in(b"a\r\n\r\nb") == lines_in(b"a\n\nb\n") == [b"a", b"", b"b"]
    assert lines_in(b"") == []
