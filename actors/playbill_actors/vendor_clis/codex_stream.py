"""Codex's two protocols: the lines of `exec --json`, and the app server."""

import os
import shlex
from collections.abc import Iterator

from playbill_actors.vendor_clis import rpc
from playbill_actors.vendor_clis.calls import Action, CliToolCall, CliToolResult
from playbill_actors.vendor_clis.command import SupervisedTurn
from playbill_actors.vendor_clis.fields import Fields, Message, UnknownMessage, flatten
from playbill_actors.vendor_clis.output import (
    Opened,
    Output,
    Result,
    Retrying,
    Spent,
    Text,
    Thinking,
    Tokens,
)
from playbill_actors.vendor_clis.reading import AskLeave, Move, Parser, Send

_SHELLS = ("/bin", "/usr/bin", "/usr/local/bin", "/opt/homebrew/bin")


class _Items:
    """The items of a turn. The two protocols spell them differently and mean the same."""

    def __init__(self) -> None:
        self.calls: dict[str, CliToolCall] = {}
        self.last_text = ""
        self._streamed: set[str] = set()

    def delta(self, item_id: str, output: Text | Thinking) -> Output:
        self._streamed.add(item_id)
        return output

    def started(self, item: Fields) -> Iterator[Output]:
        if item.text("id") not in self.calls and (call := _call(item)):
            self.calls[call.id] = call
            yield call

    def completed(self, item: Fields) -> Iterator[Output]:
        yield from self.started(item)
        item_id, kind = item.text("id"), _kind(item)
        fresh = item_id not in self._streamed
        if self.calls.pop(item_id, None):
            output = item.text("aggregated_output", "aggregatedOutput")
            output = output or item.child("error").text("message") or flatten(item.get("result"))
            failed = item.text("status") in ("failed", "declined")
            exit_code = item.count("exit_code") or item.count("exitCode")
            yield CliToolResult(item_id, output, failed or exit_code != 0)
        elif kind == "agentmessage":
            self.last_text = item.text("text")
            if fresh and self.last_text:
                yield Text(self.last_text)
        elif kind == "reasoning" and fresh:
            thought = item.text("text") or flatten(item.get("summary"))
            if thought:
                yield Thinking(thought)


class CodexParser(Parser):
    """Reads the JSON lines of `codex exec`."""

    def __init__(self) -> None:
        self._items = _Items()
        self._error = ""

    def read(self, message: Fields) -> Iterator[Output]:
        match message.text("type"):
            case "thread.started":
                yield Opened(message.text("thread_id"))
            case "item.started":
                yield from self._items.started(message.child("item"))
            case "item.completed":
                yield from self._items.completed(message.child("item"))
            case "error":
                # Also sent for a retry, so it counts only if no verdict follows.
                self._error = message.text("message")
            case "turn.completed":
                usage, self._error = message.child("usage"), ""
                names = ("input", "output", "cached_input", "cache_write_input")
                tokens = Tokens(*(usage.count(f"{name}_tokens") for name in names))
                yield Result(True, self._items.last_text, tokens=tokens)
            case "turn.failed":
                self._error = ""
                yield Result(False, error=message.child("error").text("message"))
            case "turn.started" | "item.updated":
                pass
            case _:
                raise UnknownMessage

    def finish(self) -> Result | None:
        return Result(False, error=self._error) if self._error else None


