"""A vendor's agent CLI as a back end. One call is one invocation, and a whole turn."""

import math
from collections.abc import Mapping, Sequence

from playbill_actors.models import cli_reads, cli_terms
from playbill_actors.models.cli_turn import TurnLog
from playbill_actors.models.protocol import Backend, CallContext, ModelError, ModelRequest
from playbill_actors.processes.commands import command_environ
from playbill_actors.vendor_clis.command import CliImage, RequestError, SupervisedTurn
from playbill_actors.vendor_clis.failures import CliFailure
from playbill_actors.vendor_clis.registry import adapter_named
from playbill_actors.vendor_clis.supervise import STALL, supervise
from playbill_events.agent import FaultKind, ModelReplied
from playbill_events.errors import UsageError
from playbill_events.messages import AssistantMessage, Message, UserMessage
from playbill_events.settings import Binding
from playbill_projections.text import head_and_tail, one_line

STALL_VARIABLE = "PLAYBILL_CLI_STALL"

CONTEXT_WINDOW = 200_000
"""For display only: the CLI compacts its own conversation."""

MAX_TRANSCRIPT = 300_000
MAX_RESULT = 2_000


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
        outcome = await self._invoke(request, context, request.conversation)
        if isinstance(outcome, CliFailure) and outcome.cause == "lost-conversation":
            outcome = await self._invoke(request, context, None)
        if isinstance(outcome, CliFailure):
            message = context.tools.run_context.secrets.redact(outcome.message)
            raise ModelError(_fault_kind(outcome), one_line(message, 1500))
        self._instructed = _instructions(request, context)
        return outcome

    async def _invoke(
        self, request: ModelRequest, context: CallContext, conversation: str | None
    ) -> ModelReplied | CliFailure:
        run_context = context.tools.run_context
        keys = {k: v for k, v in run_context.environ.items() if k in self._adapter.credential_keys}
        env = keys | command_environ(run_context, context.tools.spec.env)
        turn = self._turn(request, context, conversation)
        log = TurnLog(self._adapter.title, request.model, context)
        try:
            ending = await supervise(self._adapter, turn, env, log, _stall(env))
        except RequestError as error:
            untrusted = error.code == "untrusted-workspace"
            way_out = " If you trust this workspace, pass --trust." if untrusted else ""
            raise ModelError("permanent", f"{error}{way_out}") from None
        except BaseException:
            log.close(None)
            raise
        finally:
            log.drop_unstarted()
        if ending.failure:
            log.close(ending.result)
            return ending.failure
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
            resume=conversation,
            instructions=instructions,
            images=tuple(CliImage(image.media_type, image.data) for image in images),
            # A CLI that trusts the workspace reads the guide on disk by itself.
            trusted=context.tools.run_context.run.settings.trusted
            and not context.tools.spec.guide_from,
            guarded=cli_terms.guarded(context.tools),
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


def _fault_kind(failure: CliFailure) -> FaultKind:
    if failure.category == "auth":
        return "auth"
    # Another try is a whole new invocation, which is worth it only for a fault known to pass.
    if not failure.retryable or failure.cause != "reported" or failure.kind == "unknown-retryable":
        return "permanent"
    return "rate-limit" if failure.category == "rate-limit" else "transient"


def _stall(env: Mapping[str, str]) -> float:
    try:
        seconds = float(env.get(STALL_VARIABLE) or STALL)
    except ValueError:
        seconds = math.nan
    if not seconds > 0:
        raise UsageError(f"{STALL_VARIABLE} must be a positive number of seconds.")
    return seconds
