"""One supervised turn: stdin stays open as the channel on which the CLI's requests are answered."""

import math
from typing import Protocol

import trio
from attrs import evolve, frozen

from playbill_actors.vendor_clis import verdict
from playbill_actors.vendor_clis.adapter import Adapter, Environment
from playbill_actors.vendor_clis.calls import CliToolCall, CliToolResult
from playbill_actors.vendor_clis.child import GRACE, Child, StartError, capture, spawn
from playbill_actors.vendor_clis.command import SupervisedTurn
from playbill_actors.vendor_clis.failures import CliFailure, known_failure
from playbill_actors.vendor_clis.fields import UnknownMessage, load_object
from playbill_actors.vendor_clis.output import Opened, Output, Result, Retrying
from playbill_actors.vendor_clis.probe import installed_features
from playbill_actors.vendor_clis.reading import AskLeave, Dialogue, Send

#: Seconds of silence, while no tool runs, after which a CLI counts as hung.
STALL = 600.0
RECOUNT_SECONDS = 60.0


class TurnSupervisor(Protocol):
    """The CLI is not read while either of these runs. An exception from them ends its tree."""

    async def observe(self, output: Output) -> None:
        """Gets everything but the result, in order."""

    async def objection(self, call: CliToolCall) -> str | None:
        """Why the call may not be made, or None if it may. One call may be asked about twice."""


@frozen
class Ending:
    """`failure` is None only if there is a result, and it is a success."""

    result: Result | None
    failure: CliFailure | None


async def supervise(
    adapter: Adapter,
    turn: SupervisedTurn,
    env: Environment,
    supervisor: TurnSupervisor,
    stall: float = STALL,
) -> Ending:
    """Run one turn. Raises `RequestError` for a bad `turn`; the CLI's failures are returned."""
    command, dialogue = adapter.supervise(turn, env)
    try:
        async with spawn(command, env) as child:
            talk = _Talk(child, dialogue, supervisor)
            result = await talk.run(stall)
            child.close_stdin()
            # It saves the conversation on its way out.
            with trio.move_on_after(GRACE):
                while await child.read_line() is not None:
                    pass
                await child.process.wait()
            exit_code = child.process.returncode
    except StartError as error:
        return Ending(None, verdict.missing(adapter, str(error)))
    if talk.stalled:
        message = f"{adapter.title} made no progress for {stall:g} s, and was stopped."
        message += f" It kept retrying: {talk.retrying.error}" if talk.retrying else ""
        return Ending(None, known_failure("hang", message, retryable=True))
    if result is None and exit_code and not talk.understood:
        features = await installed_features(adapter, env)
        if not features["supportsPermissionRoute"]:
            return Ending(None, verdict.too_old(adapter, "it cannot ask a host for permission"))
    if result and talk.used_tools and (args := adapter.recount_args(talk.conversation)):
        printed = await capture(evolve(command, args=args), env, RECOUNT_SECONDS)
        result = adapter.recount(result, printed[0]) if printed else result
    said = f"{child.stderr}\n{talk.garbage}"
    return Ending(result, verdict.judge(adapter, result, None if result else exit_code, said))


class _Talk:
    def __init__(self, child: Child, dialogue: Dialogue, supervisor: TurnSupervisor) -> None:
        self._child = child
        self._dialogue = dialogue
        self._supervisor = supervisor
        self._running: set[str] = set()
        self._refusals = 0
        self.conversation = ""
        self.garbage = ""
        self.understood = False
        self.used_tools = False
        self.retrying: Retrying | None = None
        self.stalled = False

    async def run(self, stall: float) -> Result | None:
        self._child.send(self._dialogue.open().encode())
        deadline = trio.current_time() + stall
        while True:
            with trio.move_on_at(math.inf if self._running else deadline) as waiting:
                line = await self._child.read_line()
            self.stalled = waiting.cancelled_caught
            if self.stalled or line is None:
                return None
            try:
                if (message := load_object(line)) is None:
                    raise UnknownMessage
                moves = list(self._dialogue.read(message))
            except UnknownMessage:
                # Such lines are no sign of life, or a CLI that babbles would never count as hung.
                self.garbage = line.strip() or self.garbage
                continue
            self.understood = True
            for move in moves:
                if isinstance(move, Send):
                    self._child.send(move.encode())
                elif isinstance(move, AskLeave):
                    self.retrying = None
                    reason = await self._supervisor.objection(move.call)
                    self._child.send(move.reply(reason is None, reason or "").encode())
                elif result := await self._hear(move):
                    return result
            # Some retry for ever, so retrying is no progress either.
            if self.retrying is None:
                deadline = trio.current_time() + stall

    async def _hear(self, output: Output) -> Result | None:
        match output:
            case Result():
                return output
            case Opened():
                self.conversation = output.conversation
            case CliToolCall():
                self._running.add(output.id)
                self.used_tools = True
            case CliToolResult():
                self._running.discard(output.id)
        self.retrying = output if isinstance(output, Retrying) else None
        refused = isinstance(output, Retrying) and output.status == 401
        self._refusals = self._refusals + 1 if refused else 0
        # One retry may refresh a token. Left alone, a CLI goes on trying for minutes.
        if isinstance(output, Retrying) and self._refusals > 1:
            return Result(False, error=f"HTTP 401 {output.error}", status=output.status)
        await self._supervisor.observe(output)
        return None
