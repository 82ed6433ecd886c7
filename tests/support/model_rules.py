"""Reads a request in any of the three protocols, and rejects what the vendor would."""

import base64
import hashlib
import json
import re

from tests.support.model_turns import Call, Message

NAME = re.compile(r"[a-zA-Z0-9_-]{1,64}")
IMAGE_TYPES = ("image/jpeg", "image/png", "image/gif", "image/webp")
_SHARED = "model stream tools tool_choice temperature top_p metadata service_tier "
_OPENAI = _SHARED + "store user parallel_tool_calls prompt_cache_key stream_options "
PARAMETERS = {
    "chat": _OPENAI + "messages max_tokens max_completion_tokens reasoning_effort response_format",
    "responses": _OPENAI + "input instructions include reasoning max_output_tokens text",
    "messages": _SHARED + "messages system max_tokens thinking cache_control output_config",
}


class Rejected(Exception):
    """The vendor would answer 400."""


def require(condition, message):
    if not condition:
        raise Rejected(message)


def only(data, keys):
    extra = set(data) - set(keys.split())
    require(not extra, f"Unknown parameter: {sorted(extra)}")


def sign(model, thinking):
    return hashlib.sha256(f"{model}\n{thinking}".encode()).hexdigest()


def understand(request):
    """Fill in the request's system prompt, tools and messages. Raises Rejected."""
    try:
        json.dumps(request.body, ensure_ascii=False, allow_nan=False).encode()
        on_vertex = request.path.endswith(":streamRawPredict")
        require(not on_vertex or "model" not in request.body, "model: Extra inputs are refused")
        only(request.body, PARAMETERS[request.protocol] + " anthropic_version" * on_vertex)
        require(request.model and isinstance(request.model, str), "You must provide a model.")
        {"chat": _chat, "responses": _responses, "messages": _messages}[request.protocol](request)
    except (KeyError, TypeError, AttributeError, ValueError, IndexError) as error:
        raise Rejected(f"Malformed request: {error!r}") from error
    require(request.messages, "At least one message is required.")
    require(request.tools or "tool_choice" not in request.body, "tool_choice needs tools.")
    require(len(set(request.tools)) == len(request.tools), "Tool names must be unique.")
    names = [call.name for message in request.messages for call in message.calls]
    for name in request.tools + names:
        require(NAME.fullmatch(name), f"Invalid tool name {name!r}.")
    _check_pairs(request.messages)


def _check_pairs(messages):
    waiting, seen = set(), set()
    for message in [*messages, Message("user")]:
        if message.role == "tool":
            require(message.call_id in waiting, f"No tool call for the result {message.call_id}.")
            waiting.remove(message.call_id)
            continue
        require(not waiting, f"No tool result follows the calls {sorted(waiting)}.")
        for call in message.calls:
            require(call.id and call.id not in seen, f"Tool call ids must be unique: {call.id!r}")
            seen.add(call.id)
            waiting.add(call.id)


def _tool(request, name, schema):
    require(schema["type"] == "object", f"The schema of {name} must be of type object.")
    request.tools.append(name)


def _image(media_type, data):
    require(media_type in IMAGE_TYPES, f"Unsupported image type {media_type}.")
    require(base64.b64decode(data, validate=True), "The image is empty.")
    return data


def _call(call_id, name, arguments, longest_id):
    require(len(call_id) <= longest_id, f"The call id {call_id} is too long.")
    require(isinstance(parsed := json.loads(arguments), dict), "Arguments must be an object.")
    return Call(name, parsed, call_id)


def _parts(message, content, text_type, image_type=None):
    if isinstance(content, str):
        message.text += content
        return message
    require(content, "Content must be text or an array that is not empty.")
    for part in content:
        require(part["type"] in (text_type, image_type), f"Invalid part type {part['type']}.")
        if part["type"] == text_type:
            message.text += part["text"]
        else:
            url = part["image_url"]["url"] if image_type == "image_url" else part["image_url"]
            message.images.append(_image(*re.fullmatch("data:(.*);base64,(.*)", url).groups()))
    return message


