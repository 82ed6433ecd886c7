"""Whether a reply with neither an answer nor a call may stand."""

from playbill_actors.models.protocol import CallContext, EmptyReply, ModelRequest
from playbill_actors.models.repairing import answered
from playbill_events.agent import ModelReplied
from playbill_events.messages import ToolResult


def check_not_empty(reply: ModelReplied, request: ModelRequest, context: CallContext) -> None:
    """After its tools have done the work a model may rightly have nothing to add.

    Not so if one of them failed, if it stopped in mid-thought, or if a parent waits for its report.
    A summary is for the agent to judge.
    """
    message = reply.message
    if reply.stop != "end" or message.text.strip() or message.calls or request.purpose == "compact":
        return
    news = request.messages[answered(request.messages) :]
    done = news and all(isinstance(each, ToolResult) and not each.is_error for each in news)
    if not done or context.tools.spec.parent or message.thinking.strip():
        raise EmptyReply("The model's reply was empty.")
    context.tools.run_context.warn_once(
        "The model ended its turn without a word, so it may not have finished. "
        "A check, such as --until, would tell."
    )
