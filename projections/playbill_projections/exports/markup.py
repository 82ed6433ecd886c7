"""The run's text as HTML. Every value that comes from a log passes through `safe`."""

from collections.abc import Iterable, Iterator
from html import escape

from playbill_projections.marks import mark_of
from playbill_projections.text import head_and_tail, printable

LONGEST = 40_000
"""Characters shown of one output. A browser gives up on a page long before a log does."""

_DIFF_LINES = {"+": "add", "-": "del", "@": "hunk"}


def safe(text: str) -> str:
    return escape(text if text.isprintable() else printable(text))


def tone(status: str) -> str:
    found = mark_of(status).tone
    return found if found in ("good", "bad", "warn") else "plain"


def badge(status: str, words: str = "") -> str:
    return f'<span class="badge {tone(status)}">{safe(words or mark_of(status).words)}</span>'


def block(text: str, style: str = "") -> str:
    # A parser drops one line break after <pre>, so this one protects the text's own.
    return text and f'<pre class="{style}">\n{safe(head_and_tail(text, LONGEST))}</pre>'


def folded(summary: str, body: str) -> str:
    """Both arguments are markup."""
    return body and f"<details><summary>{summary}</summary>{body}</details>"


def row(*cells: str) -> str:
    """The cells are markup."""
    return f"<tr><td>{'</td><td>'.join(cells)}</td></tr>\n"


def table_head(style: str, *heads: str) -> str:
    return f'<table class="{style}"><thead><tr><th>{"</th><th>".join(heads)}</th></tr></thead>\n'


def diff(lines: Iterable[str]) -> Iterator[str]:
    yield '<pre class="diff">'
    for line in lines:
        yield f'<span class="{_DIFF_LINES.get(line[:1], "")}">{safe(line)}\n</span>'
    yield "</pre>"
