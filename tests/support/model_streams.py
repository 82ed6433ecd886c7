"""A reply or an error, in the words of each protocol.

A stream is a list of events. `FIRST` marks where a pause or a cut comes: after the first piece.
"""

import json

from tests.support.model_rules import sign

FIRST = object()

_OVERFLOW = {
    "chat": "This model's maximum context length is 128000 tokens. However, your messages "
    "resulted in 130000 tokens. Please reduce the length of the messages.",
    "responses": "Your input exceeds the context window of this model.",
    "messages": "prompt is too long: 210000 tokens > 200000 maximum",
}
_ANTHROPIC_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_OPENAI_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}


def error_body(protocol, fault):
    message = _OVERFLOW[protocol] if fault.code == "context_length_exceeded" else fault.message
    if protocol == "messages":
        kind = _ANTHROPIC_TYPES.get(fault.status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": message}}
    kind = "server_error" if fault.status >= 500 else "invalid_request_error"
    code = fault.code or _OPENAI_CODES.get(fault.status)
    if protocol == "responses" and fault.in_stream:
        return {"type": "error", "code": code or kind, "message": message, "sequence_number": 0}
    return {"error": {"message": message, "type": kind, "param": None, "code": code}}


def frame(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def stream(request, reply, serial):
    calls = [
        (call.id or f"call_{serial}_{number}", call.name, _arguments(call))
        for number, call in enumerate(reply.calls, 1)
    ]
    size = len(reply.text) + len(reply.thinking) + sum(len(call[2]) for call in calls)
    usage = (*(reply.usage or (request.size // 4, size // 4 + 1)), 0, 0)[:4]
    speak = {"chat": _chat, "responses": _responses, "messages": _messages}[request.protocol]
    return list(speak(request, reply, calls, usage, serial))


def _arguments(call):
    return call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)


def _pieces(text, event):
    """Two pieces, parted between words where there are any."""
    middle = text.find(" ", len(text) // 2) + 1 or len(text) // 2
    for piece in filter(None, (text[:middle], text[middle:])):
        yield event(piece)
        yield FIRST


def _chat(request, reply, calls, usage, serial):
    head = {"id": f"chatcmpl-{serial}", "object": "chat.completion.chunk", "created": 1}
    head["model"] = request.model

    def chunk(finish=None, **delta):
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    def part(index, **fields):
        return chunk(tool_calls=[{"index": index, **fields}])

    yield chunk(role="assistant", content="")
    yield from _pieces(reply.thinking, lambda piece: chunk(reasoning_content=piece))
    yield from _pieces(reply.text, lambda piece: chunk(content=piece))
    for index, (call_id, name, arguments) in enumerate(calls):
        fields = {"id": call_id, "type": "function", "function": {"name": name, "arguments": ""}}
        if index == 0 and request.model.removeprefix("google/").startswith("gemini"):
            fields["extra_content"] = {"google": {"thought_signature": sign(request.model, name)}}
        yield part(index, **fields)
        yield from _pieces(arguments, lambda p, i=index: part(i, function={"arguments": p}))
    yield FIRST
    usual = "tool_calls" if calls else "stop"
    yield chunk({"length": "length", "refusal": "content_filter"}.get(reply.stop, usual))
    if request.body.get("stream_options", {}).get("include_usage"):
        sent, received, read, written = usage
        counts = {"prompt_tokens": sent, "completion_tokens": received}
        counts["total_tokens"] = sent + received
        counts["prompt_tokens_details"] = {"cached_tokens": read, "cache_write_tokens": written}
        yield {**head, "choices": [], "usage": counts}
    yield "[DONE]"


def _responses(request, reply, calls, usage, serial):
    numbers, output = iter(range(10**9)), []
    response = {"id": f"resp_{serial}", "object": "response", "created_at": 1, "output": []}
    response |= {"model": request.model, "parallel_tool_calls": True}
    response |= {"tool_choice": "auto", "tools": []}

    def event(kind, **fields):
        return {"type": f"response.{kind}", "sequence_number": next(numbers), **fields}

    def item(whole, blank, kind, text, part=None, **fields):
        place = {"output_index": len(output)}
        yield event("output_item.added", item=whole | blank, **place)
        inner = {"item_id": whole["id"], **place}
        if part:
            yield event("content_part.added", part=part | {"text": ""}, content_index=0, **inner)
        yield from _pieces(text, lambda p: event(f"{kind}.delta", delta=p, **inner, **fields))
        yield event("output_item.done", item=whole, **place)
        output.append(whole)

    yield event("created", response=response | {"status": "in_progress"})
    if reply.thinking:
        whole = {"type": "reasoning", "id": f"rs_{serial}"}
        whole["summary"] = [{"type": "summary_text", "text": reply.thinking}]
        whole["encrypted_content"] = sign(request.model, reply.thinking)
        blank = {"summary": [], "encrypted_content": "incomplete"}
        yield from item(whole, blank, "reasoning_summary_text", reply.thinking, summary_index=0)
    if reply.text:
        part = {"type": "output_text", "text": reply.text, "annotations": []}
        whole = {"type": "message", "id": f"msg_{serial}", "role": "assistant", "content": [part]}
        whole |= {"status": "completed", "phase": "commentary" if calls else "final_answer"}
        blank = {"content": [], "status": "in_progress"}
        yield from item(whole, blank, "output_text", reply.text, part, content_index=0, logprobs=[])
    for call_id, name, arguments in calls:
        if {"type": name} in request.body.get("tools", ()):
            whole = {"type": "apply_patch_call", "id": f"apc_{serial}_{len(output)}"}
            whole |= {"call_id": call_id, "operation": json.loads(arguments), "status": "completed"}
            yield event("output_item.done", item=whole, output_index=len(output))
            output.append(whole)
            continue
        whole = {"type": "function_call", "id": f"fc_{serial}_{len(output)}", "call_id": call_id}
        whole |= {"name": name, "arguments": arguments, "status": "completed"}
        blank = {"arguments": "", "status": "in_progress"}
        yield from item(whole, blank, "function_call_arguments", arguments)
    yield FIRST
    sent, received, read, written = usage
    counts = {"input_tokens": sent, "output_tokens": received, "total_tokens": sent + received}
    counts["input_tokens_details"] = {"cached_tokens": read, "cache_write_tokens": written}
    counts["output_tokens_details"] = {"reasoning_tokens": 0}
    reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(reply.stop)
    status = "incomplete" if reason else "completed"
    last = {"output": output, "usage": counts, "incomplete_details": reason and {"reason": reason}}
    yield event(status, response=response | last | {"status": status})


def _messages(request, reply, calls, usage, serial):
    sent, received, read, written = usage
    counts = {"input_tokens": sent - read - written, "output_tokens": 1}
    counts |= {"cache_read_input_tokens": read, "cache_creation_input_tokens": written}
    message = {"id": f"msg_{serial}", "type": "message", "role": "assistant", "content": []}
    message |= {"model": request.model, "stop_reason": None, "stop_sequence": None}
    yield {"type": "message_start", "message": message | {"usage": counts}}
    yield {"type": "ping"}
    blocks = [
        ({"type": "thinking", "thinking": "", "signature": ""}, "thinking", reply.thinking),
        ({"type": "text", "text": ""}, "text", reply.text),
    ]
    blocks = [block for block in blocks if block[2]] + [
        ({"type": "tool_use", "id": call_id, "name": name, "input": {}}, "partial_json", arguments)
        for call_id, name, arguments in calls
    ]
    for index, (start, key, text) in enumerate(blocks):

        def delta(piece, key=key, index=index):
            kind = "input_json_delta" if key == "partial_json" else f"{key}_delta"
            fields = {"type": kind, key: piece}
            return {"type": "content_block_delta", "index": index, "delta": fields}

        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from _pieces(text, delta)
        if key == "thinking":
            yield delta(sign(request.model, text), "signature")
        yield {"type": "content_block_stop", "index": index}
    yield FIRST
    usual = "tool_use" if calls else "end_turn"
    stop = {"length": "max_tokens", "refusal": "refusal"}.get(reply.stop, usual)
    last = {"stop_reason": stop, "stop_sequence": None}
    yield {"type": "message_delta", "delta": last, "usage": {"output_tokens": received}}
    yield {"type": "message_stop"}