def _chat(request):
    body = request.body
    require(body.get("tools") != [], "tools must not be an empty array.")
    require(body.get("stream") or "stream_options" not in body, "stream_options needs stream.")
    for tool in body.get("tools", ()):
        require(tool["type"] == "function", "Invalid tool type.")
        _tool(request, tool["function"]["name"], tool["function"]["parameters"])
    for item in body["messages"]:
        role, content = item["role"], item.get("content")
        if role in ("system", "developer"):
            request.system += _parts(Message(role), content, "text").text
        elif role == "user":
            only(item, "role content name")
            request.messages.append(_parts(Message(role), content, "text", "image_url"))
        elif role == "tool":
            only(item, "role content tool_call_id")
            result = Message(role, call_id=item["tool_call_id"])
            request.messages.append(_parts(result, content, "text"))
        else:
            require(role == "assistant", f"Invalid role {role!r}.")
            request.messages.append(_chat_assistant(request, item))


def _chat_assistant(request, item):
    only(item, "role content tool_calls refusal name reasoning_content reasoning_details")
    require(item.get("tool_calls") != [], "tool_calls must not be an empty array.")
    require(item.get("content") or item.get("tool_calls"), "Assistant content is required.")
    message = _parts(Message("assistant"), item.get("content") or "", "text")
    gemini = request.model.removeprefix("google/").startswith("gemini")
    for entry in item.get("tool_calls", ()):
        only(entry, "id type function" + " extra_content" * gemini)
        require(entry["type"] == "function", "Invalid tool call type.")
        function = entry["function"]
        message.calls.append(_call(entry["id"], function["name"], function["arguments"], 40))
    if gemini and message.calls:
        found = item["tool_calls"][0].get("extra_content", {}).get("google", {})
        valid = (sign(request.model, message.calls[0].name), "skip_thought_signature_validator")
        require(found.get("thought_signature") in valid, "Missing or corrupt thought_signature.")
        message.signatures.append(found["thought_signature"])
    return message


def _responses(request):
    body, messages = request.body, request.messages
    request.system = body.get("instructions") or ""
    for tool in body.get("tools", ()):
        if tool == {"type": "apply_patch"}:
            request.tools.append("apply_patch")
            continue
        require(tool["type"] == "function", "Invalid tool type.")
        _tool(request, tool["name"], tool["parameters"])
    items = body["input"]
    items = [{"role": "user", "content": items}] if isinstance(items, str) else items

    def assistant():
        if not messages or messages[-1].role != "assistant":
            messages.append(Message("assistant"))
        return messages[-1]

    for item, following in zip(items, [*items[1:], {}], strict=True):
        kind = item.get("type", "message")
        if kind == "reasoning":
            summary = "".join(part["text"] for part in item["summary"])
            require(
                item["encrypted_content"] == sign(request.model, summary),
                f"The encrypted content for item {item['id']} could not be verified.",
            )
            require(following.get("id"), "A reasoning item lacks its required following item.")
            assistant().signatures.append(item["encrypted_content"])
        elif kind == "function_call":
            require(item.get("id", "fc").startswith("fc"), "Expected an id that begins with fc.")
            assistant().calls.append(_call(item["call_id"], item["name"], item["arguments"], 64))
        elif kind == "apply_patch_call":
            only(item, "type id call_id status operation")
            require(item.get("id", "apc").startswith("apc"), "Expected an id that begins with apc.")
            assistant().calls.append(Call("apply_patch", item["operation"], item["call_id"]))
        elif kind == "apply_patch_call_output":
            require(item["status"] in ("completed", "failed"), "Invalid status.")
            messages.append(Message("tool", item["output"], call_id=item["call_id"]))
        elif kind == "function_call_output":
            result = Message("tool", call_id=item["call_id"])
            messages.append(_parts(result, item["output"], "input_text", "input_image"))
        elif item["role"] == "assistant":
            _parts(assistant(), item["content"], "output_text")
        elif item["role"] == "user":
            messages.append(_parts(Message("user"), item["content"], "input_text", "input_image"))
        else:
            require(item["role"] in ("system", "developer"), f"Invalid role {item['role']!r}.")
            request.system += _parts(Message("system"), item["content"], "input_text").text


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _block(message, block):
    if block["type"] == "image":
        source = block["source"]
        message.images.append(_image(source["media_type"], source["data"]))
    else:
        require(block["type"] == "text", f"Unexpected block type {block['type']}.")
        require(block["text"].strip(), "Text content blocks must contain non-whitespace text.")
        message.text += block["text"]
    return message


