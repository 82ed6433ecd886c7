"""`script/FILE`: model turns from a file, for demos and tests.

The turn follows from the request alone, so a run resumes in any process.
"""

import re
from collections import Counter
from functools import lru_cache
from pathlib import Path

import trio
from attrs import asdict, evolve

from playbill_actors.models.draft import Gauge, tool_call
from playbill_actors.models.protocol import Backend, CallContext, ModelError, ModelRequest
from playbill_actors.models.script_file import ScriptedAgent, ScriptedTurn, ScriptFile, load_script
from playbill_events.agent import ModelReplied
from playbill_events.errors import UsageError, cannot
from playbill_events.messages import AssistantMessage, Usage, UserMessage

CONTEXT_WINDOW = 1_000_000


def read_script(path: Path) -> ScriptFile:
    """Parsed once for each state of the file. Raises UsageError."""
    try:
        found = path.stat()
    except OSError as error:
        raise UsageError(cannot(f"read the script {path}", error)) from None
    return _read_script(path, found.st_ino, found.st_mtime_ns, found.st_size)


@lru_cache(maxsize=8)
def _read_script(path: Path, *_version: int) -> ScriptFile:
    return load_script(path)


class ScriptBackend(Backend):
    """Gives an agent the turn of the script that follows the replies it has had."""

    def __init__(self, path: Path, context_window: int | None) -> None:
        self._path, self._window = path, context_window
        self._attempts: Counter[int] = Counter()
        self._gauge = Gauge()

    def context_window(self) -> int:
        try:
            return self._window or int(read_script(self._path).context_window) or CONTEXT_WINDOW
        except UsageError:
            # The first call reports it, as a failure that the log keeps.
            return CONTEXT_WINDOW

    async def call(self, request: ModelRequest, context: CallContext) -> ModelReplied:
        await trio.lowlevel.checkpoint()
        try:
            script = read_script(self._path)
        except UsageError as error:
            raise ModelError("permanent", str(error)) from None
        agent = context.tools.agent
        prompt = next((m.text for m in request.messages if isinstance(m, UserMessage)), "")
        others = ScriptedAgent(turns=script.turns)
        section = next((each for each in script.agents if each.serves(agent, prompt)), others)
        if request.purpose == "compact":
            # The summary replaces the prompt, and must go on matching the same section.
            turn = ScriptedTurn(f"{script.compact}\n{section.prompt}".strip())
        else:
            self._attempts[request.replies] = max(self._attempts[request.replies], context.failed)
            turn = await self._next_turn(section, request.replies, agent)
        await _stream(turn, script.pace, context)
        calls = tuple(
            tool_call(call.id or f"call_{request.replies + 1}_{number}", call.name, call.arguments)
            for number, call in enumerate(turn.calls, 1)
        )
        message = AssistantMessage(turn.text, calls, turn.thinking)
        given = Usage(**asdict(turn.usage)) if turn.usage else None
        usage = given or evolve(self._gauge.estimate(request, message), cost=0.0)
        return ModelReplied(message, usage, turn.stop)

    async def _next_turn(self, section: ScriptedAgent, replies: int, agent: str) -> ScriptedTurn:
        if replies >= len(section.turns):
            raise ModelError(
                "permanent",
                f'The script {self._path} has run out: "{agent}" needs turn {replies + 1}, and it '
                f"has {len(section.turns)} for that agent. Add a turn, or choose a live --model.",
            )
        turn = section.turns[replies]
        if turn.delay:
            await trio.sleep(turn.delay)
        attempt = self._attempts[replies]
        if fault := turn.errors[attempt] if attempt < len(turn.errors) else turn.error:
            self._attempts[replies] += 1
            said = f"A scripted {fault.kind} error." if fault.message is None else fault.message
            endless = attempt >= len(turn.errors)
            raise ModelError(fault.kind, said, fault.retry_after, "recurring" if endless else "")
        return turn


async def _stream(turn: ScriptedTurn, pace: float, context: CallContext) -> None:
    if not pace:
        if turn.text or turn.thinking:
            context.stream(turn.text, turn.thinking)
        return
    for word in re.findall(r"\s*\S+", turn.thinking):
        context.stream("", word)
        await trio.sleep(pace)
    for word in re.findall(r"\s*\S+", turn.text):
        context.stream(word, "")
        await trio.sleep(pace)
