"""Lifts quoted here-documents out of a command line, since the grammar misreads many such lines.

They are found by their look. The grammar then reads what is left, and must confirm that each stood
where bash would take it for a here-document. If one did not, the line stays as it was.
"""

import re
import sys
from collections.abc import Iterator

from attrs import Factory
from tree_sitter import Node, Parser

from playbill_events.classes import frozen

STAND_IN = b"</dev/null "
OLD_BASH = sys.platform == "darwin"
"""Bash 3.2 finds the end of a `$(` by counting brackets, even those of a here-document."""
MAX_DOCUMENTS = 200

_START = re.compile(
    rb"""(?P<cat>"\$\(\s*cat[ \t]*)?(?<!<)(?P<operator><<(?P<tabs>-?)[ \t]*"""
    rb"""(?:'(?P<a>[\w .:-]+)'|"(?P<b>[\w .:-]+)"|\\(?P<c>\w+)))(?=[ \t\n;&|>])"""
)
_CAT_ENDS = re.compile(rb'\s*\)"')
_PLAIN_BRACKETS = re.compile(rb"""(?<!\\)\([^()'"`\\\n]*\)""")
_STATEMENTS = {
    *("program", "list", "pipeline", "command", "redirected_statement", "negated_command"),
    *("subshell", "compound_statement", "do_group", "for_statement", "while_statement"),
    *("if_statement", "elif_clause", "else_clause", "case_statement", "case_item"),
}


@frozen
class Line:
    """A command line, in which `"$(cat <<'END' … END)"` has become the text in single quotes."""

    source: bytes
    root: Node
    documents: dict[int, str] = Factory(dict)
    """The text of each other here-document, by the offset of the `STAND_IN` that took its place."""


@frozen
class _Lifted:
    offset: int
    newline: int | None
    """Where the line ends after which the text stood. None if the text has become a word."""
    text: bytes
    could_end_substitution: bool


def read_line(source: bytes, parser: Parser) -> Line:
    rest, lifted = _lift(source)
    if lifted:
        root = parser.parse(rest).root_node
        # A function could be named `cat`.
        redefined = re.search(rb"\bcat\s*\(\s*\)|\bfunction\s+cat\b", rest)
        if not (root.has_error or redefined) and all(_is_confirmed(one, root) for one in lifted):
            texts = {one.offset: one.text.decode() for one in lifted if one.newline is not None}
            return Line(rest, root, texts)
    return Line(source, parser.parse(source).root_node)


def _lift(source: bytes) -> tuple[bytes, list[_Lifted]]:
    rest, lifted, done = b"", list[_Lifted](), 0
    for count, start in enumerate(_START.finditer(source)):
        newline = source.find(b"\n", start.end())
        if start.start() < done or newline < 0 or count > MAX_DOCUMENTS:
            continue
        name, tabs = re.escape(start["a"] or start["b"] or start["c"]), rb"\t*" * len(start["tabs"])
        end = re.compile(rb"^%b%b(?:\n|\Z)" % (tabs, name), re.MULTILINE).search(source, newline)
        tail = source[start.end() : newline]
        if not end or b"<<" in tail or tail.endswith(b"\\"):
            continue
        text = source[newline + 1 : end.start()]
        text = re.sub(rb"(?m)^\t+", b"", text) if tabs else text
        risky = _could_end_substitution(text, name)
        closed = start["cat"] and not tail.strip() and _CAT_ENDS.match(source, end.end())
        if closed and not risky:
            rest += source[done : start.start()]
            lifted.append(_Lifted(len(rest), None, text, risky))
            rest += b"'%b'" % text.rstrip(b"\n").replace(b"'", b"'\"'\"'")
            done = closed.end()
        else:
            rest += source[done : start.start("operator")]
            lifted.append(_Lifted(len(rest), len(rest + STAND_IN + tail), text, risky))
            rest += STAND_IN + tail + b"\n"
            done = end.end()
    return rest + source[done:], lifted


def _could_end_substitution(text: bytes, name: bytes) -> bool:
    """Inside `$(`, bash also ends a document at `END)`, and some versions join its lines."""
    if re.search(rb"(?m)^%b.*\)|\\$" % name, text):
        return True
    after_bracket = _PLAIN_BRACKETS.sub(lambda pair: pair[0][1:-1], text).partition(b")")[2]
    return OLD_BASH and bool(re.search(rb'[$`"]', after_bracket))


def _is_confirmed(lifted: _Lifted, root: Node) -> bool:
    mark = root.descendant_for_byte_range(lifted.offset, lifted.offset + 1)
    if mark is None or mark.start_byte != lifted.offset or mark.parent is None:
        return False
    around = list(_enclosures(mark.parent))
    if any(node.type.startswith("heredoc") or node.children[0].type == "`" for node in around):
        return False
    if lifted.newline is None:
        return mark.type == "raw_string"
    redirect, *around = around or [mark]
    if (redirect.type, redirect.start_byte) != ("file_redirect", lifted.offset):
        return False
    # The text follows the first line end that is outside every quote opened since.
    newline = root.descendant_for_byte_range(lifted.newline, lifted.newline + 1)
    return around == list(_enclosures(newline)) and not (around and lifted.could_end_substitution)


def _enclosures(node: Node | None) -> Iterator[Node]:
    """The quotes, substitutions and the like that hold a node, from the inside out."""
    while node:
        if node.type not in _STATEMENTS:
            yield node
        node = node.parent
