"""What a host has done for it: the program or the lone agent, after putting a resume in order."""

import trio

from playbill.actors.agent import entry
from playbill.actors.machine import LONE_AGENT, Machine
from playbill.actors.opening import new_id
from playbill.actors.program.runner import Runner
from playbill.actors.session import Session
from playbill.actors.stage import Stage
from playbill.events.agent import AgentPrompted
from playbill.events.base import HOST
from playbill.events.requests import RequestClosed
from playbill.events.run import Failure, InputReceived, RunFinished, RunNoted, RunOutcome
from playbill.projections.text import some_names

NAMED_FILES = 30


async def catch_up(stage: Stage, session: Session) -> None:
    """End the last writer's orphans, and find out what happened to the files meanwhile."""
    from playbill.actors.process import end_orphans

    run, journal = stage.run, stage.journal
    if session.crashed:
        await end_orphans(run.uid)
    for held in list(run.pending.values()):
        if held.request.kind == "budget":
            journal.append(held.actor, RequestClosed(held.request.id, "withdrawn"))
    if changed := await stage.files.catch_up(session.machine.writing):
        text = f"These files changed while the run was stopped: {some_names(changed, NAMED_FILES)}."
        note = InputReceived(new_id(), text, "note", source="playbill")
        journal.append(HOST, RunNoted(text, "warning"), note)


async def do_work(stage: Stage, session: Session) -> RunFinished:
    machine = session.machine
    if machine.loaded is None:
        return await _lone_agent(stage, machine)
    if machine.loaded.converses and machine.run.result and not machine.cast.active:
        # A finished conversation was reopened: there is nothing to run until someone speaks.
        while stage.run.settings.listening and not stage.run.inputs:
            await stage.journal.news.wait()
    await Runner(stage, machine.program).run()
    result = machine.run.result
    assert result
    return RunFinished(result.outcome, result.failure, result.reason)


async def _lone_agent(stage: Stage, machine: Machine) -> RunFinished:
    agent = machine.cast.agents[LONE_AGENT]
    if agent.finished and (agent.finished.status != "success" or stage.run.inputs):
        stage.journal.append(LONE_AGENT, AgentPrompted("", agent.spec))
    await trio.lowlevel.checkpoint()
    finished = await entry.work(stage, LONE_AGENT)
    outcome = RunOutcome(finished.status)
    if outcome == RunOutcome.SUCCESS:
        return RunFinished(outcome)
    return RunFinished(outcome, Failure(None, stage.run.seq, finished.error), finished.error)
