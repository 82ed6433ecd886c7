"""Runs one hook whose start is durable, and logs its result together with what it changed."""

import json
import shutil
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

import trio
from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.config.roots import root_of
from playbill_actors.hooks.answers import failed, interrupted, understand
from playbill_actors.hooks.claude_terms import arguments_from
from playbill_actors.hooks.payloads import Occasion, payload, transcript_lines
from playbill_actors.hooks.scripts import ELSEWHERE, as_accepted, with_project_quoted
from playbill_actors.processes import exports
from playbill_actors.processes.commands import CommandResult, run_command
from playbill_actors.processes.logged import with_secrets
from playbill_actors.processes.quoting import Unquotable
from playbill_actors.runtime.context import RunContext
from playbill_events.base import Event
from playbill_events.errors import UsageError
from playbill_events.hooks import HookFinished, HookStarted
from playbill_events.settings import Hook
from playbill_projections.policy import policies_above, sandbox_required_by
from playbill_projections.text import head_and_tail

MAX_TEXT = 10_000
"""Characters that are kept of each thing that a hook says."""


def scratch_of(home: Home, uid: str) -> Path:
    """Holds the input and the transcript of each hook, for as long as it runs."""
    return home.data.resolve() / "hooks" / sha256(uid.encode()).hexdigest()[:12]


def clear_scratch(context: RunContext) -> None:
    shutil.rmtree(scratch_of(context.home, context.run.uid), ignore_errors=True)


async def run_hook(
    context: RunContext,
    started: HookStarted,
    hook: Hook,
    occasion: Occasion,
    scope: trio.CancelScope,
    results: Callable[[HookFinished], list[Event]] = lambda finished: [finished],
) -> None:
    """`results` gives the events to log, when the command has ended or has been cancelled."""
    watch, finished = None, interrupted(started)
    try:
        watch = await context.files.begin()
        with scope:
            await trio.lowlevel.checkpoint_if_cancelled()
            finished = await _answer(context, started, hook, occasion)
    finally:
        if watch is None:
            context.journal.append(occasion.actor, finished)
        else:
            await context.files.end(watch, occasion.actor, *results(finished))


async def _answer(
    context: RunContext, started: HookStarted, hook: Hook, occasion: Occasion
) -> HookFinished:
    try:
        finished = understand(started, hook, await _execute(context, hook, occasion))
    except (OSError, UsageError, Unquotable) as error:
        return failed(started, "error", f"could not start: {str(error).rstrip('.')}.")
    arguments = None
    heeded = occasion.round.may_rewrite(hook, context.run.settings.hooks)
    if finished.arguments is not None and occasion.round.call and heeded:
        call, home = context.secrets.as_typed(occasion.round.call), context.environ.get("HOME", "")
        directory = context.folder(occasion.spec.dir)
        try:
            arguments = arguments_from(finished.arguments, call, directory, home)
        except ValueError as error:
            return failed(started, "error", f"{error}.", finished.exit_code)
        arguments = (
            None if arguments in (call.arguments, occasion.round.call.arguments) else arguments
        )

    def kept(text: str) -> str:
        # Half of a secret would not be recognised.
        return head_and_tail(context.secrets.redact(text), MAX_TEXT)

    return evolve(
        finished,
        arguments=arguments,
        reason=kept(finished.reason),
        failure=kept(finished.failure),
        context=kept(finished.context),
        message=kept(finished.message),
    )


async def _execute(context: RunContext, hook: Hook, occasion: Occasion) -> CommandResult:
    """A project's hook stays in the run's sandbox, and any other in one that a policy requires."""
    directory, settings = context.folder(occasion.spec.dir), context.run.settings
    project = root_of(context.workspace, directory)
    origin = Path(settings.origin or settings.workspace)
    origin = Path(hook.source).parent.parent if hook.owner == "project" else origin
    command = as_accepted(hook, with_secrets(context, hook.run), project, origin)
    if above := policies_above(settings.policies, hook):
        command = with_project_quoted(command)
    scratch = scratch_of(context.home, context.run.uid)
    scratch.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=scratch) as folder:
        transcript, given = Path(folder, "transcript.jsonl"), Path(folder, "input.json")
        transcript.write_text("".join(transcript_lines(context, occasion)), "utf-8")
        data = payload(context, occasion, transcript)
        given.write_text(
            json.dumps(data, ensure_ascii=False, separators=(",", ":")) + "\n", "utf-8"
        )
        env = {"CLAUDE_PROJECT_DIR": str(project), ELSEWHERE: str(origin)}
        written = Path(folder, exports.VARIABLE)
        if starts := hook.on == "run_start":
            written.touch()
            env[exports.VARIABLE] = str(written)
        result = await run_command(
            context,
            command,
            directory=project,
            env=env,
            timeout=hook.timeout,
            sandbox=occasion.spec.sandbox,
            unconfined=hook.owner != "project" and not sandbox_required_by(above),
            policies=above,
            readable=[transcript, *(origin / script.path for script in hook.scripts)],
            stdin=given,
            writable=[written] * starts,
            apart=True,
        )
        if starts and not result.timed_out:
            try:
                exports.keep_exports(context, written)
            except (OSError, UsageError) as error:
                context.warn_once(f"What a hook wrote to {exports.VARIABLE} is not used. {error}")
        return result
