"""`--setup`: the command that makes a fresh folder fit to work in. The log has it as the host's."""

from contextlib import nullcontext

from playbill_actors.processes.logged import perform_command
from playbill_actors.runtime.context import RunContext
from playbill_events.base import HOST
from playbill_events.program import CommandFinished, CommandStarted
from playbill_events.run import RunNoted
from playbill_projections.checks import ending_of, has_passed
from playbill_projections.text import one_line, printable

LAST_LINES = 10


async def set_up(context: RunContext, copy: str = "") -> str:
    """Run it in the workspace, or in an item's copy. Returns why it failed, if it did."""
    run, journal, finished = context.run, context.journal, None
    try:
        async with nullcontext() if copy else context.files.setting_up():
            journal.append(HOST, CommandStarted(run.settings.setup, "setup", copy))
            await journal.flush()
            started = run.setup.running
            assert started
            finished = await perform_command(context, HOST, started)
    finally:
        _end(context, finished)
    if has_passed(finished):
        return ""
    message = f"The setup command `{one_line(started.command, 200)}` {ending_of(finished)}."
    message += context.home.worded(f" `playbill resume {run.id}` tries it again.")
    if finished.status != "error" and (lines := finished.output[-2000:].strip().splitlines()):
        message += " Its output ends:\n" + printable("\n".join(lines[-LAST_LINES:]))
    return message


async def settle_setup(context: RunContext) -> None:
    """For one that a crash cut short, once its processes are ended."""
    started = context.run.setup.running
    assert started
    if not started.dir:
        await context.files.after_setup()
    _end(context, None)
    if started.dir or context.run.owes_setup:
        text = "The setup command was interrupted, so it runs again."
        context.journal.append(HOST, RunNoted(text, "warning"))


def _end(context: RunContext, finished: CommandFinished | None) -> None:
    if (setup := context.run.setup).running:
        context.journal.append(HOST, finished or CommandFinished("unknown", None, setup.printed))
