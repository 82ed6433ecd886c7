"""Which runs take `--best-of`, and what it does to an agent that is already at work."""

from attrs import evolve

from playbill_actors.programs.language.keys import MAX_TRIES
from playbill_actors.programs.language.model import every_step
from playbill_actors.programs.language.parse import parse_all
from playbill_actors.runner.contest import may_change_files
from playbill_actors.runner.kinds.table import KINDS
from playbill_actors.runs.folds import RunFolds
from playbill_actors.runs.options import ProgramInput
from playbill_events.agent import AgentPrompted
from playbill_events.base import HOST, Event
from playbill_events.errors import UsageError
from playbill_events.program import ProgramLoaded
from playbill_events.run import RunNoted
from playbill_events.settings import Settings
from playbill_events.tries import AgentReplaced


def with_best_of(
    settings: Settings, options: ProgramInput, loaded: ProgramLoaded | None
) -> Settings:
    """Where it cannot apply, the option is refused and the setting is left out."""
    tries = settings.best_of if options.best_of is None else options.best_of
    if isinstance(tries, bool) or not 1 <= tries <= MAX_TRIES:
        raise UsageError(f"--best-of takes a whole number from 1 to {MAX_TRIES}, not {tries}.")
    if tries == 1 or (not settings.rules.read_only and _has_work(loaded)):
        return evolve(settings, best_of=tries)
    if options.best_of:
        what = "plan mode" if settings.rules.read_only else loaded.name if loaded else "this run"
        raise UsageError(
            "--best-of is for a program's agent steps that may change files and are no "
            f"conversation, and {what} has none. Try `playbill run -m TEXT --best-of {tries}`."
        )
    return evolve(settings, best_of=1)


def _has_work(loaded: ProgramLoaded | None) -> bool:
    programs = parse_all(loaded, KINDS) if loaded else ()
    return any(
        step.kind == "agent" and not (step.converse or step.options.read_only)
        for program in programs
        if not (program.options.read_only or programs[0].options.read_only)
        for step in every_step(program.steps)
    )


def replacing_agents(folds: RunFolds, options: ProgramInput) -> list[tuple[str, Event]]:
    """For a resume or a fork in the middle of a step: its tries go on from where its agent is."""
    events: list[tuple[str, Event]] = []
    for node in folds.program.flying.values() if (options.best_of or 1) > 1 else ():
        own = isinstance(node.open_effect, AgentPrompted) and not node.contest
        if not (own and node.rival is None and "best_of" not in node.step.given):
            continue
        if not may_change_files(folds.program, node.follows or node):
            continue
        agent, pending = folds.agent_states.agents[node.agent], folds.run.pending.values()
        asks = any(p.actor == agent.path and p.request.kind != "budget" for p in pending)
        if agent.calls or agent.working or asks or agent.background.expects(agent.path):
            text = (
                f"Step {node.path} is in the middle of a call, so it goes on as one try. For "
                f"several, fork --at {node.path}, or at the event before a model.called."
            )
            events.append((HOST, RunNoted(text, "warning")))
        else:
            events.append((agent.path, AgentReplaced()))
    return events
