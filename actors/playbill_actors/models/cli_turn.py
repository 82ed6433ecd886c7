"""Turns what a vendor CLI does into our events as it happens, and answers its requests."""

import json
from typing import Literal

import trio
from attrs import evolve

from playbill_actors.config.built_in_tools import categorised
from playbill_actors.hooks.rounds import Round
from playbill_actors.models import cli_terms
from playbill_actors.models.endpoints import FALL_BACK_AFTER
from playbill_actors.models.prices import cost_of
from playbill_actors.models.protocol import CallContext, ModelError
from playbill_actors.vendor_clis import output as vendor
from playbill_actors.vendor_clis.calls import Action, CliToolCall, CliToolResult
from playbill_events.agent import ModelLinked, ModelReplied, Stop
from playbill_events.classes import define
from playbill_events.messages import AssistantMessage, ToolCall, Usage
from playbill_events.tools import PermissionDecided, ToolFinished, ToolRefused, ToolStarted
from playbill_projections.text import head_and_tail, one_line

MAX_OUTPUT = 30_000

_NOT_REVISED = "A hook rewrote this call, and {} cannot take other input. Make this one: {}"


@define
class _Call:
    """A vendor's call, as one of ours for each thing that it does: a patch may touch many files."""

    source: CliToolCall
    parts: list[tuple[ToolCall, Action]]
    judged: bool = False
    objection: str | None = None


