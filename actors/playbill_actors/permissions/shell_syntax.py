"""Takes a command line apart with the bash grammar, so that every part of it can be judged."""

import codecs
import re
import shlex
from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Literal

import tree_sitter_bash
from attrs import Factory
from tree_sitter import Language, Node, Parser

from playbill_actors.permissions.here_documents import STAND_IN, Line, read_line
from playbill_actors.permissions.rules import ASSIGNMENT, HIDDEN, HIDDEN_FOLDER, WRAPPERS
from playbill_events.classes import define

MAX_DEPTH = 5

_SUBSTITUTION = "it has a substitution"
_REDIRECTION = "it has a redirection"
_SHELLS = {"sh", "bash", "dash", "zsh", "ksh", "ash", "fish", "su"}
_LEAD_TO_SHELLS = {*WRAPPERS, "docker", "podman", "kubectl"}
_OWN_INPUT = re.compile(r"-|.*/(?:stdin|fd/\d+)")
_CAT_PIPED = re.compile(rb"cat[ \t]*(%b)[ \t]*\|\s*\Z" % STAND_IN)
_IN_A_FOLDER = re.compile(
    r"""(?:\$(?:PWD|HOME)(?=/)|\$\{(?:PWD|HOME)\}|"(?:\$\w++|\$\{\w+\}|[\w./+-])*+")[\w./+-]*"""
)
_HARMLESS = {"/dev/null", "/dev/stdout", "/dev/stderr"}
_STATEMENTS = {"declaration_command", "unset_command", "test_command", "variable_assignments"}
_DOUBTED = {
    "command_substitution": _SUBSTITUTION,
    "process_substitution": _SUBSTITUTION,
    "arithmetic_expansion": _SUBSTITUTION,
    "subscript": _SUBSTITUTION,
    "((": _SUBSTITUTION,
    "heredoc_redirect": _REDIRECTION,
    "herestring_redirect": _REDIRECTION,
    "function_definition": "it defines a function",
    "for_statement": "it sets a variable in a loop",
}


@define
class Script:
    """What a command line would run and redirect, as far as its syntax shows."""

    commands: list[str] = Factory(list)
    """Each simple command, in one spelling whatever its quoting."""
    files: list[tuple[Literal["read", "write"], str]] = Factory(list)
    """Where it redirects to and from."""
    doubt: str = ""

    def suspect(self, doubt: str) -> None:
        gravest = (each for each in (HIDDEN, HIDDEN_FOLDER) if each in (self.doubt, doubt))
        self.doubt = next(gravest, self.doubt or doubt)


@cache
def _parser() -> Parser:
    return Parser(Language(tree_sitter_bash.language()))


def parse_script(text: str) -> Script:
    script = Script()
    _scan(text, script, 0)
    return script


def _scan(text: str, script: Script, depth: int) -> None:
    if depth > MAX_DEPTH:
        script.suspect(HIDDEN)
        return
    line = read_line(text.encode(errors="replace"), _parser())
    source, root, text = line.source, line.root, line.source.decode()
    # The grammar splits words at these, and bash does not.
    if re.search(r"[\x00-\x08\x0b-\x1f]", text):
        script.suspect(HIDDEN)
    if re.search(r"(?<![ \t])\\\n", text):
        script.suspect("it breaks a line inside a word")
        _scan(text.replace("\\\n", ""), script, depth + 1)
    if root.has_error:
        script.suspect(HIDDEN)
    stack = [root]
    while stack:
        node = stack.pop()
        if _is_misread(node, source):
            script.suspect(HIDDEN)
        _visit(node, line, script, depth)
        stack += reversed(node.children)


def _is_misread(node: Node, source: bytes) -> bool:
    """Whether the grammar, which is made for editors, reads this otherwise than bash may."""
    match node.type:
        case "comment":
            before = b"\n" + source[max(node.start_byte - 2, 0) : node.start_byte]
            return before[-1] not in b" \t\n;" or before.endswith((b"\\ ", b"\\\t", b"\\;"))
        case "word" if node.parent and node.parent.type != "expansion":
            return bool(re.search(r"""[\s;&|<>()'"]""", re.sub(r"\\.", "", _source(node))))
        case "simple_expansion":
            return not re.fullmatch(r"\$(?:\w+|[-*@#?$!])", _source(node).strip(" "))
        case "ansi_c_string":
            return not re.fullmatch(r"\$'(?:\\.|[^'\\])*'", _source(node), re.DOTALL)
        case "command" | "concatenation" | "file_redirect" | "redirected_statement":
            return _skips(node, source, b" \t")
        case "program" | "list" | "pipeline":
            return _skips(node, source, b" \t\n")
    return False


