"""Every fold that deciding needs, for one run. Running, resuming and replaying all use this."""

from collections.abc import Iterable

from playbill_actors.agent.states import AgentStates
from playbill_actors.hooks.rounds import RunHooks
from playbill_actors.runner.decide import decide
from playbill_actors.runner.kinds.table import KINDS
from playbill_actors.runner.state import ProgramState
from playbill_actors.workspace.ledger import FileLedger
from playbill_events.base import Record
from playbill_events.program import ProgramLoaded
from playbill_projections.run_state import RunState
from playbill_projections.steps import StepTree
from playbill_projections.transcript import Transcript

LONE_AGENT = "agent"
"""The path of the agent in a run that has no program."""


class RunFolds:
    """All that is known of a run, folded from its events in one pass."""

    def __init__(self, transcript: Transcript | None = None) -> None:
        self.run = RunState()
        self.agent_states = AgentStates(self.run)
        self.program = ProgramState(self.run, KINDS)
        self.files = FileLedger()
        self.hooks = RunHooks(self.run)
        self.loaded: ProgramLoaded | None = None
        self.transcript = transcript
        self.steps = StepTree()
        """Folded only with a transcript: both are for frontends."""

    def evolve(self, record: Record) -> None:
        self.agent_states.evolve(record)
        self.run.evolve(record)
        self.program.evolve(record)
        self.files.evolve(record)
        self.hooks.evolve(record)
        if self.transcript is not None:
            self.transcript.evolve(record)
            self.steps.evolve(record)
        if isinstance(record.event, ProgramLoaded):
            self.loaded = record.event

    def fold(self, records: Iterable[Record]) -> "RunFolds":
        for record in records:
            self.evolve(record)
        return self

    @property
    def at_rest(self) -> bool:
        """Whether nothing will happen until an answer or some input arrives."""
        return self.only_waits and not any(a.waiting for a in self.agent_states.active.values())

    @property
    def only_waits(self) -> bool:
        """The same, but that the end of a wait for a model may come first."""
        if self.run.owes_setup or self.hooks.running:
            return False
        if self.loaded and (self.program.finished or self.program.working or decide(self.program)):
            return False
        return self.agent_states.only_wait and bool(self.loaded or self.agent_states.active)

    @property
    def mid_effect(self) -> bool:
        """Whether stopping now would leave an outcome unknown. Background jobs do not count."""
        agents = self.agent_states.active.values()
        return (
            self.run.owes_setup
            or self.hooks.running is not None
            or self.program.working
            or any(
                agent.acting or (agent.calling and agent.brief and agent.brief.delegated)
                for agent in agents
            )
        )
