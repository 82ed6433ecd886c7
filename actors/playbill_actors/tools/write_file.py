"""The `write_file` tool."""

from playbill_actors.config.built_in_tools import WriteArguments
from playbill_actors.secrets.known import Secrets
from playbill_actors.tools.document import Document
from playbill_actors.tools.paths import Place
from playbill_actors.tools.protocol import ToolContext
from playbill_actors.tools.rewriting import Rewriter, refuse_stale, restore_secrets
from playbill_actors.tools.seen import last_seen
from playbill_events.messages import ToolCall
from playbill_projections.text import count


class WriteFile(Rewriter[WriteArguments]):
    """`write_file`: makes a file, or replaces all of its text."""

    def replaces(self, call: ToolCall) -> bool:
        return True

    def rewrite(self, call: ToolCall, old: Document, shown: str, secrets: Secrets) -> str:
        return written(self.read(call).content, old, shown, secrets)

    def extent(self, call: ToolCall, old: Document, place: Place, context: ToolContext) -> str:
        return unread_lines(old, place, context)

    def on_conflict(self, call: ToolCall, shown: str) -> None:
        refuse_stale(shown)

    def report(self, call: ToolCall, shown: str, *, created: bool) -> str:
        return f"{'Created' if created else 'Wrote'} {shown}."


def written(text: str, old: Document, shown: str, secrets: Secrets) -> str:
    """The model is shown neither the byte order mark nor the line ends, so both are kept."""
    if "\r" not in text:
        text = text.replace("\n", old.newline)
    text = text.removeprefix("\ufeff") if old.mark else text
    return restore_secrets(text, old, shown, secrets)


def unread_lines(old: Document, place: Place, context: ToolContext) -> str:
    then = last_seen(place, context)
    if not old.text or (then and then.whole):
        return ""
    unread = "" if then else " that you had not read"
    return f" It replaced {count(old.lines, 'line')}{unread}."