def _skips(node: Node, source: bytes, blanks: bytes) -> bool:
    """Whether the grammar passed over anything but blanks between a node's children."""
    start, end = node.byte_range if node.parent else (0, len(source))
    edges = [start, *(byte for child in node.children for byte in child.byte_range), end]
    gaps = (source[a:b] for a, b in zip(edges[::2], edges[1::2], strict=True))
    if any(child.type == "heredoc_redirect" for child in node.children):
        # It drops the dash of `python - <<END`, which can hide no command.
        gaps = (gap for gap in list(gaps) if gap != b" - ")
    return any(gap.replace(b"\\\n", b"").strip(blanks) for gap in gaps)


def _visit(node: Node, line: Line, script: Script, depth: int) -> None:
    kind = node.type
    if kind in _DOUBTED:
        script.suspect(_DOUBTED[kind])
    if kind == "command":
        _command(node, line, script, depth)
    elif kind == "file_redirect":
        _redirect(node, script)
    elif kind in _STATEMENTS or (kind == "variable_assignment" and _stands_alone(node)):
        script.commands.append(" ".join(_source(node).split()))
    elif kind == "expansion" and not re.fullmatch(r"\$\{\w+\}", _source(node)):
        script.suspect(_SUBSTITUTION)
    if kind == "command_substitution" and re.search(r"(?s)\\`|\A`.*<<", _source(node)):
        script.suspect(HIDDEN)
    elif kind in ("word", "regex", "string_content", "heredoc_body", "extglob_pattern"):
        # The grammar misses some substitutions, such as backquotes in a here-document.
        text = re.sub(r"\\.", "", _source(node))
        if not _is_quoted_heredoc(node) and ("`" in text or ("$(" in text and not node.children)):
            script.suspect(HIDDEN)


def _stands_alone(node: Node) -> bool:
    return node.parent is None or node.parent.type not in ("command", *_STATEMENTS)


def _is_quoted_heredoc(node: Node) -> bool:
    siblings = node.parent.children if node.parent and node.type == "heredoc_body" else []
    starts = [_source(sibling) for sibling in siblings if sibling.type == "heredoc_start"]
    return any(mark in start for start in starts for mark in "'\"\\")


def _command(node: Node, line: Line, script: Script, depth: int) -> None:
    nodes = [child for child in node.named_children if not child.type.endswith("_redirect")]
    # The grammar takes the arguments after a redirection for more of its targets.
    for redirect in _redirects(node):
        nodes += redirect.children_by_field_name("destination")[1:]
        nodes += redirect.children_by_field_name("argument")
    values = [_value(child) for child in nodes]
    words = [_source(n) if v is None else v for n, v in zip(nodes, values, strict=True)]
    if any(a.end_byte == b.start_byte for a, b in pairwise(nodes)):
        script.suspect(HIDDEN)
    start = next((i for i, n in enumerate(nodes) if n.type != "variable_assignment"), None)
    if start is None:
        script.commands.append(shlex.join(words))
        return

    def name_at(index: int) -> str:
        if values[index] is None:
            path = _in_a_folder(words[index], line)
            script.suspect(HIDDEN_FOLDER if path else HIDDEN)
            words[index] = path or words[index]
        return words[index].rpartition("/")[2]

    name = name_at(start)
    if words[start] != "[" and re.search(r"[*?\[{]", words[start]):
        script.suspect(HIDDEN)
    if re.search(r"\s", words[start]):
        script.suspect("its name has a space")
    wraps = name in WRAPPERS
    if wraps and name != "find":
        name_at(next((i for i in range(start + 1, len(words)) if not _is_option(words[i])), start))
    script.commands.append(shlex.join(words))
    known = [_in_a_folder(w, line) if v is None else v for w, v in zip(words, values, strict=True)]
    document = _document_for(node, line)
    texts = [document] if document is not None and _obeys_input(words[start:]) else []
    fed = bool(texts)
    for index in range(start, len(words) if wraps else start + 1):
        program = words[index].rpartition("/")[2]
        for text in _scripts_run(program, known[index + 1 :], fed=fed):
            if text is None:
                script.suspect(HIDDEN)
            else:
                texts.append(text)
    for text in texts:
        _scan(text, script, depth + 1)


def _in_a_folder(word: str, line: Line) -> str | None:
    """A word such as `"$PWD/run.sh"` without its quotes, if only its folder is unknown."""
    path = re.sub(r'["{}]', "", word)
    # Outside quotes, a variable with a space in it would make several words.
    splits = word.startswith("$") and re.search(rb"(?<![${])\b(?:PWD|HOME)\b", line.source)
    named = _IN_A_FOLDER.fullmatch(word) and re.search(r"/[\w.+-]+\Z", path)
    return path if named and not splits else None


