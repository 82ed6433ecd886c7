"""A person's `/NAME`, from the file that defines it to the message that the model gets.

Its embedded commands and its `@files` are tool calls of the agent, so they are judged, logged and
settled like any other. Every text of `message_of` reaches the model: see `Change`.
"""

from collections.abc import Sequence

import trio
from attrs import evolve

from playbill_actors.agent.conversation import chained
from playbill_actors.runtime.actor import Lookup
from playbill_actors.tools.protocol import ToolContext
from playbill_events.agent import PromptExpanded
from playbill_events.base import HOST
from playbill_events.classes import frozen
from playbill_events.errors import UsageError
from playbill_events.messages import ToolResult, UserMessage
from playbill_events.run import RunNoted


@frozen
class Expand(Lookup):
    """Find the command that a message calls. If there is none, the message stays as it is."""

    text: str


async def expand(context: ToolContext, text: str) -> None:
    from playbill_actors.commands.expanding import AS_TEXT, Expander

    run_context, run = context.run_context, context.run_context.run
    given = (run.settings, run_context.home, run_context.environ, run.imported)
    expander = await trio.to_thread.run_sync(Expander, *given)
    call_id = f"typed_{chained(run.hash, context.agent)[:16]}"
    try:
        found = await trio.to_thread.run_sync(expander.expand, text, context.directory, call_id)
    except UsageError as error:
        found = PromptExpanded(text.split()[0], error=str(error))
    if found:
        # A try of an eval measures one model.
        context.log(evolve(found, binding=None) if run.trial else found)
    elif problem := expander.unknown(text):
        expander.warnings.append(f"{problem} {AS_TEXT}")
    for warning in expander.warnings:
        run_context.journal.append(HOST, RunNoted(warning, "warning"))


def message_of(
    expanded: PromptExpanded, typed: UserMessage, results: Sequence[ToolResult]
) -> UserMessage:
    """`results` are those of its calls, in order."""
    gaps, text = len(expanded.texts) - 1, expanded.texts[0]
    for call, result, after in zip(expanded.calls, results, expanded.texts[1:], strict=False):
        output = result.text.rstrip("\n")
        if result.is_error:
            output = f"[`{call.arguments['command']}` did not succeed:\n{output}]"
        text += ("" if output == "[exit code 0]" else output) + after
    for call, result in zip(expanded.calls[gaps:], results[gaps:], strict=True):
        content = f"[It could not be read: {result.text}]" if result.is_error else result.text
        text += f'\n\n<file path="{call.arguments["path"]}">\n{content}\n</file>'
    if expanded.allow:
        text += f"\n\n(For this request, these calls are allowed too: {', '.join(expanded.allow)}.)"
    images = (image for result in results for image in result.images)
    return UserMessage(text, (*typed.images, *images))