class CodexDialogue(rpc.RpcDialogue):
    """A supervised turn of Codex, over its app server's JSON-RPC."""

    def __init__(self, turn: SupervisedTurn, config: Message, key: str | None) -> None:
        self._turn = turn
        self._config = config
        self._key = key
        self._items = _Items()
        self._thread = ""
        self._running = False
        self._tokens = Tokens()

    def open(self) -> Send:
        return rpc.call("initialize", {"clientInfo": rpc.CLIENT})

    def on_result(self, method: str, result: Fields) -> Iterator[Move]:
        turn = self._turn
        if method == "initialize":
            yield Send({"jsonrpc": "2.0", "method": "initialized"})
        if method == "initialize" and self._key:
            yield rpc.call("account/login/start", {"type": "apiKey", "apiKey": self._key})
        elif method in ("initialize", "account/login/start"):
            if turn.resume:
                resume = {"threadId": turn.resume, "excludeTurns": True}
                yield rpc.call("thread/resume", {**self._settings(), **resume})
            else:
                yield rpc.call("thread/start", self._settings())
        elif method in ("thread/start", "thread/resume"):
            self._thread = result.child("thread").text("id")
            yield Opened(self._thread, result.text("model"))
            images = [
                {"type": "image", "url": f"data:{image.media_type};base64,{image.base64}"}
                for image in turn.images
            ]
            content = [*images, {"type": "text", "text": turn.prompt}]
            yield rpc.call("turn/start", {"threadId": self._thread, "input": content})

    def _settings(self) -> Message:
        turn = self._turn
        return {
            "cwd": turn.cwd,
            "model": turn.model,
            "approvalPolicy": "untrusted",
            "approvalsReviewer": "user",
            "sandbox": "workspace-write",
            "developerInstructions": turn.instructions or None,
            "config": self._config,
        }

    def on_notice(self, method: str, params: Fields) -> Iterator[Move]:
        # A subagent's thread shares the channel. Its tools count; its words and its end do not.
        ours = params.text("threadId") == self._thread
        item = params.child("item")
        match method:
            case "turn/started":
                self._running = True
            case "item/started":
                yield from self._items.started(item)
            case "item/completed" if ours or _call(item):
                yield from self._items.completed(item)
            case "item/agentMessage/delta" if ours:
                yield self._items.delta(params.text("itemId"), Text(params.text("delta")))
            case "item/reasoning/summaryTextDelta" if ours:
                yield self._items.delta(params.text("itemId"), Thinking(params.text("delta")))
            # On resuming, the server repeats the last figure of the turn before.
            case "thread/tokenUsage/updated" if self._running:
                last = params.child("tokenUsage", "last")
                names = ("input", "output", "cachedInput", "cacheWriteInput")
                tokens = Tokens(*(last.count(f"{name}Tokens") for name in names))
                self._tokens += tokens
                yield Spent(tokens)
            case "error" if params.get("willRetry") is True:
                yield Retrying(*_error(params.child("error")))
            case "turn/completed" if ours:
                status = params.child("turn").text("status")
                if status == "completed":
                    yield Result(True, self._items.last_text, tokens=self._tokens)
                else:
                    error, http = _error(params.child("turn", "error"))
                    error = error or f"the turn ended as {status}"
                    yield Result(False, error=error, status=http, tokens=self._tokens)

    def on_request(self, request_id: object, method: str, params: Fields) -> Iterator[Move]:
        item_id = params.text("itemId")

        def decide(allowed: bool, reason: str) -> Send:
            return rpc.respond(request_id, {"decision": "accept" if allowed else "decline"})

        def elicit(allowed: bool, reason: str) -> Send:
            action = "accept" if allowed else "decline"
            return rpc.respond(request_id, {"action": action, "content": None, "_meta": None})

        match method:
            case "item/commandExecution/requestApproval" if params.text("command"):
                yield AskLeave(_command(item_id, params), decide)
            case "item/commandExecution/requestApproval" | "item/fileChange/requestApproval":
                call = self._items.calls.get(item_id)
                yield AskLeave(call, decide) if call else decide(False, "")
            case "mcpServer/elicitation/request":
                server = params.text("serverName")
                calls = [c for c in self._items.calls.values() if c.name.startswith(f"{server}.")]
                approval = params.child("_meta").text("codex_approval_kind") == "mcp_tool_call"
                yield AskLeave(calls[-1], elicit) if approval and calls else elicit(False, "")
            case "item/permissions/requestApproval":
                yield rpc.respond(request_id, {"permissions": {}, "scope": "turn"})
            case _:
                yield rpc.refuse(request_id)


def _kind(item: Fields) -> str:
    return item.text("type").replace("_", "").lower()


def _call(item: Fields) -> CliToolCall | None:
    item_id = item.text("id")
    match _kind(item):
        case "commandexecution":
            return _command(item_id, item)
        case "filechange":
            changes = item.children("changes")
            actions = tuple(action for change in changes for action in _changes(change))
            return CliToolCall(item_id, "apply_patch", {"changes": item.get("changes")}, actions)
        case "mcptoolcall":
            server, tool = item.text("server"), item.text("tool")
            action = Action("mcp", f"{server}__{tool}")
            return CliToolCall(item_id, f"{server}.{tool}", item.child("arguments").raw, (action,))
        case "websearch":
            action = Action("other", "web_search")
            return CliToolCall(item_id, "web_search", {"query": item.text("query")}, (action,))
        case "imageview":
            path = item.text("path")
            return CliToolCall(item_id, "view_image", {"path": path}, (Action("read", path),))
    return None


def _command(item_id: str, item: Fields) -> CliToolCall:
    command = item.text("command")
    action = Action("run", _script(command), folder=item.text("cwd"))
    return CliToolCall(item_id, "Bash", {"command": command}, (action,))


def _script(command: str) -> str:
    """The script inside Codex's `/bin/bash -lc '…'`, which is what rules are written for.

    The model can choose the shell, so only one of the system's own is looked through.
    """
    try:
        shell, flag, script = shlex.split(command)
    except ValueError:
        return command
    folder, name = os.path.split(shell)
    wraps = folder in _SHELLS and name in ("sh", "bash", "zsh") and flag in ("-c", "-lc")
    return script if wraps else command


def _changes(change: Fields) -> Iterator[Action]:
    path, diff = change.text("path"), change.text("diff")
    kind = change.child("kind").text("type") or change.text("kind")
    if kind == "add":
        yield Action("write", path, new=diff)
    elif kind == "delete":
        yield Action("edit", path, old=diff)
    else:
        lines = diff.splitlines(keepends=True)
        old, new = ("".join(n[1:] for n in lines if n[0] in f" {sign}") for sign in "-+")
        yield Action("edit", path, old=old, new=new)
    if moved := change.child("kind").text("move_path"):
        yield Action("write", moved)


def _error(error: Fields) -> tuple[str, int | None]:
    details = error.child("codexErrorInfo").raw.values()
    status = next((Fields(detail).count("httpStatusCode") for detail in details), 0)
    parts = (error.text("message"), error.text("additionalDetails"))
    return ": ".join(filter(None, parts)), status or None
