"""What a host has done for it: the program or the lone agent, after putting a resume in order."""

from contextlib import suppress
from pathlib import Path

import trio

from playbill_actors.agent.entry import Agents
from playbill_actors.clouds.catalog import vendor_of
from playbill_actors.config.reading import read_text
from playbill_actors.models.choose import check_key
from playbill_actors.policy.refusals import backend_refusal
from playbill_actors.programs.find import is_built_in
from playbill_actors.programs.language.keys import MAX_FILE_BYTES
from playbill_actors.runner.models import ONE_MODEL, Forecast
from playbill_actors.runner.runner import Runner
from playbill_actors.runner.state import ProgramState
from playbill_actors.runs.folds import LONE_AGENT, RunFolds
from playbill_actors.runs.holding import HeldRun
from playbill_actors.runs.names import new_id
from playbill_actors.runtime.context import RunContext
from playbill_actors.runtime.journal import Journal
from playbill_actors.secrets.known import Secrets
from playbill_events.agent import AgentPrompted
from playbill_events.base import HOST
from playbill_events.errors import PlaybillError, UsageError
from playbill_events.program import ProgramLoaded
from playbill_events.requests import RequestClosed
from playbill_events.run import Failure, InputReceived, RunFinished, RunNoted, RunOutcome
from playbill_events.settings import Binding
from playbill_projections.text import some_names

NAMED_FILES = 30


async def catch_up(context: RunContext, held_run: HeldRun) -> None:
    """End the last writer's orphans, and find out what happened to the files meanwhile."""
    from playbill_actors.processes.commands import end_orphans
    from playbill_actors.processes.setup import settle_setup

    run, journal = context.run, context.journal
    if held_run.crashed:
        await end_orphans(run.uid)
    if run.setup.running:
        await settle_setup(context)
    withdraw_budgets(journal)
    writes = held_run.folds.files.writes
    reach = writes.reach() if writes.writer else frozenset()
    if not held_run.files_as_logged and (changed := await context.files.catch_up(writes.writer)):
        text = _tell_of(changed, reach)
        note = InputReceived(new_id(), text, "note", source="playbill")
        journal.append(HOST, RunNoted(text, "warning"), note)
    # A log from another machine must not choose files to be read.
    loaded = None if run.imported or run.queued else held_run.folds.loaded
    if loaded and (edited := await trio.to_thread.run_sync(_edited, loaded, held_run.secrets)):
        text = (
            f"{edited} has changed, but the run keeps the program in its log. "
            f"To use the file, resume with --program {loaded.sources[0].file}."
        )
        journal.append(HOST, RunNoted(text, "warning"))


def _tell_of(changed: list[str], reach: frozenset[str] | None) -> str:
    """`reach` has the files that the interrupted effects may have written; None for any."""
    own = [path for path in changed if reach is None or path in reach]
    others = [path for path in changed if reach is not None and path not in reach]
    groups = {
        "were changed by the work that was cut short, or after it": own,
        "changed while the run was stopped": others,
    }
    return " ".join(
        f"These files {how}: {some_names(paths, NAMED_FILES)}."
        for how, paths in groups.items()
        if paths
    )


def withdraw_budgets(journal: Journal) -> None:
    """The run is to go on, maybe with larger ones. One that is still spent is asked for again."""
    for held in list(journal.run.pending.values()):
        if held.request.kind == "budget":
            journal.append(held.actor, RequestClosed(held.request.id, "withdrawn"))


def _edited(loaded: ProgramLoaded, secrets: Secrets) -> str:
    for source in loaded.sources:
        path = Path(source.file)
        if is_built_in(source.file):
            continue
        with suppress(UsageError, OSError):
            if path.is_file() and secrets.redact(read_text(path, MAX_FILE_BYTES)) != source.text:
                return source.file
    return ""


async def prepare_folder(context: RunContext) -> RunFinished | None:
    """Run the setup command if the workspace still needs it. If it fails, so does the run."""
    if not context.run.owes_setup:
        return None
    from playbill_actors.processes.setup import set_up

    why = await set_up(context)
    return RunFinished(RunOutcome.FAILED, Failure(None, context.run.seq, why), why) if why else None


async def do_work(context: RunContext, held_run: HeldRun, agents: Agents) -> RunFinished:
    folds = held_run.folds
    if folds.loaded is None:
        return await _lone_agent(context, folds, agents)
    if folds.loaded.converses and folds.run.result and not folds.agent_states.active:
        # A finished conversation was reopened: there is nothing to run until someone speaks.
        while context.run.settings.listening and not context.run.has_messages:
            await context.journal.committed.wait()
    await _warn_of_missing_keys(context, folds.program, fresh=held_run.first_seq == 1)
    await Runner(context, folds.program, agents).run()
    result = folds.run.result
    assert result
    return RunFinished(result.outcome, result.failure, result.reason)


async def _warn_of_missing_keys(context: RunContext, state: ProgramState, *, fresh: bool) -> None:
    """A key is needed only at its step, but the person should not learn of it an hour in."""
    settings, nodes = context.run.settings, state.tree.nodes
    if not state.loaded or state.tree.root.outcome or settings.flags.get(ONE_MODEL):
        return

    def is_over(path: str) -> bool:
        return path in nodes and nodes[path].ended is not None

    ahead = Forecast(state.programs, settings, is_over).models(state.loaded.inputs)
    next_step = next((step.id for step in state.programs[0].steps if not is_over(step.id)), "")
    for binding, path in ahead.items():
        if refusal := backend_refusal(settings.policies, binding.model):
            text = f"Step {path} cannot call its model. {refusal}"
            context.journal.append(HOST, RunNoted(text, "warning"))
            continue
        # Opening a new run checks its own model, and the next step will speak for itself.
        if (fresh and binding == settings.binding) or path == next_step:
            continue
        try:
            await trio.to_thread.run_sync(check_key, binding, context.environ, context.home)
        except UsageError as error:
            if not await _is_provided(context, binding):
                text = f"The run will stop if it reaches step {path}. {error}"
                context.journal.append(HOST, RunNoted(context.home.worded(text), "warning"))


async def _is_provided(context: RunContext, binding: Binding) -> bool:
    """Whether a caller's credentials hold the key that the environment lacks."""
    with suppress(PlaybillError):
        if vendor := vendor_of(binding.model, context.home):
            url = vendor.base_url(binding.base_url, context.environ, context.home)
            return bool(
                await context.keys(vendor.account, vendor.key_variable(context.environ), url)
            )
    return False


async def _lone_agent(context: RunContext, folds: RunFolds, agents: Agents) -> RunFinished:
    agent = folds.agent_states.agents[LONE_AGENT]
    more = context.run.inputs or agent.checking.is_owed(agent.spec)
    if agent.finished and (agent.finished.status != "success" or more):
        context.journal.append(LONE_AGENT, AgentPrompted("", agent.spec))
    await trio.lowlevel.checkpoint()
    finished = await agents.work(LONE_AGENT)
    outcome = RunOutcome(finished.status)
    if outcome == RunOutcome.SUCCESS:
        return RunFinished(outcome)
    return RunFinished(outcome, Failure(None, context.run.seq, finished.error), finished.error)
