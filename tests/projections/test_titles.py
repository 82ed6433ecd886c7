import pytest

from playbill_projections.titles import WIDTH, title_of


@pytest.mark.parametrize(
    ("text", "title"),
    [
        ("Add a flag\n\nIt is --verbose.", "Add a flag"),
        ("\n\n  ## Fix   the\tparser \r\nmore", "Fix the parser"),
        ("- [ ] Fix `x`", "Fix `x`"),
        ("--verbose is missing", "--verbose is missing"),
        ("#12 crashes", "#12 crashes"),
        ("---\n```py\nprint(1)\n```", "print(1)"),
        ("Red \x1b]0;owned\x07", "Red \\x1b]0;owned\\x07"),
        ("word, " * 30, ("word, " * 12)[:-2] + "…"),
        ("x" * 500, "x" * (WIDTH - 1) + "…"),
        ("日本語のタスク", "日本語のタスク"),
        ("?!", ""),
    ],
)
def test_a_title_is_the_first_line_of_words(text, title):
    assert title_of(text) == title
    assert len(title) <= WIDTH
