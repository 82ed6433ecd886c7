"""`run_program` and `run_agent`, from each kind of caller."""

import asyncio
import threading

import attrs
import pytest
import trio

import playbill
from playbill import (
    AbortSignal,
    Binding,
    ProgramInput,
    RunConfig,
    RunInput,
    RunOutcome,
    UsageError,
    run_agent,
    run_agent_sync,
    run_program,
    run_program_sync,
)
from tests.support.cli import tool
from tests.support.model_server import ModelServer

WIZARD = """
[outputs]
name = "{{ steps.who.answers.name }}"

[[step]]
id = "who"
ask = [{ id = "name", prompt = "Name?" }]

[[step]]
id = "greet"
agent = "Greet {{ steps.who.answers.name }}."

[[step]]
id = "ship"
gate = "Ship?"
required = true
"""


def wizard(cli):
    options = ProgramInput(install_dir=cli.workspace, binding=Binding(cli.script(["Hello."])))
    return cli.write("wizard.toml", WIZARD), options


class Person:
    def __init__(self, pause):
        self.pause = pause

    async def ask(self, question):
        await self.pause(0)
        return f"answer to {question.id}"

    def confirm_step(self, request):
        return request.step_id == "ship" and request.required


def check_wizard(cli, outcome, progress):
    assert outcome.outcome == "success" == RunOutcome.SUCCESS
    assert (outcome.program_id, outcome.outputs) == ("wizard", {"name": "answer to name"})
    assert [(result.step_id, result.text) for result in outcome.run_results] == [
        ("greet", "Hello.")
    ]
    assert [attrs.asdict(p.event) for p in progress] == cli.events(outcome.run_id)
    assert {p.step_id for p in progress} == {None, "who", "greet", "ship"}
    with pytest.raises(attrs.exceptions.FrozenError):
        outcome.outcome = "failed"


async def test_a_program_runs_under_trio(cli):
    progress, person = [], Person(trio.sleep)
    outcome = await run_program(
        *wizard(cli), interaction=person, workflow=person, on_progress=progress.append
    )
    check_wizard(cli, outcome, progress)


def test_a_program_runs_under_asyncio_with_callbacks_in_the_callers_loop(cli):
    progress, person = [], Person(asyncio.sleep)

    def on_progress(item):
        asyncio.get_running_loop()
        progress.append(item)

    running = run_program(
        *wizard(cli), interaction=person, workflow=person, on_progress=on_progress
    )
    check_wizard(cli, asyncio.run(running), progress)


@pytest.mark.quick
def test_a_program_runs_blocking(cli):
    progress, person = [], Person(trio.sleep)
    outcome = run_program_sync(
        *wizard(cli), interaction=person, workflow=person, on_progress=progress.append
    )
    check_wizard(cli, outcome, progress)


def test_a_callback_that_blocks_or_raises_does_not_hold_the_run_and_still_gets_everything(cli):
    seen = []

    def on_progress(event):
        seen.append(event["seq"])
        if event.seq == 1:
            cli.wait_for("run.finished")
        raise ValueError("mine")

    turns = [tool("glob", pattern="*")] * 80 + ["Done."]
    config = RunConfig("Go.", Binding(cli.script(turns)))
    result = run_agent_sync(config, RunInput(cli.workspace), on_progress=on_progress)
    assert result.outcome == "success"
    assert seen == list(range(1, result.snapshot.events + 1))


async def test_aborting_the_signal_cancels_an_open_question_and_the_run(cli):
    signal, cancelled = AbortSignal(), trio.Event()

    class Absent:
        async def ask(self, question):
            try:
                threading.Thread(target=signal.abort).start()
                await trio.sleep_forever()
            finally:
                cancelled.set()

    outcome = await run_program(*wizard(cli), interaction=Absent(), signal=signal)
    assert (outcome.outcome, outcome.snapshot.pending) == ("aborted", ())
    assert cancelled.is_set()


