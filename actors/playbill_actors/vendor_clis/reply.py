"""The provider executable's wire forms, with secrets taken out."""

import json
from collections.abc import Iterable, Mapping
from itertools import groupby

from attrs import asdict

from playbill_actors.secrets.replacing import placeholder
from playbill_actors.vendor_clis.calls import CliToolCall, CliToolResult
from playbill_actors.vendor_clis.command import Command
from playbill_actors.vendor_clis.failures import CliFailure
from playbill_actors.vendor_clis.output import Diagnostic, Opened, Output, Result, Text, Thinking
from playbill_actors.vendor_clis.redaction import Redactor

Wire = dict[str, object]


def command_spec(command: Command, given: Mapping[str, str], redactor: Redactor) -> Wire:
    """`given` are the request's own variables: the caller knows them, so none is echoed."""
    env = {
        name: placeholder(name) if name in given or value in given.values() else value
        for name, value in {**given, **command.env}.items()
    }
    spec: Wire = {"binary": command.binary, "args": redactor.value(command.args), "env": env}
    if command.cwd:
        spec["cwd"] = command.cwd
    if command.cleanup:
        spec["cleanup"] = command.cleanup
    return spec


def classification(failure: CliFailure) -> Wire:
    return {"retryable": failure.retryable, "kind": failure.kind}


def parsed(outputs: list[Output], diagnostics: list[Diagnostic], redactor: Redactor) -> Wire:
    events = filter(None, map(_event, _mend_split_secrets(outputs, redactor)))
    return {
        "events": redactor.value(list(events)),
        "diagnostics": redactor.value([asdict(diagnostic) for diagnostic in diagnostics]),
        "sessionId": next((o.conversation for o in outputs if isinstance(o, Opened)), None),
    }


def _mend_split_secrets(outputs: list[Output], redactor: Redactor) -> Iterable[Output]:
    """Join streamed pieces where a secret runs across them, so that it can be found."""
    for kind, group in groupby(outputs, type):
        run = list(group)
        pieces = [output.text for output in run if isinstance(output, Text | Thinking)]
        whole = "".join(pieces)
        if len(pieces) > 1 and redactor.text(whole) != "".join(map(redactor.text, pieces)):
            yield Text(whole) if kind is Text else Thinking(whole)
        else:
            yield from run


def _event(output: Output) -> Wire | None:
    match output:
        case Text(text):
            return {"type": "text", "text": text}
        case Thinking(text):
            return {"type": "thinking", "text": text}
        case CliToolCall(call_id, name, given):
            return {"type": "tool_call", "toolName": name, "toolId": call_id, "input": given}
        case CliToolResult(call_id, content, failed):
            return {"type": "tool_result", "toolId": call_id, "content": content, "isError": failed}
        case Result():
            return _result(output)
    return None


def _result(result: Result) -> Wire:
    event: Wire = {"type": "result", "success": result.success}
    if result.success or result.text:
        event["result"] = result.text if result.data is None else json.dumps(result.data)
    if not result.success:
        event["error"] = result.error
    if result.cost is not None:
        event["cost"] = result.cost
    if tokens := result.tokens:
        event["inputTokens"] = tokens.input
        event["outputTokens"] = tokens.output
        event["cacheReadInputTokens"] = tokens.cache_read
        event["cacheCreationInputTokens"] = tokens.cache_write
    return event
