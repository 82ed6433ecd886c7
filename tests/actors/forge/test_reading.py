"""The pure parts: remotes, replies and Markdown."""

import pytest

from playbill_actors.forge.asking import answers_in
from playbill_actors.forge.client import Post
from playbill_actors.forge.github import api_root
from playbill_actors.forge.location import Location, match_remote
from playbill_actors.forge.marks import mark
from playbill_events.requests import Question, RequestOpened
from playbill_projections.forge_texts import inert

SITE = "https://git.example/forge"
ON_GITHUB, ON_SITE = Location("https://github.com", "a/b"), Location(SITE, "a/b")


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://github.com/a/b", ON_GITHUB),
        ("http://me:pw@GitHub.com/a/b.git/", ON_GITHUB),
        ("git@github.com:a/b.git", ON_GITHUB),
        ("ssh://git@ssh.github.com:443/a/b.git", ON_GITHUB),
        ("https://git.example:443/forge/a/b.git", ON_SITE),
        ("ssh://git@git.example:2222/a/b.git", ON_SITE),
        ("https://github.com.example/a/b", None),
        ("https://github.com@other.example/a/b", None),
        ("http://git.example/forge/a/b", None),
        ("https://git.example:8443/forge/a/b", None),
        ("https://git.example/a/b", None),
        ("https://git.example:x/forge/a/b", None),
        ("https://github.com/../b", None),
        ("git@other.example:a/b", None),
        ("/srv/a/b.git", None),
    ],
)
def test_a_remote_leads_only_to_github_or_to_the_named_forge(url, expected):
    assert match_remote(url, SITE) == expected
    assert match_remote(url, "") == (expected if expected == ON_GITHUB else None)


def test_each_kind_of_github_has_its_own_api():
    sites = "https://github.com", "https://firm.ghe.com", "https://git.example"
    roots = ["https://api.github.com", "https://api.firm.ghe.com", "https://git.example/api/v3"]
    assert [*map(api_root, sites)] == roots


TEXT, YES = Question("a", "?"), Question("a", "?", "confirm")
ONE, SOME = (Question("a", "?", kind, ("Red", "x, y", "blue")) for kind in ("single", "multi"))
LATER = f"Another question\n\n{mark('request', 2)}"


@pytest.mark.parametrize(
    ("questions", "comments", "expected"),
    [
        ([TEXT], ["> quoted\r\n\r\nFirst\r\nsecond"], {"a": "First\nsecond"}),
        ([TEXT], [f"> ?\n> {mark('request', 1)}\n\nQuoted whole"], {"a": "Quoted whole"}),
        ([TEXT], ["/playbill", "req-2 not this", "/playbill req-1: this"], {"a": "this"}),
        ([TEXT], [f"Ours\n\n{mark('comment', 1)}"], None),
        ([YES], ["yes if the tests pass", "no idea", "**No.**\nToo early"], {"a": False}),
        ([YES], [LATER, "yes", "req-12 yes"], None),
        ([YES], [LATER, "no", "`req-1` Approve"], {"a": True}),
        ([ONE], ["green", "`red`"], {"a": "Red"}),
        ([SOME], ["red, green", "red, Blue"], {"a": ["Red", "blue"]}),
        ([SOME], ["x, y"], {"a": ["x, y"]}),
        ([YES, Question("b", "?")], ["a: yes", "- `a`: no\nb = x\ny"], {"a": False, "b": "x\ny"}),
        ([YES, Question("b", "?", default="z")], ["yes", "a: yes"], {"a": True, "b": "z"}),
    ],
)
def test_the_first_comment_that_fits_is_the_answer(questions, comments, expected):
    posts = [Post(str(at), "ada", text, "") for at, text in enumerate(comments)]
    found = answers_in(posts, RequestOpened("req-1", "question", tuple(questions)))
    assert next((values for _, values, _ in found), None) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ask @org/team or a@b.example", "Ask `@org/team` or a@b.example"),
        ("<img src=x> and `a < b`", "&lt;img src=x> and `a < b`"),
        ("```py\n@cache\nx < 1\n```\n<!--", "```py\n@cache\nx < 1\n```\n&lt;!--"),
        ("a\x1b]0;b", "a\\x1b]0;b"),
    ],
)
def test_a_models_text_opens_no_html_and_calls_on_nobody(text, expected):
    assert inert(text) == expected
