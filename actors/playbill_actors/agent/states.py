"""All the agents of one run."""

from attrs import Factory

from playbill_actors.agent.conversation import BriefMeasure
from playbill_actors.agent.decide import decide
from playbill_actors.agent.outages import ModelHealth
from playbill_actors.agent.state import AgentState
from playbill_actors.runtime.actor import Lookup
from playbill_actors.triggers.background import Background
from playbill_events.agent import AgentFinished, AgentPrompted
from playbill_events.base import Event, Record
from playbill_events.behaviour import Change
from playbill_events.classes import define
from playbill_events.program import ProgramLoaded
from playbill_events.run import ActorCrashed, RunConfigured, RunResumed
from playbill_events.settings import Settings
from playbill_events.tries import AgentReplaced
from playbill_projections.policy import deny_rules
from playbill_projections.run_state import RunState

_OF_ALL = {
    *(AgentPrompted, AgentFinished, AgentReplaced, ActorCrashed),
    *(ProgramLoaded, RunResumed, RunConfigured),
}
"""The events that may concern more than one agent's own state."""


@define
class AgentStates:
    """The state of each agent by its path, and the timers and jobs that they wait for."""

    run: RunState
    agents: dict[str, AgentState] = Factory(dict)
    active: dict[str, AgentState] = Factory(dict)
    background: Background = Factory(Background)
    health: ModelHealth = Factory(ModelHealth)
    _first_message: str = ""
    _measure: BriefMeasure = Factory(BriefMeasure)

    def evolve(self, record: Record) -> None:
        """Comes before the run's own fold, which forgets an input once it is taken."""
        if type(record.event) in _OF_ALL:
            self._evolve_all(record)
        if agent := self.agents.get(record.actor):
            agent.evolve(record.event)
        self.background.evolve(record)

    def _evolve_all(self, record: Record) -> None:
        event, path = record.event, record.actor
        if isinstance(event, AgentPrompted):
            if path not in self.agents:
                parent = self.agents.get(event.spec.parent)
                seen = len(self.run.notes) if parent else 0
                self.agents[path] = AgentState(
                    path,
                    self.run,
                    parent,
                    first_message=self._first_message,
                    notes_seen=seen,
                    measure=self._measure,
                    health=self.health,
                    background=self.background,
                )
                if event.like:
                    self.agents[path].take_after(self.agents[event.like])
            self.active[path] = self.agents[path]
        elif isinstance(event, ProgramLoaded):
            self._first_message = str(event.inputs.get("message", "")).rstrip()
        elif isinstance(event, AgentFinished):
            self.active.pop(path, None)
        elif isinstance(event, AgentReplaced):
            self.active.pop(path).finished = AgentFinished("aborted")
        elif isinstance(event, ActorCrashed) and path in self.active and self.active[path].parent:
            # A subagent's crash is a result for its parent, so it is never taken up again.
            for lost in [key for key in self.active if key == path or key.startswith(f"{path}/")]:
                self.active.pop(lost).finished = AgentFinished("failed", error=event.error)
        elif isinstance(event, RunResumed):
            self.health.resumed(record.time)
            for known in self.agents.values():
                known.brief_is_old, known.batch = known.brief is not None, None
                if event.merged_onto:
                    known.checking.unsettle()
                if event.imported:
                    known.distrust()
                elif self._guard_begins(event):
                    known.inspect_again()
        if isinstance(event, RunResumed | RunConfigured) and self._policy_tightens(event.settings):
            for known in self.agents.values():
                known.judge_again()

    def _guard_begins(self, event: RunResumed) -> bool:
        """Whether this is a fork whose calls were inspected with no thought of its parent."""
        unguarded = self.run.parent is not None and not self.run.parent_folders
        return unguarded and Change.FORK_ASKS_FOR_PARENT_FOLDER.is_in(event.behaviour)

    def _policy_tightens(self, settings: Settings) -> bool:
        """Whether a policy has a rule or a hook that the calls so far have not met."""
        met = self.run.settings.policies
        known = {each for policy in met for each in (*deny_rules(policy), *policy.hooks)}
        return any(not known.issuperset((*deny_rules(p), *p.hooks)) for p in settings.policies)

    def decide(self, agent: AgentState) -> Event | Lookup | None:
        matters = not agent.turn or bool(self.run.settings.until)
        return decide(agent, expecting=matters and self.background.expects(agent.path))

    @property
    def only_wait(self) -> bool:
        """Whether every agent waits for the clock, or for something from outside the run."""
        return not self.background.working and not any(
            agent.working or self.decide(agent) for agent in self.active.values()
        )
