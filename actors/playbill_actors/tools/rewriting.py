"""What the tools that change one file share: an atomic write that a crash cannot leave in doubt."""

import os
import stat
from abc import abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import NoReturn, Protocol, TypeVar

import trio
from attrs import AttrsInstance

from playbill_actors.config.writing import replacing
from playbill_actors.permissions.judging import judge
from playbill_actors.secrets.known import PLACEHOLDER, Secrets
from playbill_actors.secrets.names import is_secret_file
from playbill_actors.tools import seen
from playbill_actors.tools.differences import changed_lines, preview_diff
from playbill_actors.tools.document import Document
from playbill_actors.tools.paths import Place, locate, relocate
from playbill_actors.tools.protocol import (
    BuiltInTool,
    ToolContext,
    ToolError,
    ToolOutcome,
    outcome_unknown,
)
from playbill_events.behaviour import BEHAVIOUR
from playbill_events.messages import ToolCall
from playbill_events.tools import FileSeen, ToolInspected

MAX_BYTES = 32 * 1024 * 1024


class _NamesFile(AttrsInstance, Protocol):
    @property
    def path(self) -> str: ...


A = TypeVar("A", bound=_NamesFile)


class Rewriter(BuiltInTool[A]):
    """Its memo holds the file's state before and after, which tells a resume how far it got."""

    new_mode = 0o666

    def replaces(self, call: ToolCall) -> bool:
        """Whether the call gives the whole of the new content."""
        return False

    def removes(self, call: ToolCall) -> bool:
        return False

    @abstractmethod
    def rewrite(self, call: ToolCall, old: Document, shown: str, secrets: Secrets) -> str:
        """The file's new text. Raises ToolError."""

    @abstractmethod
    def report(self, call: ToolCall, shown: str, *, created: bool) -> str: ...

    def preview(self, call: ToolCall, old: Document, new: str, shown: str, secrets: Secrets) -> str:
        source = f"a/{shown}" if old.exists else "/dev/null"
        target = "/dev/null" if self.removes(call) else f"b/{shown}"
        return preview_diff(secrets.redact(old.text), secrets.redact(new), source, target)

    async def inspect(self, call: ToolCall, context: ToolContext) -> ToolInspected:
        place = locate(context, call.name, "write", self.read(call).path)
        readable = self.readable(call, context)
        if judge(call.name, [place.access], context.rules, BEHAVIOUR).outcome == "deny":
            return ToolInspected(call.id, "write", (place.access,))
        if self.removes(call) and os.path.islink(context.directory / self.read(call).path):
            raise ToolError(f"That is a link to {place.shown}. Remove it with a command.")
        before = load(place, context)
        old, secrets = Document.decode(before), context.run_context.secrets
        try:
            if seen.is_stale(place, before, context):
                self.on_conflict(call, place.shown)
            new = self._fitting(call, old, place.shown, secrets)
        except ToolError:
            if readable in ("free", "allow"):
                raise
            # The error would tell what the file holds, so it waits until the call is permitted.
            return ToolInspected(call.id, "write", (place.access,))
        hidden = readable == "deny"
        memo = {"before": ""}
        if before is not None:
            memo["before"] = _state(place, None if hidden else before, context)
        if not (hidden and old.exists):
            memo["after"] = seen.public_digest(place, old.encode(new), context)
            if extent := self.extent(call, old, place, context):
                memo["extent"] = extent
        preview = "" if hidden else self.preview(call, old, new, place.shown, secrets)
        return ToolInspected(call.id, "write", (place.access,), preview, memo=memo)

    def readable(self, call: ToolCall, context: ToolContext) -> str:
        reading = locate(context, "read_file", "read", self.read(call).path).access
        return judge("read_file", [reading], context.rules, BEHAVIOUR).outcome

    def _fitting(self, call: ToolCall, old: Document, shown: str, secrets: Secrets) -> str:
        new = self.rewrite(call, old, shown, secrets)
        if misfit := old.misfit(new):
            # The character may be part of a secret, so only the model's own is quoted.
            what = repr(misfit) if misfit in str(call.arguments) else "this text"
            raise ToolError(
                f"{shown} is not UTF-8 (it may be Latin-1), so writing {what} would mix two "
                "encodings. Nothing was written. Keep the new text to ASCII, or convert the file "
                "first, as with iconv."
            )
        return new

    async def run(
        self, call: ToolCall, inspected: ToolInspected, context: ToolContext
    ) -> ToolOutcome:
        place = relocate(context, call.name, self.read(call).path, inspected, write=True)
        async with context.services.rewriting:
            before, memo = load(place, context), inspected.memo
            stale = seen.is_stale(place, before, context)
            if stale or (memo and memo["before"] not in _states(place, before, context)):
                self.on_conflict(call, place.shown)
            old = Document.decode(before)
            after = old.encode(self._fitting(call, old, place.shown, context.run_context.secrets))
            if self.removes(call):
                await trio.to_thread.run_sync(_remove, place.path)
                return ToolOutcome(self.report(call, place.shown, created=False))
            await trio.to_thread.run_sync(_replace, place.path, after, self.new_mode)
            _learn(place, context)
            # An edit shows the model nothing of what somebody else has changed.
            left = None if stale else self._left(call, place, after, old.exists, context)
        report = self.report(call, place.shown, created=before is None)
        return ToolOutcome(report + self.extent(call, old, place, context), seen=left)

    def _left(
        self, call: ToolCall, place: Place, content: bytes, existed: bool, context: ToolContext
    ) -> FileSeen:
        then = seen.last_seen(place, context)
        whole = self.replaces(call) or not existed or bool(then and then.whole)
        hidden = not whole and self.readable(call, context) == "deny"
        exact = "" if hidden else seen.exact_digest(place, content, context)
        return FileSeen(place.shown, exact, "" if exact else seen.stamp(place), whole)

    def extent(self, call: ToolCall, old: Document, place: Place, context: ToolContext) -> str:
        """What the model cannot tell from its own call about how much was changed."""
        return ""

    def now_reads(self, call: ToolCall, old: Document, place: Place, context: ToolContext) -> str:
        """The changed lines, if the agent may read them."""
        if self.readable(call, context) not in ("free", "allow"):
            return ""
        secrets = context.run_context.secrets
        new = self.rewrite(call, old, place.shown, secrets)
        lines = changed_lines(secrets.redact(old.text), secrets.redact(new))
        return f" It now reads:\n{lines}" if lines else ""

    def on_conflict(self, call: ToolCall, shown: str) -> None:
        """The file changed since it was read or inspected. Raise ToolError to stop."""

    async def recover(
        self, call: ToolCall, inspected: ToolInspected, printed: str, context: ToolContext
    ) -> ToolOutcome:
        place = relocate(context, call.name, self.read(call).path, inspected, write=True)
        with suppress(OSError):
            _draft(place.path).unlink()
        memo, content = inspected.memo or {}, load(place, context)
        now = _states(place, content, context)
        if content is None and self.removes(call) and memo.get("before"):
            return ToolOutcome(self.report(call, place.shown, created=False))
        if content is not None and not self.removes(call) and memo.get("after") in now:
            before, then = memo["before"], seen.last_seen(place, context)
            stale = (
                before
                and then
                and not self.replaces(call)
                and before not in (then.digest, then.stamp)
            )
            left = None if stale else self._left(call, place, content, bool(before), context)
            report = self.report(call, place.shown, created=not before)
            return ToolOutcome(report + memo.get("extent", ""), seen=left)
        if memo.get("before") in now:
            return await self.run(call, inspected, context)
        return outcome_unknown()