async def test_a_signal_that_is_already_aborted_lets_nothing_run(cli):
    signal = AbortSignal()
    signal.abort()
    program = cli.write("p.toml", '[[step]]\nid = "a"\nrun = "touch ran"')
    outcome = await run_program(program, ProgramInput(cli.workspace), signal=signal)
    assert outcome.outcome == "aborted" and not (cli.workspace / "ran").exists()


@pytest.mark.parametrize("on_progress", [None, print])
async def test_a_cancelled_call_logs_its_run_as_aborted(cli, on_progress):
    class Canceller:
        async def ask(self, question):
            scope.cancel()
            await trio.sleep_forever()

    with trio.CancelScope() as scope:
        await run_program(*wizard(cli), interaction=Canceller(), on_progress=on_progress)
    assert scope.cancelled_caught
    assert cli.events()[-1]["data"]["outcome"] == "aborted"


def test_a_cancelled_asyncio_task_logs_its_run_as_aborted(cli):
    async def main():
        class Canceller:
            async def ask(self, question):
                task.cancel()
                await asyncio.sleep(600)

        task = asyncio.create_task(run_program(*wizard(cli), interaction=Canceller()))
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert cli.events()[-1]["data"]["outcome"] == "aborted"


@pytest.mark.parametrize("required", ["true", "false"])
async def test_a_workflow_that_raises_or_answers_oddly_gives_no_consent(cli, required):
    text = f'[[step]]\nid = "g"\ngate = "Go?"\nrequired = {required}\n'
    program = cli.write("p.toml", f'{text}[[step]]\nid = "a"\nrun = "touch ran"')
    for confirm in (lambda request: 1 / 0, lambda request: "yes"):
        workflow = type("Workflow", (), {"confirm_step": staticmethod(confirm)})()
        outcome = await run_program(program, ProgramInput(cli.workspace), workflow=workflow)
        assert outcome.outcome != "success" and not (cli.workspace / "ran").exists()


async def test_many_runs_share_a_process_and_keep_their_own_keys_and_folders(cli):
    results = {}

    async def one(number, server):
        class Keys:
            def resolve(self, program_id):
                return f"key-number-{number}"

        options = ProgramInput(
            cli.workspace, message=str(number), binding=Binding("openai/m", server.url)
        )
        results[number] = await run_program("task", options, credentials=Keys())

    with ModelServer(lambda request: f"{request.prompt} {request.key.split('-')[-1]}") as server:
        async with trio.open_nursery() as nursery:
            for number in range(30):
                nursery.start_soon(one, number, server)
    assert {n: r.run_results[0].text for n, r in results.items()} == {
        n: f"{n} {n}" for n in range(30)
    }


@pytest.mark.parametrize("on_progress", [None, print])
async def test_bad_input_raises_one_plain_error_and_stores_no_run(cli, on_progress):
    with pytest.raises(UsageError, match="does not exist"):
        await run_agent(RunConfig("Go."), RunInput(cli.root / "gone"), on_progress=on_progress)
    assert cli.events() == []


async def test_an_actors_crash_is_logged_and_the_run_can_be_resumed(cli, monkeypatch):
    options = ProgramInput(cli.workspace, message="Go.", binding=Binding(cli.script(["Done."])))
    with monkeypatch.context() as patch:
        patch.setattr("playbill_actors.agent.actor.system_prompt", None)
        crashed = await run_program("task", options)
    [event] = cli.events(type="actor.crashed")
    assert (crashed.outcome, event["actor"]) == ("failed", "task/agent")
    assert "TypeError" in event["data"]["traceback"]
    assert (await run_program(None, ProgramInput(resume=crashed.run_id))).outcome == "success"


def test_every_public_name_can_be_imported():
    assert all(getattr(playbill, name) is not None for name in playbill.__all__)
    assert {"DEFAULT_BINDING", "AgentSignals", "TOOL_NAMES", "Task", "main"} <= set(
        playbill.__all__
    )
