"""Runs the hooks of a run's start and end, which belong to no agent."""

import trio

from playbill_actors.hooks.answers import interrupted
from playbill_actors.hooks.payloads import Occasion
from playbill_actors.hooks.running import clear_scratch, run_hook
from playbill_actors.runs.folds import RunFolds
from playbill_actors.runs.names import new_id
from playbill_actors.runtime.context import RunContext
from playbill_events.base import HOST, Event
from playbill_events.hooks import HookFinished
from playbill_events.run import InputReceived, RunFinished
from playbill_projections.hooks import name_of


async def run_start_hooks(context: RunContext, folds: RunFolds) -> None:
    """First it settles what the last writer left."""
    if running := folds.hooks.running:
        context.journal.append(HOST, interrupted(running[0]))
    clear_scratch(context)
    await _run_all(context, folds, Occasion(HOST, folds.hooks.start))


async def run_end_hooks(context: RunContext, folds: RunFolds, ending: RunFinished) -> None:
    agents = [agent for agent in folds.agent_states.agents.values() if not agent.parent]
    messages = agents[-1].conversation.messages if agents else ()
    more = {"outcome": ending.outcome.value}
    await _run_all(context, folds, Occasion(HOST, folds.hooks.end, messages, more=more))


async def _run_all(context: RunContext, folds: RunFolds, occasion: Occasion) -> None:
    while started := occasion.round.next(context.run.settings.hooks):
        context.journal.append(HOST, started)
        with trio.CancelScope(shield=True):
            await context.journal.flush()
        assert folds.hooks.running
        await run_hook(context, *folds.hooks.running, occasion, trio.CancelScope(), _with_note)


def _with_note(finished: HookFinished) -> list[Event]:
    if finished.on != "run_start" or not finished.context:
        return [finished]
    text = f"{name_of(finished)} adds:\n{finished.context}"
    return [finished, InputReceived(new_id(), text, "note", source="hook")]
