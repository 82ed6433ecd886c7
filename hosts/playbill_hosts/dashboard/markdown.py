"""Markdown as lines. Blocks are cached, so a streaming reply costs only its last block."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import ClassVar

from markdown_it import MarkdownIt
from rich import markdown as rich_markdown
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.syntax import Syntax
from rich.theme import Theme

from playbill_hosts.dashboard.lines import CONSOLE, Line, fill, verbatim
from playbill_hosts.dashboard.palette import Palette
from playbill_projections.text import printable

BLOCK = 1500
"""Characters of prose that are laid out at once."""
_FENCE = re.compile(r"(`{3,}|~{3,})\s*([\w+#.-]*)[^`]*$")
# With HTML off, `<script>` is text; Rich's own parser would drop it.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"])


class _Heading(rich_markdown.Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        self.text.justify = "left"
        yield self.text


class _NestedCode(rich_markdown.CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        self.text.rstrip()
        yield self.text


class _Markdown(rich_markdown.Markdown):
    elements: ClassVar = rich_markdown.Markdown.elements | {
        "heading_open": _Heading,
        "fence": _NestedCode,
        "code_block": _NestedCode,
    }

    def __init__(self, text: str) -> None:
        # A link shows its address, so that its words cannot hide where it leads.
        super().__init__("", hyperlinks=False)
        self.parsed = _PARSER.parse(text)
        tokens = list(self.parsed)
        for token in tokens:
            tokens += token.children or ()
            # An entity such as `&#x202e;` has become a control only now.
            token.content = printable(token.content)
            if token.type == "softbreak":
                token.type = "hardbreak"


def markdown(text: str, width: int, palette: Palette, *, streaming: bool = False) -> list[Line]:
    lines: list[Line] = []
    for language, block in _blocks(text):
        if lines:
            lines.append([])
        if language is None:
            for piece in _pieces(block):
                lines += _prose(piece, width, palette)
        else:
            rows, step = block.split("\n"), 20 if streaming else 200
            for start in range(0, len(rows), step):
                lines += _code("\n".join(rows[start : start + step]), language, width, palette)
    return lines


def _blocks(text: str) -> Iterator[tuple[str | None, str]]:
    """Top-level blocks, each with its language if it is fenced code."""
    held: list[str] = []
    fence, language = "", None
    for line in text.split("\n"):
        if fence:
            if line.startswith(fence) and not line.strip(fence[0] + " \r"):
                yield language, "\n".join(held)
                held, fence, language = [], "", None
            else:
                held.append(line)
            continue
        opening = _FENCE.match(line) if len(line) < 200 else None
        if held and (opening or (not held[-1].strip() and line[:1].strip())):
            yield None, "\n".join(held)
            held = []
        if opening:
            fence, language = opening[1], opening[2]
        elif held or line.strip():
            held.append(line)
    if held:
        yield language, "\n".join(held)


def _pieces(block: str) -> Iterator[str]:
    size = BLOCK * 4 if block.startswith("|") else BLOCK
    while len(block) > size:
        cut = next((at for gap in "\n " if (at := block.rfind(gap, 0, size)) > 0), size - 1) + 1
        yield block[:cut]
        block = block[cut:]
    yield block


@lru_cache(maxsize=256)
def _prose(text: str, width: int, palette: Palette) -> list[Line]:
    with CONSOLE.use_theme(_theme(palette)):
        options = CONSOLE.options.update(width=max(width, 8), height=None)
        lines = CONSOLE.render_lines(_Markdown(printable(text)), options, pad=False)
    filled = [at for at, line in enumerate(lines) if any(part.text.strip() for part in line)]
    if not filled:
        return verbatim(text, width, palette.text) if text.strip() else []
    return lines[filled[0] : filled[-1] + 1]


@lru_cache(maxsize=64)
def _code(text: str, language: str, width: int, palette: Palette) -> list[Line]:
    if not language or len(text) > 12_000:
        lines = verbatim(text, width - 2, palette.text)
    else:
        theme = "ansi_dark" if palette.dark else "ansi_light"
        syntax = Syntax(printable(text), language, theme=theme, word_wrap=True)
        options = CONSOLE.options.update(width=max(width - 2, 4), height=None)
        lines = CONSOLE.render_lines(syntax, options, pad=False)
    return [fill([Segment(" "), *line], width, f"on {palette.shade}") for line in lines]


@cache
def _theme(palette: Palette) -> Theme:
    styles = {f"h{level}": f"bold {palette.accent}" for level in (1, 2)}
    styles |= {f"h{level}": "bold" for level in (3, 4, 5, 6)}
    styles |= dict.fromkeys(("code", "code_block", "link"), palette.link)
    styles |= dict.fromkeys(
        ("link_url", "block_quote", "item.bullet", "item.number"), palette.muted
    )
    styles |= {"hr": palette.faint, "table.border": palette.faint, "table.header": "bold"}
    return Theme({f"markdown.{name}": style for name, style in styles.items()})
