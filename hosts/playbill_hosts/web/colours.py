"""Colours the lines of a diff: their syntax, and the words in which a changed line differs."""

import re
from collections.abc import Container, Iterator
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import groupby, pairwise
from pathlib import PurePath
from typing import TypeAlias

from pygments.lexer import Lexer
from pygments.lexers import TextLexer, get_lexer_for_filename
from pygments.token import Comment, Keyword, Name, Number, Operator, String
from pygments.util import ClassNotFound

Piece: TypeAlias = tuple[str, str, bool]
"""Text, its kind of syntax, and whether it is among the words that changed."""

LONGEST_LINE = 500
"""A longer one is left plain. It is no code that a person wrote, and may take long to lex."""
ALIKE, NEARBY = 0.5, 5

_KINDS: tuple[tuple[Container[object], str], ...] = (
    (Comment, "comment"),
    (String, "string"),
    (Number, "literal"),
    *((token, "keyword") for token in (Keyword, Operator.Word, Name.Tag)),
    *((token, "name") for token in (Name.Function, Name.Class, Name.Decorator, Name.Builtin)),
)


def colour(path: str, lines: list[str]) -> list[list[Piece]]:
    """For each line of some hunks, the pieces of what follows its sign. None leave it plain."""
    kinds: dict[int, list[str]] = {}
    places = range(len(lines))
    for _, hunk in groupby(places, lambda at: lines[at].startswith("@")):
        short = [at for at in hunk if len(lines[at]) <= LONGEST_LINE]
        # Each side is lexed as the text that it is, so that a string may span lines.
        for signs in (("-", " "), ("+", " ")):
            side = [at for at in short if lines[at][:1] in signs]
            lexed = _syntax(_lexer(PurePath(path).name), [lines[at][1:] for at in side])
            kinds.update(zip(side, lexed, strict=True))
    changed = dict(_changed_words(lines))

    def pieces(at: int) -> Iterator[Piece]:
        marked = changed.get(at, set())
        styles = [(kind, place in marked) for place, kind in enumerate(kinds[at])]
        start = 1
        for (kind, differs), run in groupby(styles):
            yield lines[at][start : (start := start + len(list(run)))], kind, differs

    return [list(pieces(at)) if at in kinds else [] for at in places]


@lru_cache(maxsize=256)
def _lexer(name: str) -> Lexer:
    try:
        lexer: Lexer = get_lexer_for_filename(name)
    except ClassNotFound:
        lexer = TextLexer()
    return lexer


def _syntax(lexer: Lexer, lines: list[str]) -> Iterator[list[str]]:
    """For each line, the kind of each character. The text itself never comes from the lexer."""
    text = "".join(f"{line}\n" for line in lines)
    kinds = [""] * len(text)
    for start, token, value in lexer.get_tokens_unprocessed(text):
        if kind := next((kind for family, kind in _KINDS if token in family), ""):
            kinds[start : start + len(value)] = [kind] * len(value)
    start = 0
    for line in lines:
        yield kinds[start : start + len(line)]
        start += len(line) + 1


def _changed_words(lines: list[str]) -> Iterator[tuple[int, set[int]]]:
    """Each removed line is held against the first of the next few added lines that is like it."""
    told = (at for at, line in enumerate(lines) if line[:1] != "\\" and len(line) <= LONGEST_LINE)
    runs = [(sign, list(run)) for sign, run in groupby(told, lambda at: lines[at][:1])]
    for (sign, removed), (next_sign, added) in pairwise(runs):
        for one in removed if sign + next_sign == "-+" else ():
            for other in added[:NEARBY]:
                old, new = (re.findall(r"\w+|\s+|.", lines[at][1:]) for at in (one, other))
                matcher = SequenceMatcher(str.isspace, old, new, autojunk=False)
                if matcher.quick_ratio() >= ALIKE and matcher.ratio() >= ALIKE:
                    edits = [edit for edit in matcher.get_opcodes() if edit[0] != "equal"]
                    yield one, _characters(old, [edit[1:3] for edit in edits])
                    yield other, _characters(new, [edit[3:5] for edit in edits])
                    added = added[added.index(other) + 1 :]
                    break


def _characters(words: list[str], spans: list[tuple[int, int]]) -> set[int]:
    return {
        place
        for start, stop in spans
        for place in range(len("".join(words[:start])), len("".join(words[:stop])))
    }
