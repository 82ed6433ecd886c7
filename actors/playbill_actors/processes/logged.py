"""Runs a command that the log holds: a step's, or a check."""

import json
from collections.abc import Callable
from typing import Literal

from playbill_actors.processes.commands import CommandResult, run_command
from playbill_actors.processes.quoting import Unquotable, splice
from playbill_actors.runtime.context import RunContext
from playbill_actors.secrets.known import PLACEHOLDER
from playbill_actors.secrets.replacing import ERASED
from playbill_events.base import Json
from playbill_events.errors import UsageError
from playbill_events.program import CallStarted, CommandFinished, CommandPrinted, CommandStarted
from playbill_projections.checks import odd_space

NOT_FOUND = 127


async def perform_command(
    context: RunContext, path: str | None, started: CommandStarted
) -> CommandFinished:
    """Its output is logged under `path`, if any, as it comes. The caller logs the result."""

    def log(text: str) -> None:
        if path is not None:
            context.journal.append(path, CommandPrinted(text))

    apart = started.purpose == "run"
    around = await context.files.commit_around() if started.purpose == "check" else ""
    try:
        command = with_secrets(context, started.command)
        require_secrets(context, started.env)
        result = await execute(context, command, started, apart=apart, on_output=log)
    except (OSError, UsageError, Unquotable) as error:
        return CommandFinished("error", output=str(error))
    output = result.output
    # Later steps may read what a `run` step printed, so that is kept unless nothing was found.
    if (result.exit_code == NOT_FOUND if apart else result.exit_code) and (
        advice := odd_space(started.command)
    ):
        output = f"{output.rstrip()}\n{advice}".lstrip("\n")
    stdout = result.stdout if apart and result.stdout != output else None
    status: Literal["timeout", "exited"] = "timeout" if result.timed_out else "exited"
    around = around if around and around == await context.files.commit_around() else ""
    return CommandFinished(status, result.exit_code, output, stdout, result.cut, around)


def with_secrets(context: RunContext, command: str) -> str:
    """A logged command as it is run. Raises UsageError or Unquotable."""
    require_secrets(context, command)
    pieces = PLACEHOLDER.split(command)
    values = [context.secrets.value_of(name) or "" for name in pieces[1::2]]
    return splice(pieces[::2], values) if values else command


def require_secrets(context: RunContext, data: Json) -> None:
    for name in PLACEHOLDER.findall(json.dumps(data)):
        if name == ERASED:
            raise UsageError("it needs a text that was erased from the log")
        if context.secrets.value_of(name) is None:
            raise UsageError(
                f"it needs the secret {name}, which the log does not keep. Set it again"
            )


async def execute(
    context: RunContext,
    command: str,
    started: CommandStarted | CallStarted,
    *,
    apart: bool,
    env: dict[str, str] | None = None,
    on_output: Callable[[str], None] | None = None,
) -> CommandResult:
    return await run_command(
        context,
        command,
        directory=context.folder(started.dir),
        env=started.env | (env or {}),
        timeout=started.timeout,
        sandbox=started.sandbox,
        on_output=on_output,
        apart=apart,
    )
