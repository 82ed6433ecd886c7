"""The one way in to an agent."""

from playbill.actors.agent.actor import Agent
from playbill.actors.agent.cast import Cast
from playbill.actors.stage import Stage
from playbill.events.agent import AgentFinished


async def work(stage: Stage, path: str) -> AgentFinished:
    """Run the agent at `path` until it has answered its latest `AgentPrompted`.

    It goes on from the log, so this is also how an agent is resumed.
    """
    cast = stage.shared(Cast, lambda: Cast(stage.run))
    state = cast.agents[path]
    await Agent(stage, cast, state).run()
    assert state.finished
    return state.finished
