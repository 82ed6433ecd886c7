"""A vendor's agent CLI as a back end. One call is one invocation, and a whole turn."""

import re
from collections.abc import Sequence

from attrs import evolve

from playbill_actors.clouds.catalog import SHIPPED
from playbill_actors.config import error_words
from playbill_actors.config.reading import seconds_in
from playbill_actors.models import cli_reads, cli_terms
from playbill_actors.models.cli_turn import TurnLog
from playbill_actors.models.endpoints import endpoint
from playbill_actors.models.protocol import Backend, CallContext, ModelError, ModelRequest
from playbill_actors.models.stated_waits import stated_wait
from playbill_actors.processes import exports
from playbill_actors.processes.commands import command_environ
from playbill_actors.vendor_clis.command import CliImage, RequestError, SupervisedTurn
from playbill_actors.vendor_clis.failures import CliFailure
from playbill_actors.vendor_clis.output import Retrying
from playbill_actors.vendor_clis.registry import adapter_named
from playbill_actors.vendor_clis.supervise import STALL, supervise
from playbill_events.agent import FaultCause, FaultKind, ModelReplied
from playbill_events.errors import UsageError
from playbill_events.messages import AssistantMessage, Message, UserMessage
from playbill_events.settings import Binding
from playbill_projections.text import head_and_tail, one_line

STALL_VARIABLE = "PLAYBILL_CLI_STALL"

CONTEXT_WINDOW = 200_000
"""For display only: the CLI compacts its own conversation."""

MAX_TRANSCRIPT = 300_000
MAX_RESULT = 2_000

_NO_MONEY = re.compile("|".join(error_words.NO_MONEY), re.I)
_UNREACHED = re.compile(
    "ECONNREFUSED|ENOTFOUND|connection ?(?:refused|error)|unable to connect", re.I
)


class _ConversationLost(Exception):
    """The CLI no longer has the conversation that it was to go on with."""


class CliBackend(Backend):
    """Hands a whole turn to a vendor CLI, and judges each tool call that it asks about."""

    delegated = True

    def __init__(self, binding: Binding) -> None:
        name, _, model = (binding.model or "").removeprefix("cli/").partition("/")
        try:
            self._adapter = adapter_named(name)
        except RequestError as error:
            raise UsageError(str(error)) from None
        self._model = model or None
        self._instructed = ""

    def context_window(self) -> int:
        return CONTEXT_WINDOW

    async def call(self, request: ModelRequest, context: CallContext) -> ModelReplied:
        if context.tools.sandboxed:
            raise ModelError(
                "permanent",
                f"{self._adapter.title} runs its own commands, so it cannot be held in the "
                "sandbox. Use an API back end for this step, or drop the sandbox.",
            )
        if request.effort not in ("", *(efforts := self._adapter.efforts)):
            takes = f"takes {', '.join(efforts)}" if efforts else "has no option for it"
            context.lacks_effort(request, f"{self._adapter.title} {takes}.")
            request = evolve(request, effort="")
        environ = context.tools.run_context.environ
        account = tuple(environ.get(name) for name in ("HOME", *self._adapter.credential_keys))
        shared = endpoint(request.model, hash(account))
        async with shared.attempt(context.caller, insists=context.insists):
            try:
                reply = await self._invoke(request, context, request.conversation)
            except _ConversationLost:
                reply = await self._invoke(request, context, None)
        self._instructed = _instructions(request, context)
        return reply

    async def _invoke(
        self, request: ModelRequest, context: CallContext, conversation: str | None
    ) -> ModelReplied:
        run_context = context.tools.run_context
        # Opencode names a model by its gateway, whose key the run may be keeping from commands.
        gateway = SHIPPED.get("".join(request.model.split("/")[2:3]))
        names = (*self._adapter.credential_keys, *(gateway.key_variables if gateway else ()))
        keys = {k: v for k, v in run_context.environ.items() if k in names}
        env = keys | command_environ(run_context, context.tools.spec.env)
        if file := exports.exported(run_context):
            env[exports.VARIABLE] = str(file)
        turn = self._turn(request, context, conversation)
        stall = seconds_in(env, STALL_VARIABLE, STALL)
        log = TurnLog(self._adapter.title, request.model, context)
        try:
            ending = await supervise(self._adapter, turn, env, log, stall)
        except RequestError as error:
            untrusted = error.code == "untrusted-workspace"
            way_out = " If you trust this workspace, give --trust." if untrusted else ""
            raise ModelError("permanent", f"{error}{way_out}") from None
        except BaseException:
            log.close(None)
            raise
        finally:
            log.drop_unstarted()
        if ending.failure:
            log.close(ending.result)
            if conversation and ending.failure.cause == "lost-conversation":
                raise _ConversationLost
            said = one_line(run_context.secrets.redact(ending.failure.message), 1500)
            kind, cause = _fault(ending.failure, log.retrying)
            if kind == "permanent" and request.effort and "effort" in said.lower():
                context.lacks_effort(request, said)
                return await self._invoke(evolve(request, effort=""), context, conversation)
            resets = {"resets_at": ending.result.resets_at if ending.result else None}
            wait = stated_wait([resets]) or stated_wait(ending.failure.message)
            if kind not in ("rate-limit", "transient"):
                wait = None
            raise ModelError(kind, said, wait, "" if wait else cause, log.idle)
        assert ending.result
        return log.reply(ending.result)

    def _turn(
        self, request: ModelRequest, context: CallContext, conversation: str | None
    ) -> SupervisedTurn:
        news = request.messages[request.seen if conversation else 0 :]
        prompt, instructions = _prompt(news), _instructions(request, context)
        # A conversation keeps the instructions that it began with.
        if conversation and instructions != self._instructed:
            prompt = f"{instructions}\n\n{prompt}"
        images = (i for message in news if isinstance(message, UserMessage) for i in message.images)
        return SupervisedTurn(
            prompt=prompt,
            cwd=str(context.tools.directory.resolve()),
            model=self._model,
            effort=request.effort,
            resume=conversation,
            instructions=instructions,
            images=tuple(CliImage(image.media_type, image.data) for image in images),
            # A CLI that trusts the workspace reads the guide on disk by itself.
            trusted=context.tools.run_context.run.settings.trusted
            and not context.tools.spec.guide_from,
            guarded=cli_terms.guarded(context.tools),
            hooked=any(hook.claude for hook in context.tools.run_context.run.settings.hooks),
        )


