"""The `apply_patch` tool."""

from playbill_actors.config.built_in_tools import PatchArguments
from playbill_actors.secrets.known import PLACEHOLDER, Secrets
from playbill_actors.tools.document import Document
from playbill_actors.tools.patch_format import created, patched, read_hunks
from playbill_actors.tools.paths import Place
from playbill_actors.tools.protocol import ToolContext, ToolError
from playbill_actors.tools.rewriting import Rewriter, refuse_stale, restore_secrets
from playbill_actors.tools.write_file import unread_lines, written
from playbill_events.messages import ToolCall


class ApplyPatch(Rewriter[PatchArguments]):
    """`apply_patch`: creates, updates or deletes one file."""

    def replaces(self, call: ToolCall) -> bool:
        return self.read(call).type != "update_file"

    def removes(self, call: ToolCall) -> bool:
        return self.read(call).type == "delete_file"

    def rewrite(self, call: ToolCall, old: Document, shown: str, secrets: Secrets) -> str:
        given = self.read(call)
        if given.type != "create_file" and not old.exists:
            raise ToolError(f"{shown} does not exist.")
        try:
            if given.type == "create_file":
                return written(created(given.diff), old, shown, secrets)
            return "" if self.removes(call) else _updated(given.diff, old, shown, secrets)
        except ValueError as misfit:
            raise ToolError(f"{misfit} {shown} was not changed.") from None

    def extent(self, call: ToolCall, old: Document, place: Place, context: ToolContext) -> str:
        if self.read(call).type == "update_file":
            return self.now_reads(call, old, place, context)
        return "" if self.removes(call) else unread_lines(old, place, context)

    def on_conflict(self, call: ToolCall, shown: str) -> None:
        if self.replaces(call):
            refuse_stale(shown)

    def report(self, call: ToolCall, shown: str, *, created: bool) -> str:
        verb = "Deleted" if self.removes(call) else "Wrote" if self.replaces(call) else "Edited"
        return f"{'Created' if created else verb} {shown}."


def _updated(diff: str, old: Document, shown: str, secrets: Secrets) -> str:
    def restored(text: str) -> list[str]:
        """One placeholder may stand for several lines."""
        lines = restore_secrets(text, old, shown, secrets).split("\n")
        return [line.removesuffix("\r") for line in lines]

    hunks = read_hunks(diff)
    for hunk in hunks:
        hunk.anchors = [restored(anchor)[0] for anchor in hunk.anchors]
        hunk.lines = [(sign, line) for sign, text in hunk.lines for line in restored(text)]
    new = patched(old.text, hunks)
    # What is left of a broken secret would no longer be recognised as one.
    before, after = secrets.redact(old.text), secrets.redact(new)
    for name in set(PLACEHOLDER.findall(before)):
        lines = (secrets.value_of(name) or "").splitlines()
        if any(len(line) > 7 and line in after and line not in before for line in lines):
            raise ValueError("The patch cuts into a secret. Keep or remove all of it.")
    return new