def _messages(request):
    body = request.body
    version = request.headers.get("anthropic-version") or body.get("anthropic_version")
    require(version, "The anthropic-version header is required.")
    require(type(body.get("max_tokens")) is int, "max_tokens: Field required")
    for block in _blocks(body.get("system", [])):
        request.system += _block(Message("system"), block).text
    for tool in body.get("tools", ()):
        only(tool, "name description input_schema cache_control")
        _tool(request, tool["name"], tool["input_schema"])
        mixed = {"oneOf", "anyOf", "allOf"} & set(tool["input_schema"])
        require(not mixed, "input_schema does not support oneOf, allOf, or anyOf at the top level")
    marked = [*_blocks(body.get("system", [])), *body.get("tools", ())]
    for item in body["messages"]:
        only(item, "role content")
        require(item["role"] in ("user", "assistant"), f"Unexpected role {item['role']!r}.")
        require(item["content"], "All messages must have non-empty content.")
        blocks = _blocks(item["content"])
        marked += blocks
        (_user_blocks if item["role"] == "user" else _assistant_blocks)(request, blocks)
    require(sum("cache_control" in b for b in marked) <= 4, "At most 4 blocks take cache_control.")
    require(body["messages"][0]["role"] == "user", "The first message must use the user role.")
    require(body["messages"][-1]["role"] == "user", "This model does not support prefill.")
    if body.get("thinking", {}).get("type") == "enabled":
        require(1024 <= body["thinking"]["budget_tokens"] < body["max_tokens"], "Bad budget.")
        _check_turn_opens_with_thinking(body["messages"])


def _check_turn_opens_with_thinking(items):
    opening = None
    for item in items:
        kind = _blocks(item["content"])[0]["type"]
        if item["role"] == "assistant":
            opening = opening or kind
        elif kind != "tool_result":
            opening = None
    require(
        opening in (None, "thinking", "redacted_thinking"),
        "When thinking is enabled, a final assistant turn must start with a thinking block.",
    )


def _user_blocks(request, blocks):
    for block in blocks:
        if block["type"] == "tool_result":
            result = Message("tool", call_id=block["tool_use_id"])
            require(block.get("content") or not block.get("is_error"), "An error needs content.")
            for inner in _blocks(block.get("content") or []):
                _block(result, inner)
            request.messages.append(result)
        elif block["type"] == "image" or not (request.messages and _awaits_text(request)):
            request.messages.append(_block(Message("user"), block))
        else:
            _block(request.messages[-1], block)


def _awaits_text(request):
    last = request.messages[-1]
    return last.role == "user" and not last.text


def _assistant_blocks(request, blocks):
    message = Message("assistant")
    for block in blocks:
        if block["type"] == "thinking":
            only(block, "type thinking signature")
            valid = block["signature"] == sign(request.model, block["thinking"])
            require(valid, "Invalid `signature` in `thinking` block")
            message.signatures.append(block["signature"])
        elif block["type"] == "redacted_thinking":
            message.signatures.append(block["data"])
        elif block["type"] == "tool_use":
            require(re.fullmatch("[a-zA-Z0-9_-]+", block["id"]), "tool_use.id: bad pattern")
            require(isinstance(block["input"], dict), "tool_use.input must be a dictionary.")
            message.calls.append(Call(block["name"], block["input"], block["id"]))
        else:
            _block(message, block)
    request.messages.append(message)