def refuse_stale(shown: str) -> NoReturn:
    raise ToolError(
        f"{shown} may have changed since you saw it, so nothing was written. Read it again."
    )


def _state(place: Place, content: bytes | None, context: ToolContext) -> str:
    """What a memo may say of an existing file."""
    exact = "" if content is None else seen.exact_digest(place, content, context)
    return exact or seen.stamp(place)


def _states(place: Place, content: bytes | None, context: ToolContext) -> set[str]:
    """Everything that a memo may have said of the file as it is."""
    if content is None:
        return {""}
    public = seen.public_digest(place, content, context)
    return {seen.digest(content), public, seen.stamp(place)} - {""}


def restore_secrets(text: str, old: Document, shown: str, secrets: Secrets) -> str:
    """Turn placeholders back into the values that they hide in this very file.

    Any other secret is refused, so that the model can neither lose one nor copy it elsewhere.
    """
    marks = {match[0]: match[1] for match in PLACEHOLDER.finditer(text)}
    # This also tells a process that has not read the file what its tokens' placeholders mean.
    hides = bool(marks) and secrets.redact(old.text) != old.text and secrets.found_in(old.text)
    for mark, name in marks.items():
        value = secrets.value_of(name)
        if value is not None and value in old.text:
            text = text.replace(mark, value)
        elif mark not in old.text and (hides or secrets.is_secret(name)):
            raise ToolError(
                f"{mark} stands for a secret that {shown} does not hold, so nothing was written. "
                "Refer to the secret by a variable's name, or store it with set_env."
            )
    return text


def _learn(place: Place, context: ToolContext) -> None:
    if is_secret_file(str(place.path)):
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


def _draft(path: Path) -> Path:
    return path.with_name(f".playbill-{seen.digest(os.fsencode(path.name))[:12]}.tmp")


def _replace(path: Path, content: bytes, new_mode: int) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists() and not os.access(path, os.W_OK):
        raise ToolError(f"{path.name} is read-only.")
    try:
        with replacing(path, _draft(path), new_mode) as file:
            file.write(content)
    except OSError as error:
        raise ToolError(f"Cannot write {path}: {error.strerror}.") from None


def _remove(path: Path) -> None:
    if not os.access(path, os.W_OK):
        raise ToolError(f"{path.name} is read-only.")
    path.unlink()
