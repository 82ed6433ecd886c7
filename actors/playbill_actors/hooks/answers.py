"""Understands how a hook's command ended, and what it printed."""

import json
from typing import Literal

from attrs import Factory, evolve

from playbill_actors.config.reading import parse_json
from playbill_actors.config.typed import Misfit, Reader
from playbill_actors.hooks.rounds import GUARDS
from playbill_actors.processes.commands import CommandResult
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.errors import UsageError
from playbill_events.hooks import HookFinished, HookStarted, HookVerdict
from playbill_events.settings import Hook
from playbill_projections.text import one_line

_READER = Reader(camel_case=True)
_CANNOT_START = (126, 127)
_SIGNALS = range(129, 193)
_UNHEEDED = ("before_compact", "run_start", "run_end")
"""The points at which there is nothing to refuse."""

_PERMISSIONS: dict[str, HookVerdict] = {"allow": "allow", "deny": "block"}


@frozen
class _Specific:
    permission_decision: Literal["allow", "deny", "ask", "defer"] | None = None
    permission_decision_reason: str = ""
    updated_input: dict[str, Json] | None = None
    additional_context: str = ""


@frozen
class _Answer:
    decision: Literal["approve", "allow", "block", "deny"] | None = None
    reason: str = ""
    stop_reason: str = ""
    system_message: str = ""
    hook_specific_output: _Specific = Factory(_Specific)


def failed(
    started: HookStarted,
    status: Literal["exited", "timeout", "error", "unknown"],
    failure: str,
    exit_code: int | None = None,
) -> HookFinished:
    """The hook gave no answer. A guard that has not said yes or no blocks."""
    blocks = started.on in GUARDS and status != "exited"
    said = started.on, started.command, started.subject, status, exit_code
    return HookFinished(*said, "block" if blocks else "", failure=failure)


def interrupted(started: HookStarted) -> HookFinished:
    return failed(started, "unknown", "was interrupted. It is not run again.")


def understand(started: HookStarted, hook: Hook, result: CommandResult) -> HookFinished:
    """`arguments` are still in Claude Code's terms, and no text is cut to size yet."""
    code, complaint = result.exit_code, result.stderr.strip()
    said = f": {one_line(complaint[-400:], 400)}" if complaint else "."
    if result.timed_out:
        return failed(started, "timeout", f"timed out after {hook.timeout:g} s.")
    if code in _CANNOT_START:
        return failed(started, "error", f"could not start (exit {code}){said}", code)
    if code in _SIGNALS:
        return failed(started, "error", f"was ended by signal {code - 128}.", code)
    plain = HookFinished(started.on, started.command, started.subject, "exited", code)
    if code == 2 and started.on not in _UNHEEDED:
        return evolve(plain, verdict="block", reason=complaint)
    if code:
        return failed(started, "exited", f"exited with {code}{said}", code)
    text = result.stdout.strip()
    try:
        data = parse_json(text, "its output") if text.startswith("{") else None
    except UsageError as error:
        if started.on == "before_tool" or result.cut:
            # What is too long to be kept may have been a refusal.
            cause = "it is too long." if result.cut else str(error)
            status: Literal["error", "exited"] = "error" if result.cut else "exited"
            return failed(started, status, f"gave an answer that cannot be read: {cause}", code)
        data = None
    if data is None:
        return evolve(plain, context=text if started.on in ("message", "run_start") else "")
    try:
        return _answered(plain, _READER.read(_Answer, data, "it"), data.get("continue") is False)
    except (Misfit, ValueError) as error:
        return failed(started, "error", f"gave an answer that cannot be used: {error}", code)


def _answered(plain: HookFinished, answer: _Answer, stops: bool) -> HookFinished:
    specific, verdicts = answer.hook_specific_output, list[tuple[HookVerdict, str]]()
    if stops:
        verdicts.append(("stop", answer.stop_reason))
    if answer.decision in ("block", "deny"):
        verdicts.append(("block", answer.reason))
    if plain.on == "before_tool":
        if decision := specific.permission_decision:
            reason = specific.permission_decision_reason
            verdicts.append((_PERMISSIONS.get(decision, "ask"), reason))
        verdicts += [("allow", answer.reason)] if answer.decision else []
    verdict, reason = verdicts[0] if verdicts else ("", "")
    finished = evolve(plain, context=specific.additional_context, message=answer.system_message)
    if verdict and plain.on in _UNHEEDED:
        return evolve(finished, failure=f"cannot refuse anything on {plain.on}. {reason}".strip())
    rewrites = plain.on == "before_tool" and verdict not in ("block", "stop")
    updated = specific.updated_input if rewrites else None
    json.dumps(updated, allow_nan=False)
    return evolve(finished, verdict=verdict, reason=reason, arguments=updated)
