"""The actor that performs what a program decides. One runner serves the whole step tree."""

from functools import partial

import trio

from playbill_actors.agent.entry import Agents
from playbill_actors.runner import performing
from playbill_actors.runner.contest import Measure, flaw
from playbill_actors.runner.decide import Detect, Isolate, decide
from playbill_actors.runner.kinds.gate import InspectGate
from playbill_actors.runner.kinds.table import WORK
from playbill_actors.runner.node import Node
from playbill_actors.runner.scope import Scope
from playbill_actors.runner.state import ProgramState
from playbill_actors.runtime.actor import Actor, Decided, Effect, Intent, Lookup
from playbill_actors.runtime.context import RunContext
from playbill_events import program as events
from playbill_events.agent import AgentPrompted
from playbill_events.base import HOST, Event
from playbill_events.program import PROGRAM
from playbill_events.requests import RequestClosed, RequestOpened
from playbill_events.run import RunNoted


class Runner(Actor):
    """Logs what `decide` returns for a program, and starts the effect of each intent."""

    def __init__(self, context: RunContext, state: ProgramState, agents: Agents) -> None:
        super().__init__(context, PROGRAM)
        self.state, self._agents = state, agents

    @property
    def done(self) -> bool:
        return self.state.finished

    async def run(self) -> None:
        await performing.drop_after_crash(self.context, self.state.tree.nodes.values())
        await super().run()

    def decide(self) -> Intent | None:
        return decide(self.state)

    async def look(self, look: Lookup) -> None:
        match look:
            case Detect():
                from playbill_actors.workspace.detect import detect

                where = self.context.workspace, self.context.environ.get("PATH")
                doubts: list[str] = []
                found = await trio.to_thread.run_sync(detect, *where, doubts.append)
                self.context.journal.append(HOST, *(RunNoted(text, "warning") for text in doubts))
                self.context.journal.append(PROGRAM, found)
            case InspectGate(node):
                await performing.inspect_gate(self.context, node)
            case Isolate(node):
                await performing.isolate(self.context, node)
            case Measure(node, outcome):
                await performing.measure(self.context, node)
                if flaw(Scope(self.state, node), outcome):
                    await performing.drop(self.context, [node])

    def effect_of(self, decided: Decided) -> Effect | None:
        event = decided.event
        node = self.state.node_at(event.step if isinstance(event, AgentPrompted) else decided.path)
        return self._effect(node) if node and node.open_effect else None

    def unfinished(self) -> list[Effect]:
        context = self.context
        for request_id in self.state.abandoned:
            if pending := context.run.pending.get(request_id):
                context.journal.append(pending.actor, RequestClosed(request_id, "withdrawn"))
        for node in list(self.state.flying.values()):
            if node.open_effect and (work := WORK.get(type(node.open_effect))):
                context.journal.append(node.path, work.recover(node))
        return [self._effect(node) for node in self.state.flying.values()]

    def _effect(self, node: Node) -> Effect:
        """The log holds the intent free of secrets, so the effect starts from the folded one."""
        context = self.context
        match node.open_effect:
            case AgentPrompted():
                work_on = partial(self._agents.work, node.judge or node.agent)
                return partial(performing.within_copy, context, node, work_on)
            case RequestOpened(id=request_id):
                return partial(context.settlement, request_id)
            case events.ReportStarted() as report:
                return partial(performing.write_report, context, report)
            case Event() as intent if work := WORK.get(type(intent)):
                perform = partial(work.perform, context, node, intent)
                return partial(performing.record, context, node, perform)
            case _:
                return partial(performing.merge, context, node)