def _instructions(request: ModelRequest, context: CallContext) -> str:
    if cli_terms.reads_by_command(context.tools):
        return f"{request.system}\n\n{cli_reads.ADVICE}"
    return request.system


def _prompt(news: Sequence[Message]) -> str:
    """The messages that the CLI has not seen. It takes no history, so that becomes a transcript."""
    split = len(news)
    while split and isinstance(news[split - 1], UserMessage):
        split -= 1
    asked = "\n\n".join(message.text for message in news[split:]) or "Go on with the task."
    if not split:
        return asked
    story = head_and_tail("\n\n".join(map(_retell, news[:split])), MAX_TRANSCRIPT)
    return (
        "You are taking over a conversation. Its tool calls have been made already, so do not "
        f"repeat them.\n\n<transcript>\n{story}\n</transcript>\n\n{asked}"
    )


def _retell(message: Message) -> str:
    if isinstance(message, UserMessage):
        return f"User: {message.text}"
    if isinstance(message, AssistantMessage):
        calls = (head_and_tail(f"[{c.name} {c.arguments}]", MAX_RESULT) for c in message.calls)
        return "\n".join([f"Assistant: {message.text}", *calls])
    label = "Error from" if message.is_error else "Result of"
    return f"{label} {message.name}: {head_and_tail(message.text, MAX_RESULT)}"


def _fault(failure: CliFailure, retrying: Retrying | None) -> tuple[FaultKind, FaultCause]:
    if failure.category == "auth":
        return "auth", ""
    if failure.category == "rate-limit" and not failure.retryable:
        # A usage limit is lifted in time, and an empty account is not filled.
        unpaid = failure.status == 402 or _NO_MONEY.search(f"{failure.message} {failure.code}")
        return "permanent" if unpaid else "rate-limit", "credit"
    unreached = failure.status is None and _UNREACHED.search(failure.message)
    if failure.cause == "hang" and retrying:
        return "transient", "unreached" if unreached else "stalled"
    # Another try is a whole new invocation, which is worth it only for a fault known to pass.
    if not failure.retryable or failure.cause != "reported" or failure.kind == "unknown-retryable":
        return "permanent", ""
    kind: FaultKind = "rate-limit" if failure.category == "rate-limit" else "transient"
    return kind, "unreached" if unreached else "stalled" if retrying else ""
