"""How much of a tool's output the model gets."""

from playbill_actors.processes.capture import KEPT
from playbill_actors.tools.protocol import ToolContext, ToolOutcome
from playbill_events.tools import ToolStatus
from playbill_projections.text import head_and_tail

SHOWN = 30_000
"""Characters of one result."""


def clipped(
    context: ToolContext,
    text: str,
    status: ToolStatus = "ok",
    *,
    footer: str = "",
    exit_code: int | None = None,
) -> ToolOutcome:
    """Head and tail for the model, more for the log. Secrets go first: a cut could split one."""
    text = context.run_context.secrets.redact(text)
    full, most = None, min(SHOWN, context.room)
    if len(text) > most:
        full = context.run_context.journal.put_blob(head_and_tail(text, KEPT + 100).encode())
    shown = head_and_tail(text, most)
    if footer:
        shown += footer if shown.endswith("\n") or not shown else f"\n{footer}"
    return ToolOutcome(shown, status, exit_code=exit_code, full=full)
