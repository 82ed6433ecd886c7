"""The `write_file` tool."""

from playbill_actors.config.built_in_tools import WriteArguments
from playbill_actors.secrets.known import Secrets
from playbill_actors.tools.document import Document
from playbill_actors.tools.paths import Place
from playbill_actors.tools.protocol import ToolContext, ToolError
from playbill_actors.tools.rewriting import Rewriter, restore_secrets
from playbill_actors.tools.seen import last_seen
from playbill_events.messages import ToolCall
from playbill_projections.text import count


class WriteFile(Rewriter[WriteArguments]):
    """`write_file`: makes a file, or replaces all of its text."""

    replaces = True

    def rewrite(self, call: ToolCall, old: Document, shown: str, secrets: Secrets) -> str:
        text = self.read(call).content
        # The model is shown neither the byte order mark nor the line ends, so both are kept.
        if "\r" not in text:
            text = text.replace("\n", old.newline)
        text = text.removeprefix("\ufeff") if old.mark else text
        return restore_secrets(text, old, shown, secrets)

    def extent(self, call: ToolCall, old: Document, place: Place, context: ToolContext) -> str:
        then = last_seen(place, context)
        if not old.text or (then and then.whole):
            return ""
        unread = "" if then else " that you had not read"
        return f" It replaced {count(old.lines, 'line')}{unread}."

    def on_conflict(self, shown: str) -> None:
        raise ToolError(
            f"{shown} may have changed since you saw it, so nothing was written. Read it again."
        )

    def report(self, call: ToolCall, shown: str, *, created: bool) -> str:
        return f"{'Created' if created else 'Wrote'} {shown}."
