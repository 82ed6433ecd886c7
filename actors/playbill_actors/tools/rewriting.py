"""What the tools that change one file share: an atomic write that a crash cannot leave in doubt."""

import codecs
import os
import re
import stat
from abc import abstractmethod
from contextlib import suppress
from hashlib import sha256
from itertools import takewhile
from operator import eq
from pathlib import Path

import trio
from attrs import frozen

from playbill_actors.permissions.judging import judge
from playbill_actors.secrets.env_files import is_env_file
from playbill_actors.secrets.known import PLACEHOLDER, Secrets
from playbill_actors.tools.paths import Place, locate, relocate
from playbill_actors.tools.protocol import (
    Tool,
    ToolContext,
    ToolError,
    ToolOutcome,
    outcome_unknown,
)
from playbill_events.behaviour import BEHAVIOUR
from playbill_events.messages import ToolCall
from playbill_events.tools import ToolInspected
from playbill_projections.text import head_and_tail

MAX_BYTES = 32 * 1024 * 1024
MAX_PREVIEW = 20_000

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


@frozen
class Document:
    """A file as text, in a form that gives the same bytes back."""

    text: str = ""
    mark: bytes = b""
    exists: bool = False

    @classmethod
    def decode(cls, content: bytes | None) -> "Document":
        if content is None:
            return cls()
        for mark, encoding in _MARKS.items():
            if content.startswith(mark):
                with suppress(UnicodeError):
                    return cls(content[len(mark) :].decode(encoding, "surrogateescape"), mark, True)
        return cls(content.decode("utf-8", "surrogateescape"), b"", True)

    def encode(self, text: str) -> bytes:
        return self.mark + text.encode(_MARKS.get(self.mark, "utf-8"), "surrogateescape")

    @property
    def newline(self) -> str:
        return "\r\n" if 2 * self.text.count("\r\n") > self.text.count("\n") else "\n"


class Rewriter(Tool):
    """Its memo holds the file's hash before and after, which tells a resume how far it got."""

    new_mode = 0o666

    @abstractmethod
    def path_of(self, call: ToolCall) -> str: ...

    @abstractmethod
    def rewrite(self, call: ToolCall, old: Document, shown: str, secrets: Secrets) -> str:
        """The file's new text. Raises ToolError."""

    @abstractmethod
    def report(self, call: ToolCall, shown: str, *, created: bool) -> str: ...

    def preview(self, call: ToolCall, old: Document, new: str, shown: str, secrets: Secrets) -> str:
        return _diff(secrets.redact(old.text), secrets.redact(new), shown, old.exists)

    async def inspect(self, call: ToolCall, context: ToolContext) -> ToolInspected:
        place = locate(context, call.name, "write", self.path_of(call))
        reading = locate(context, "read_file", "read", self.path_of(call)).access
        readable = judge("read_file", [reading], context.rules, BEHAVIOUR).outcome
        if judge(call.name, [place.access], context.rules, BEHAVIOUR).outcome == "deny":
            return ToolInspected(call.id, "write", (place.access,))
        before = load(place, context)
        old, secrets = Document.decode(before), context.run_context.secrets
        try:
            if context.seen.is_stale(place.path):
                self.on_conflict(place.shown)
            new = self.rewrite(call, old, place.shown, secrets)
        except ToolError:
            if readable in ("free", "allow"):
                raise
            # The error would tell what the file holds, so it waits until the call is permitted.
            return ToolInspected(call.id, "write", (place.access,))
        memo = {"before": _digest(before), "after": _digest(old.encode(new))}
        preview = "" if readable == "deny" else self.preview(call, old, new, place.shown, secrets)
        return ToolInspected(call.id, "write", (place.access,), preview, memo=memo)

    async def run(
        self, call: ToolCall, inspected: ToolInspected, context: ToolContext
    ) -> ToolOutcome:
        place = relocate(context, call.name, self.path_of(call), inspected, write=True)
        async with context.services.rewriting:
            before, stale = load(place, context), context.seen.is_stale(place.path)
            if stale or (inspected.memo and inspected.memo["before"] != _digest(before)):
                self.on_conflict(place.shown)
            old = Document.decode(before)
            after = old.encode(self.rewrite(call, old, place.shown, context.run_context.secrets))
            await trio.to_thread.run_sync(_replace, place.path, after, self.new_mode)
            if not stale:
                context.seen.note(place.path)
        _learn(place, context)
        report = self.report(call, place.shown, created=before is None)
        return ToolOutcome(
            report + self.extent(call, old, place.shown, context.run_context.secrets)
        )

    def extent(self, call: ToolCall, old: Document, shown: str, secrets: Secrets) -> str:
        """What the model cannot tell from its own call about how much was changed."""
        return ""

    def on_conflict(self, shown: str) -> None:
        """The file changed since it was read or inspected. Raise ToolError to stop."""

    async def recover(
        self, call: ToolCall, inspected: ToolInspected, printed: str, context: ToolContext
    ) -> ToolOutcome:
        place = relocate(context, call.name, self.path_of(call), inspected, write=True)
        with suppress(OSError):
            _draft(place.path).unlink()
        memo, now = inspected.memo or {}, _digest(load(place, context))
        if now == memo.get("after"):
            return ToolOutcome(self.report(call, place.shown, created=not memo["before"]))
        if now == memo.get("before"):
            return await self.run(call, inspected, context)
        return outcome_unknown()


