"""The `edit_file` tool."""

import re
from bisect import bisect_left

from playbill_actors.config.built_in_tools import EditArguments
from playbill_actors.secrets.known import PLACEHOLDER, Secrets
from playbill_actors.tools.document import Document
from playbill_actors.tools.near_matches import difference, exact_pattern, near_pattern
from playbill_actors.tools.paths import Place
from playbill_actors.tools.protocol import ToolContext, ToolError
from playbill_actors.tools.rewriting import Rewriter, restore_secrets
from playbill_events.messages import ToolCall
from playbill_projections.text import count, cut


class EditFile(Rewriter[EditArguments]):
    """`edit_file`: replaces some text in a file."""

    def rewrite(self, call: ToolCall, old: Document, shown: str, secrets: Secrets) -> str:
        if not old.exists:
            raise ToolError(f"{shown} does not exist. To create it, use write_file.")
        given = self.read(call)
        sought, put = (
            restore_secrets(text, old, shown, secrets) for text in (given.old, given.new)
        )
        matches, exact = _matches(sought, old.text, secrets)
        if not matches:
            raise ToolError(f"{shown} does not hold that text. {_hint(sought, old.text, secrets)}")
        if len(matches) > 1 and not exact:
            raise ToolError(
                f"{shown} does not hold that text. It nearly does at lines {_lines(matches)}, but "
                f"{difference(sought, matches[0][0])}. Give more of the text around it."
            )
        if len(matches) > 1 and not given.replace_all:
            raise ToolError(
                f"That text occurs {len(matches)} times in {shown} (lines {_lines(matches)}). "
                "Give more of the text around it, or set replace_all."
            )
        pieces, end, newline = [], 0, old.newline
        for match in matches:
            pieces += [old.text[end : match.start()], _fit(put, sought, match[0], newline)]
            end = match.end()
        return "".join(pieces) + old.text[end:]

    def extent(self, call: ToolCall, old: Document, place: Place, context: ToolContext) -> str:
        shown, secrets = place.shown, context.run_context.secrets
        given = self.read(call)
        sought = restore_secrets(given.old, old, shown, secrets)
        found, exact = _matches(sought, old.text, secrets)
        if len(found) > 1:
            return f" Replaced {count(len(found), 'occurrence')} (lines {_lines(found)})."
        said = f" Replaced 1 occurrence (line {_lines(found)})." if given.replace_all else ""
        if not (lines := self.now_reads(call, old, place, context)):
            return said if exact else f"{said} The match was not exact."
        if not exact:
            said += f" The match was not exact: {difference(sought, found[0][0])}."
        return said + lines

    def report(self, call: ToolCall, shown: str, *, created: bool) -> str:
        return f"Edited {shown}."


def _lines(matches: list[re.Match[str]]) -> str:
    numbers = ", ".join(str(m.string.count("\n", 0, m.start()) + 1) for m in matches[:10])
    return numbers + ", …" * (len(matches) > 10)


def _matches(sought: str, text: str, secrets: Secrets) -> tuple[list[re.Match[str]], bool]:
    """And whether they are exact."""
    if (exact := _find(exact_pattern(sought), text, secrets)) or not sought.strip():
        return exact, True
    return _find(near_pattern(sought), text, secrets), False


def _find(pattern: str, text: str, secrets: Secrets) -> list[re.Match[str]]:
    matches = list(re.finditer(pattern, text))
    if not secrets.found_in(text):
        return matches
    # An edit inside a secret would leave pieces that are no longer recognised as one.
    values = {secrets.value_of(name) for name in PLACEHOLDER.findall(secrets.redact(text))}
    spans = [m.span() for value in values if value for m in re.finditer(re.escape(value), text)]
    return [m for m in matches if not any(a < edge < b for a, b in spans for edge in m.span())]


def _fit(put: str, sought: str, found: str, newline: str) -> str:
    """The new text, with the file's own line ends and its own bytes in the lines that stay."""
    if "\r" in sought or "\r" in put:
        return put
    if "\n" in found:
        newline = "\r\n" if "\r\n" in found else "\n"
    wanted, actual = (re.findall(r"[^\n]*\n|[^\n]+", text) for text in (sought, found))
    kept = dict(zip(wanted, actual, strict=False))
    lines = re.findall(r"[^\n]*\n|[^\n]+", put)
    return "".join(kept.get(line) or line.replace("\n", newline) for line in lines)


def _hint(sought: str, text: str, secrets: Secrets) -> str:
    """Says where the text goes astray, which saves the model a read."""
    sought, text = secrets.redact(sought), secrets.redact(text).replace("\r\n", "\n")
    if sought.strip() and " ".join(sought.split()) in " ".join(text.split()):
        return "It differs only in white space: copy the indentation exactly."
    if re.match(r" *\d+\t", sought):
        return "Leave out the line numbers that read_file shows."
    ends = [match.end() for match in re.finditer("\n", sought)]
    agreeing = bisect_left(ends, True, key=lambda end: sought[:end] not in text)
    if agreeing and text.count(start := sought[: ends[agreeing - 1]]) == 1:
        before, _, after = text.partition(start)
        number, line = before.count("\n") + agreeing + 1, after.partition("\n")[0]
        return f"It matches up to line {number}, where the file has:\n{cut(line, 300)}"
    return "Read the file again, and copy the text exactly."