def _document_for(node: Node, line: Line) -> str | None:
    """The quoted here-document that is a command's input, directly or through `cat`."""
    if not line.documents:
        return None
    if inputs := [each for each in _redirects(node) if b"<" in (each.text or b"")]:
        return line.documents.get(inputs[0].start_byte) if len(inputs) == 1 else None
    piped = _CAT_PIPED.search(line.source, max(node.start_byte - 200, 0), node.start_byte)
    if not piped:
        return None
    name = line.root.descendant_for_byte_range(piped.start(), piped.start() + 1)
    while name and name.type in ("word", "command_name"):
        name = name.parent
    alone = name and name.type == "command" and name.start_byte == piped.start()
    return line.documents.get(piped.start(1)) if alone else None


def _obeys_input(words: list[str]) -> bool:
    """Whether a command may run what it reads as shell code."""
    names = [word.rpartition("/")[2] for word in words]
    for index, name in enumerate(names if names[0] in _LEAD_TO_SHELLS else names[:1]):
        rest = words[index + 1 :]
        if name in ("ssh", "at", "batch") or (name == "sudo" and {"-s", "-i"} & set(rest)):
            return True
        if name in (*_SHELLS, "source") or (name == "." and index == 0):
            has_script = rest and name != "su" and (rest[0] == "-c" or rest[0][:1] not in "-+")
            return not has_script or bool(_OWN_INPUT.fullmatch(rest[0]))
    return False


def _redirects(node: Node) -> list[Node]:
    found = [child for child in node.children if child.type.endswith("_redirect")]
    while node.parent and node.parent.type in ("pipeline", "list", "negated_command"):
        if node.next_named_sibling is not None:
            return found
        node = node.parent
    if node.parent and node.parent.type == "redirected_statement":
        found += node.parent.children_by_field_name("redirect")
    return found


def _is_option(word: str) -> bool:
    return word.startswith("-") or word[:1].isdigit() or bool(ASSIGNMENT.match(word))


def _scripts_run(name: str, arguments: list[str | None], *, fed: bool) -> list[str | None]:
    """The shell code that a command is given to run. None is code that cannot be seen.

    If it is `fed`, its input is judged already.
    """
    known = [argument for argument in arguments if argument is not None]
    whole = len(known) == len(arguments)
    if name in ("eval", "watch"):
        return [" ".join(known) if whole else None]
    if name == "trap":
        return arguments[:1]
    if name == "alias" or (name in ("source", ".") and arguments and _is_unseen(arguments[0], fed)):
        return [None]
    if name in _SHELLS or name in ("env", "flock"):
        flag = r"-\w*S|--split-string" if name == "env" else r"-\w*c\w*|--command"
        for index, argument in enumerate(arguments):
            if argument and re.fullmatch(flag, argument):
                return [a for a in arguments[index + 1 :] if not (a or "").startswith("-")][:1] or [
                    None
                ]
        files = [a for a in arguments if not (a or "").startswith("-")]
        file = files[0] if files and "-s" not in known else "-"
        if name in _SHELLS and _is_unseen(file, fed) and "--version" not in known:
            return [None]
    return []


def _is_unseen(file: str | None, fed: bool) -> bool:
    return file is None or (not fed and bool(_OWN_INPUT.fullmatch(file)))


def _redirect(node: Node, script: Script) -> None:
    operator = next((child.type for child in node.children if not child.is_named), "")
    targets = node.children_by_field_name("destination")
    target = _value(targets[0]) if targets else "-"
    if target in _HARMLESS or (
        operator.rstrip("-").endswith("&") and re.fullmatch(r"\d+|-", target or "")
    ):
        return
    script.suspect(_REDIRECTION)
    if target:
        script.files.append(("write" if ">" in operator else "read", target))


def _source(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _value(node: Node) -> str | None:
    """What the shell makes of a word, or None if that depends on an expansion."""
    text = _source(node)
    match node.type:
        case "word" | "number" | "variable_name" | "=" | "+=" | "==" | "=~":
            return re.sub(r"\\(.)", r"\1", text, flags=re.DOTALL)
        case "raw_string":
            return text[1:-1]
        case "ansi_c_string":
            with suppress(ValueError):
                if not re.search(r"\\[^\\'abfnrtvx0-7]", text):
                    decoded = codecs.decode(text[2:-1].encode(), "unicode_escape")
                    return decoded.encode("latin-1").decode().partition("\0")[0]
        case "string" if all(child.type == "string_content" for child in node.named_children):
            return re.sub(r'\\([$`"\\])', r"\1", text[1:-1])
        case "concatenation" | "command_name" | "variable_assignment":
            parts = [_value(child) for child in node.children]
            return None if None in parts else "".join(part or "" for part in parts)
    return None