def restore_secrets(text: str, old: Document, shown: str, secrets: Secrets) -> str:
    """Turn placeholders back into the values that they hide in this very file.

    Any other secret is refused, so that the model can neither lose one nor copy it elsewhere.
    """
    for mark, name in {match[0]: match[1] for match in PLACEHOLDER.finditer(text)}.items():
        value = secrets.value_of(name)
        if value is not None and value in old.text:
            text = text.replace(mark, value)
        elif mark not in old.text and (value is not None or secrets.found_in(old.text)):
            raise ToolError(
                f"{mark} stands for a secret that {shown} does not hold, so nothing was written. "
                "Refer to the secret by a variable's name, or store it with set_env."
            )
    return text


def _learn(place: Place, context: ToolContext) -> None:
    if is_env_file(place.path.name):
        context.run_context.env_files.learn_file(str(place.path))


def load(place: Place, context: ToolContext) -> bytes | None:
    try:
        status = os.stat(place.path)
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a device, pipe or socket"
        raise ToolError(f"{place.shown} is {kind}, not a file.")
    if status.st_size > MAX_BYTES:
        raise ToolError(f"{place.shown} is over {MAX_BYTES:,} bytes. Change it with a command.")
    _learn(place, context)
    return place.path.read_bytes()


def _digest(content: bytes | None) -> str:
    return "" if content is None else sha256(content).hexdigest()[:32]


def _draft(path: Path) -> Path:
    return path.with_name(f".playbill-{_digest(os.fsencode(path.name))[:12]}.tmp")


def _replace(path: Path, content: bytes, new_mode: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    status = path.stat() if path.exists() else None
    if status and not os.access(path, os.W_OK):
        raise ToolError(f"{path.name} is read-only.")
    draft = _draft(path)
    draft.unlink(missing_ok=True)
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    try:
        with open(os.open(draft, flags, 0o600 if status else new_mode), "wb") as file:
            file.write(content)
            file.flush()
            if status:
                with suppress(PermissionError):
                    os.fchown(file.fileno(), status.st_uid, status.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(status.st_mode))
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        raise ToolError(f"Cannot write {path}: {error.strerror}.") from None
    finally:
        draft.unlink(missing_ok=True)


def _shared(one: list[str], other: list[str]) -> int:
    """How many lines both start with."""
    return sum(takewhile(bool, map(eq, one, other)))


def _diff(old: str, new: str, shown: str, exists: bool) -> str:
    from difflib import unified_diff

    before, after = old.splitlines(), new.splitlines()
    # difflib is quadratic, so it gets only the lines from the first change to the last.
    start = max(_shared(before, after) - 3, 0)
    before, after = before[start:], after[start:]
    if (same := _shared(before[::-1], after[::-1]) - 3) > 0:
        before, after = before[:-same], after[:-same]
    source = f"a/{shown}" if exists else "/dev/null"
    lines = unified_diff(before[:2000], after[:2000], source, f"b/{shown}", lineterm="")

    def shift(line: str) -> str:
        return re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + start), line)

    text = "\n".join(shift(line) if line.startswith("@@") else line for line in lines)
    more = "\n[… more lines follow …]" if max(len(before), len(after)) > 2000 else ""
    return head_and_tail(text, MAX_PREVIEW) + more
