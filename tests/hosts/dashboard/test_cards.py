import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.segment import Segment

from playbill_events.requests import Question, RequestAnswered, RequestOpened
from playbill_hosts.dashboard.cards import card
from playbill_hosts.dashboard.lines import diff, verbatim
from playbill_hosts.dashboard.palette import _palette, starting_theme
from playbill_projections import entries
from playbill_projections.text import printable

PALETTE, PLACE = _palette(True), (1, "2026-01-01T00:00:00Z", "agent")
PIECES = [
    *("\x1b[2J", "\x1b]52;c;aGk=\x07", "\x9b", "\r", "\0", "\u202e", "&#x202e;", "&#13;", "\ud800"),
    *(
        "[/",
        "[bold]",
        "<b>",
        "日本語",
        "👩‍👩‍👧",
        "\t",
        "\n",
        "\n\n",
        "```",
        "```py\n",
        "| a |\n|-|\n",
    ),
    *("> ", "- ", "# ", "[a](b)", "![a](b)", "@@ -1 +1 @@\n", "+", "word ", "x" * 90),
]


def every_kind(text):
    asked = RequestOpened("r", "question", (Question("q", text),), detail=text)
    return [
        entries.UserEntry(*PLACE, text),
        entries.AssistantEntry(*PLACE, text, text),
        entries.AssistantEntry(*PLACE, text, state="streaming"),
        entries.ToolEntry(*PLACE, "c", text, {"command": text}, "error", text, None, text),
        entries.ToolEntry(*PLACE, "c", "edit_file", {}, "ok", f"@@ -1 +1 @@\n+{text}"),
        entries.RequestEntry(*PLACE, asked, RequestAnswered("r", {"q": text}, text)),
        entries.StepEntry(1, "", text, "failed", text),
        entries.NoticeEntry(*PLACE, text, detail=text),
    ]


def spelled(lines):
    return ["".join(part.text for part in line).rstrip() for line in lines]


@settings(max_examples=60)
@given(
    st.lists(st.sampled_from(PIECES), max_size=12).map("".join), st.integers(40, 90), st.booleans()
)
def test_no_text_can_steer_the_terminal_or_cross_the_edge(text, width, unfolded):
    for entry in every_kind(text):
        for line in card(entry, width, PALETTE, unfolded):
            shown = "".join(part.text for part in line)
            assert printable(shown) == shown and not {"\n", "\t"} & {*shown}
            assert not any(part.style and part.style.link for part in line)
            assert Segment.get_line_length(line) <= width


def test_markup_and_html_stay_text_and_a_link_shows_where_it_leads():
    text = "[/bold] <script>x</script> [safe](https://example.com/a)"
    assert spelled(card(entries.AssistantEntry(*PLACE, text), 90, PALETTE, False)) == [
        "  [/bold] <script>x</script> safe (https://example.com/a)"
    ]


@pytest.mark.parametrize("filler", ["x", "語", "*a "])
def test_a_line_of_a_megabyte_takes_a_bounded_number_of_rows(filler):
    for entry in every_kind(filler * (1_000_000 // len(filler))):
        assert 0 < len(card(entry, 80, PALETTE, False)) < 500


@given(st.text("ab 語", max_size=300), st.integers(2, 50))
def test_wrapping_a_command_loses_nothing(text, width):
    assert "".join(line[0].text for line in verbatim(text, width, "", None)) == text


def test_a_removed_line_that_looks_like_a_header_is_still_shown():
    patch = "--- a/q.sql\n+++ b/q.sql\n@@ -7,2 +7,2 @@\n--- old\n+++ new\n same\n"
    assert spelled(diff(patch, 40, PALETTE)) == ["   7 - -- old", "   7 + ++ new", "   8   same"]


@pytest.mark.parametrize(
    ("environ", "theme"),
    [
        ({}, "dark"),
        ({"COLORFGBG": "0;15"}, "light"),
        ({"COLORFGBG": "0;15", "PLAYBILL_THEME": "dark"}, "dark"),
        ({"PLAYBILL_THEME": " Light"}, "light"),
    ],
)
def test_the_theme_follows_the_setting_and_then_the_terminal(environ, theme):
    assert starting_theme(environ) == f"playbill-{theme}"


def test_long_neighbours_give_way_to_a_change_which_is_shown_whole():
    shown = spelled(diff(f"@@ -1 +1,2 @@\n {'a' * 200}\n+{'b' * 200}\n", 40, PALETTE))
    assert shown[2].startswith("   2 + b") and "".join(shown).count("b") == 200


def test_an_answer_in_json_is_not_read_as_markdown():
    shown = spelled(card(entries.AssistantEntry(*PLACE, '{"a": "__all__"}'), 90, PALETTE, False))
    assert [line.strip() for line in shown] == ["{", '"a": "__all__"', "}"]


@pytest.mark.parametrize(("output", "first"), [("abcde", "a"), ("abcdef", "… 2 earlier lines")])
def test_output_is_folded_only_where_that_saves_room(output, first):
    entry = entries.ToolEntry(*PLACE, "c", "shell", status="ok", output="\n".join(output))
    assert spelled(card(entry, 80, PALETTE, False))[1] == f"  │ {first}"