class TurnLog:
    """The `Supervisor` of one invocation."""

    def __init__(self, title: str, origin: str, context: CallContext) -> None:
        self._title, self._origin, self._context = title, origin, context
        self._log = context.tools.log
        # Text is redacted before it is shortened: half of a secret would not be recognised.
        self._redact = context.tools.run_context.secrets.redact
        self._calls: dict[str, _Call] = {}
        self._conversation = self._model = ""
        self._text = self._thinking = ""
        self._spent = vendor.Tokens()
        self._logged = Usage()
        self._progressed = trio.current_time()
        self.retrying: vendor.Retrying | None = None
        """Set while the CLI's own calls to its vendor fail."""

    @property
    def idle(self) -> float:
        """Seconds since the CLI last got anywhere."""
        return trio.current_time() - self._progressed

    async def observe(self, output: vendor.Output) -> None:
        if isinstance(output, vendor.Retrying):
            self.retrying = output
        else:
            self._progressed, self.retrying = trio.current_time(), None
        match output:
            case vendor.Opened(conversation, model):
                self._conversation, self._model = conversation, model.rpartition("/")[2]
            case vendor.Text(text):
                self._link()
                self._text += text
                self._context.stream(text, "")
            case vendor.Thinking(text):
                self._thinking += text
                self._context.stream("", text)
            case vendor.Retrying(error, status):
                cause = one_line(self._redact(f"{status or ''} {error}"))
                self._context.stream("", f"[{self._title} is retrying: {cause}]\n")
                self._leave_for_a_fallback(cause, status)
            case vendor.Spent(tokens):
                self._spent += tokens
            case CliToolCall():
                self._announce(output)
            case CliToolResult() if call := self._calls.pop(output.id, None):
                await self._finish(call, output)

    async def objection(self, source: CliToolCall) -> str | None:
        call = self._announce(source)
        if call.judged and call.source.actions != source.actions:
            # One vendor call asks for something new, as when input is typed into a running command.
            await self._finish(self._calls.pop(source.id), CliToolResult(source.id, ""))
        elif call.source.actions != source.actions:
            self._refuse(self._calls.pop(source.id), "The CLI revised this call.", "cancelled")
        call = self._announce(source)
        if not call.judged:
            if reason := self._context.spent():
                raise ModelError("interrupted", reason)
            call.objection = await self._judge(call, source)
            call.judged = True
            if call.objection is None:
                self._start(call)
            else:
                self._refuse(call, call.objection, "denied")
            await self._context.tools.run_context.journal.flush()
        return call.objection

    def reply(self, result: vendor.Result) -> ModelReplied:
        self._link()
        self._text = self._text or result.text
        return self._message((), "end", result)

    def close(self, result: vendor.Result | None) -> None:
        """Log what a turn that did not succeed had said and spent."""
        last = self._message((), "partial", result)
        if last.message.text or last.usage.input_tokens or last.usage.output_tokens:
            self._log(last)

    def drop_unstarted(self) -> None:
        """The agent closes the calls that began; those that did not are known only here."""
        for call in self._calls.values():
            if not call.judged:
                self._refuse(call, "The turn ended before this call was allowed.", "cancelled")
        self._calls.clear()

    def _leave_for_a_fallback(self, cause: str, status: int | None) -> None:
        """Left alone, a CLI retries for minutes before it says that it has failed."""
        away = status is None or status == 429 or status >= 500
        if away and self._context.has_fallback and self.idle >= FALL_BACK_AFTER:
            said = f"{self._title} kept retrying, and was stopped: {cause}."
            raise ModelError("transient", said, cause="stalled", seconds=self.idle)

    def _link(self) -> None:
        # Not before the model has spoken: until then the CLI may not have saved the prompt, and
        # the link says that it has.
        if self._conversation:
            self._log(ModelLinked(self._conversation))
            self._conversation = ""

    def _announce(self, source: CliToolCall) -> _Call:
        if source.id not in self._calls:
            self._link()
            tools = self._context.tools
            stem = f"call_{tools.run_context.run.hash[:16]}"
            parts = [
                (cli_terms.our_call(f"{stem}_{number}", action, source, tools.directory), action)
                for number, action in enumerate(cli_terms.actions_of(source, tools))
            ]
            self._calls[source.id] = _Call(source, parts)
            self._log(self._message(tuple(categorised(ours) for ours, _ in parts), "partial"))
        return self._calls[source.id]

    async def _judge(self, call: _Call, asked: CliToolCall) -> str | None:
        for number, (ours, action) in enumerate(call.parts):
            is_note = action.kind == "note"
            if not is_note and (reason := cli_terms.constraint(ours, action, self._context.tools)):
                self._log(PermissionDecided(ours.id, False, "rule", ours.name, reason))
                return reason
            guard = await self._run_hooks(ours.id)
            if guard and guard.call and guard.rewritten and not guard.blocked:
                if not cli_terms.revise(asked, ours, guard.call, self._context.tools):
                    reason = _NOT_REVISED.format(self._title, json.dumps(guard.call.arguments))
                    self._log(PermissionDecided(ours.id, False, "hook", ours.name, reason))
                    return reason
                call.parts[number] = (ours := guard.call, action)
            if is_note and not (guard and (guard.blocked or guard.asked)):
                continue
            decided = await self._context.permit(ours)
            if not decided.granted:
                return decided.reason
        return None

    async def _run_hooks(self, call_id: str = "") -> Round | None:
        return await self._context.run_hooks(call_id) if self._context.run_hooks else None

    def _start(self, call: _Call) -> None:
        self._log(*(ToolStarted(ours.id, ours.name, ours.arguments) for ours, _ in call.parts))

    def _refuse(self, call: _Call, reason: str, status: Literal["denied", "cancelled"]) -> None:
        self._log(*(ToolRefused(ours.id, ours.name, status, reason) for ours, _ in call.parts))

    async def _finish(self, call: _Call, result: CliToolResult) -> None:
        if call.objection is not None:
            return
        output = head_and_tail(self._redact(result.content), MAX_OUTPUT)
        kinds = {action.kind for _, action in call.parts}
        if not call.judged:
            self._start(call)
        *others, last = (
            ToolFinished(ours.id, ours.name, "error" if result.is_error else "ok", output)
            for ours, _ in call.parts
        )
        self._log(*others)
        if kinds <= cli_terms.READS or self._context.finish is None:
            self._log(last)
        else:
            await self._context.finish(last)
        await self._run_hooks()
        # An error without a request is a call that the CLI itself turned down.
        if not (call.judged or result.is_error) and kinds & cli_terms.guarded(self._context.tools):
            raise ModelError(
                "permanent",
                f"{self._title} used {call.source.name} without asking, so it cannot enforce this "
                "step's tool constraints. Remove the grant from its own settings, or use another "
                "back end.",
            )

    def _message(
        self, calls: tuple[ToolCall, ...], stop: Stop, result: vendor.Result | None = None
    ) -> ModelReplied:
        self._context.forget()
        message = AssistantMessage(self._text, calls, self._thinking, origin=self._origin)
        self._text = self._thinking = ""
        return ModelReplied(message, self._unlogged(result), stop)

    def _unlogged(self, result: vendor.Result | None) -> Usage:
        """What was spent since the last message. The CLI's own totals have the last word."""
        total, logged = (result and result.tokens) or self._spent, self._logged
        usage = Usage(
            max(total.input - logged.input_tokens, 0),
            max(total.output - logged.output_tokens, 0),
            max(total.cache_read - logged.cache_read_tokens, 0),
            max(total.cache_write - logged.cache_write_tokens, 0),
        )
        if result and result.cost is not None:
            usage = evolve(usage, cost=max(result.cost - (logged.cost or 0.0), 0.0))
        elif usage.input_tokens or usage.output_tokens:
            model = (result and result.model) or self._model
            usage = evolve(usage, cost=cost_of(model, usage, self._context.tools.run_context.home))
        self._logged += usage
        return usage
