"""Finds the `@path` imports in a guide."""

import re

_MENTION = re.compile(r"(?<![^\s(*])@((?:\\ |[^\s\0])+)")
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.DOTALL)


def imports_in(text: str) -> list[str]:
    """Each `@word` outside code and comments, less a `#heading` and closing punctuation.

    Most that name no file are no mistake: `@alice`, `@types/node`.
    """
    if not _MENTION.search(text):
        return []
    from markdown_it import MarkdownIt

    # With emphasis and escapes left off, `@pkg/__init__.py` stays as it was written.
    parser = MarkdownIt("zero").enable(["fence", "code", "backticks", "list", "blockquote"])
    pieces = (piece for block in parser.parse(text) for piece in block.children or ())
    prose = _COMMENT.sub("", "\n".join(piece.content for piece in pieces if piece.type == "text"))
    names = (word.partition("#")[0].rstrip(".,;:!?)*\"'") for word in _MENTION.findall(prose))
    return list(dict.fromkeys(name.replace("\\ ", " ") for name in names if name))
