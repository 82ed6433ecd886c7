"""The `shell` tool."""

import shlex
from collections.abc import Callable
from functools import partial

import trio
from attrs import evolve

from playbill_actors.config.built_in_tools import BACKGROUND_TIMEOUT, TIMEOUT, ShellArguments
from playbill_actors.permissions.judging import judge
from playbill_actors.permissions.rules import words_of
from playbill_actors.processes.commands import run_command
from playbill_actors.processes.exports import exported
from playbill_actors.secrets.known import PLACEHOLDER
from playbill_actors.tools.output import clipped
from playbill_actors.tools.paths import locate
from playbill_actors.tools.protocol import BuiltInTool, ToolContext, ToolError, ToolOutcome
from playbill_actors.triggers.background import Job
from playbill_actors.triggers.keeping import MAX_JOBS
from playbill_events.behaviour import BEHAVIOUR
from playbill_events.errors import UsageError
from playbill_events.messages import ToolCall
from playbill_events.tools import Access, ToolInspected
from playbill_events.triggers import JobPrinted, JobStarted

MAX_TIMEOUT = 86_400.0
MAX_COMMAND = 120_000
"""Bytes. Linux takes no more than 128 KiB in one argument."""


class Shell(BuiltInTool[ShellArguments]):
    """`shell`: runs a command line, and waits for it or leaves it in the background."""

    async def inspect(self, call: ToolCall, context: ToolContext) -> ToolInspected:
        from playbill_actors.permissions.shell_syntax import parse_script

        arguments = self.read(call)
        command = arguments.command
        if arguments.background and context.spec.parent:
            raise ToolError("A subagent cannot leave work in the background.")
        _check(command, context)
        script = parse_script(command)
        commands = script.commands or [command.strip()]
        accesses = [Access("run", part, doubt=script.doubt) for part in dict.fromkeys(commands)]
        # Models often begin by going to where they already are, which needs no rule.
        stay = shlex.join(["cd", str(context.directory)])
        idle = commands[0] == stay and commands[1:] and stay not in commands[1:]
        verdict = judge(call.name, accesses, context.rules, BEHAVIOUR)
        held = (verdict.outcome == "ask" or verdict.by == "read-only") and not arguments.background
        if held and (spared := await _with_git_reads(accesses[1:] if idle else accesses, context)):
            free = judge(call.name, spared, context.rules, BEHAVIOUR).outcome == "free"
            return ToolInspected(call.id, "read" if free else "write", spared, command)
        if idle and verdict.outcome == "ask":
            del accesses[0]
        for kind, name in script.files:
            access = locate(context, call.name, kind, name).access
            accesses.append(evolve(access, doubt=script.doubt))
        return ToolInspected(call.id, "write", tuple(accesses), command)

    async def run(
        self, call: ToolCall, inspected: ToolInspected, context: ToolContext
    ) -> ToolOutcome:
        arguments, run_context = self.read(call), context.run_context
        timeout = min(arguments.timeout or 0, MAX_TIMEOUT)
        if not arguments.background:
            return await _execute(call, context, timeout or TIMEOUT, partial(context.print, call))
        jobs = context.services.triggers.background.jobs
        if len(jobs) >= MAX_JOBS:
            raise ToolError(f"{MAX_JOBS} background jobs are open, which is the limit.")
        context.log(JobStarted(call.id, "command", arguments.command[:200]))
        work = (
            call,
            context,
            timeout or BACKGROUND_TIMEOUT,
            jobs[call.id],
            context.services.triggers.attend(call.id),
        )
        run_context.nursery.start_soon(_execute_job, *work)
        return _left_running(call)

    async def recover(
        self, call: ToolCall, inspected: ToolInspected, printed: str, context: ToolContext
    ) -> ToolOutcome:
        if call.id in context.services.triggers.background.jobs_started:
            return _left_running(call)
        return await super().recover(call, inspected, printed, context)


async def _with_git_reads(accesses: list[Access], context: ToolContext) -> tuple[Access, ...]:
    """The accesses, with the git commands marked as harmless. Nothing unless all of those are."""
    from playbill_actors.permissions.git_reads import as_git_read, is_inert
    from playbill_actors.tools.git_reads import are_harmless

    if context.by_vendor_cli:
        return ()
    reads = {a: as_git_read(words) for a in accesses if not is_inert(words := words_of(a.target))}
    certain = [read for read in reads.values() if read]
    if not certain or len(certain) < len(reads) or any(access.doubt for access in accesses):
        return ()
    if not await are_harmless(certain, context):
        return ()
    return tuple(evolve(access, harmless=access in reads) for access in accesses)


def _left_running(call: ToolCall) -> ToolOutcome:
    return ToolOutcome(
        f"Job {call.id} runs in the background, and its result will come as a message. To wait "
        "for it, end your turn. The schedule tool shows its output, and cancels it."
    )


async def _execute_job(
    call: ToolCall, context: ToolContext, timeout: float, job: Job, scope: trio.CancelScope
) -> None:
    run_context, outcome = context.run_context, ToolOutcome("It was cancelled.", "cancelled")
    await run_context.journal.flush()
    watch = await run_context.files.begin(job=(job.owner, call.id))
    with scope:
        try:
            outcome = await _execute(
                call, context, timeout, lambda text: context.log(JobPrinted(call.id, text))
            )
        except (ToolError, OSError) as error:
            outcome = ToolOutcome(str(error), "error")
    await run_context.files.end(watch, job.owner, *context.closing(job, outcome), call_id=call.id)


def _check(command: str, context: ToolContext) -> None:
    if "\0" in command:
        raise ToolError("A command cannot hold a NUL character.")
    if len(command.encode(errors="replace")) > MAX_COMMAND:
        raise ToolError(f"The command is over {MAX_COMMAND:,} bytes. Use write_file for long text.")
    for match in PLACEHOLDER.finditer(command):
        if context.run_context.secrets.is_secret(match[1]):
            raise ToolError(
                f"{match[0]} only stands for a secret, and the command would get that text and not "
                "the value. Use the variable that holds it, or store it with set_env."
            )


async def _execute(
    call: ToolCall, context: ToolContext, timeout: float, show: Callable[[str], None]
) -> ToolOutcome:
    try:
        result = await run_command(
            context.run_context,
            call.arguments["command"],
            directory=context.directory,
            env=context.spec.env,
            timeout=timeout,
            sandbox=context.sandboxed,
            on_output=show,
            sourcing=exported(context.run_context),
        )
    except UsageError as error:
        raise ToolError(f"The command was not run. {error}") from None
    if result.timed_out:
        footer = f"[Timed out after {timeout:g} s. The command and its processes were ended.]"
        return clipped(context, result.output, "timeout", footer=footer)
    code = result.exit_code
    footer = f"[exit code {code}]" if code or not result.output else ""
    return clipped(context, result.output, "error" if code else "ok", footer=footer, exit_code=code)
