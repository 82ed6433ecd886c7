"""The one way in to an agent."""

from playbill_actors.agent.actor import Agent
from playbill_actors.agent.states import AgentStates
from playbill_actors.runtime.context import RunContext
from playbill_events.agent import AgentFinished


async def work(context: RunContext, path: str) -> AgentFinished:
    """Run the agent at `path` until it has answered its latest `AgentPrompted`.

    It goes on from the log, so this is also how an agent is resumed.
    """
    agent_states = context.shared(AgentStates, lambda: AgentStates(context.run))
    state = agent_states.agents[path]
    await Agent(context, agent_states, state).run()
    assert state.finished
    return state.finished
