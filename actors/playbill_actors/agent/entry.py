"""The one way in to an agent."""

from playbill_actors.agent.actor import Agent
from playbill_actors.agent.states import Cast
from playbill_actors.runtime.context import Stage
from playbill_events.agent import AgentFinished


async def work(stage: Stage, path: str) -> AgentFinished:
    """Run the agent at `path` until it has answered its latest `AgentPrompted`.

    It goes on from the log, so this is also how an agent is resumed.
    """
    cast = stage.shared(Cast, lambda: Cast(stage.run))
    state = cast.agents[path]
    await Agent(stage, cast, state).run()
    assert state.finished
    return state.finished
