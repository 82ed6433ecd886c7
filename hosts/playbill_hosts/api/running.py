"""Running programs and agents from Python."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from attrs import Factory, asdict, field, fields_dict

from playbill_actors.config.python_tools import naming
from playbill_actors.programs.language.check import check_schema, check_tools
from playbill_actors.programs.language.keys import FilePlace
from playbill_actors.protocol.port import FrontendPort
from playbill_actors.runs.options import ProgramInput as ProgramInput
from playbill_actors.runs.options import check_types
from playbill_events.agent import AgentPrompted
from playbill_events.base import Json, Record
from playbill_events.classes import frozen
from playbill_events.errors import UsageError
from playbill_events.messages import Image
from playbill_events.settings import AgentSpec, Binding, WhenAsked
from playbill_hosts.api.abort import AbortSignal
from playbill_hosts.api.answerers import Interaction, Workflow
from playbill_hosts.api.callers import block_on, run_for_caller
from playbill_hosts.api.driver import Observer, RunDriver
from playbill_hosts.api.results import (
    EventRecord,
    ProgramOutcome,
    ProgramProgress,
    RunResult,
    event_record,
)
from playbill_projections.steps import StepTree

if TYPE_CHECKING:
    from playbill_actors.credentials.protocol import CredentialsProvider


async def run_program(
    program: str | os.PathLike[str] | None,
    input: ProgramInput | None = None,
    *,
    credentials: "CredentialsProvider | None" = None,
    interaction: Interaction | None = None,
    workflow: Workflow | None = None,
    on_progress: Callable[[ProgramProgress], object] | None = None,
    signal: AbortSignal | None = None,
    frontends: Sequence[FrontendPort] = (),
    watchers: Sequence[FrontendPort] = (),
    _observer: Observer | None = None,
) -> ProgramOutcome:
    """Run a program, by name or path, under trio or asyncio. With `input.resume` it may be None.

    A run that fails is an outcome. Bad input raises UsageError before anything runs; a run
    held by another process, RunHeld; a store that cannot commit, StoreError. If the call is
    cancelled, the run is first logged as aborted.

    `on_progress` gets every event in order before the call returns, on the caller's own
    thread, and cannot slow or break the run. `frontends` and `watchers` run under trio, in
    the run's loop; if that is the caller's, `on_progress` moves to a worker thread.
    """
    run_options = input or ProgramInput()
    _expect(run_options, ProgramInput, "ProgramInput(values={...})")
    if on_progress:
        steps = StepTree()

        def report(record: Record) -> None:
            steps.evolve(record)
            step = steps.step_of(record.actor)
            on_progress(
                ProgramProgress(record.run, step.path if step else None, event_record(record))
            )

        _observer = partial(_report_each, report)
    driver = RunDriver(
        None if program is None else os.fspath(program),
        run_options,
        credentials,
        interaction,
        workflow,
        _observer,
        signal,
        frontends,
        watchers,
    )
    return await run_for_caller(driver.run, apart=bool(on_progress and not (frontends or watchers)))


def _report_each(report: Callable[[Record], object], records: list[Record]) -> None:
    for record in records:
        try:
            report(record)
        except Exception:
            logging.getLogger("playbill").exception("on_progress raised; the run goes on")


@frozen
class RunConfig:
    """What a lone agent is to do, and what it may do."""

    prompt: str
    binding: Binding | None = None
    instructions: str = field(default="", kw_only=True)
    """Standing rules for the system prompt."""
    tools: Sequence[str] | None = field(default=None, kw_only=True)
    """The only tools on offer, from TOOL_NAMES and `extra_tools`; by default all."""
    extra_tools: Sequence[Callable[..., Any]] = field(default=(), kw_only=True)
    """Functions marked with `@playbill.tool`."""
    schema: Json = field(default=None, kw_only=True)
    """A JSON Schema for the answer, which is then the result's `data`."""
    yes: bool = field(default=False, kw_only=True)
    allow: Sequence[str] = field(default=(), kw_only=True)
    deny: Sequence[str] = field(default=(), kw_only=True)
    trust_hooks: bool = field(default=False, kw_only=True)
    """Run Claude Code's hooks, even if `playbill trust` has not shown them."""
    sandbox: bool = field(default=False, kw_only=True)
    when_asked: WhenAsked | None = field(default=None, kw_only=True)
    max_calls: int | None = field(default=None, kw_only=True)
    max_tokens: int | None = field(default=None, kw_only=True)
    max_cost: float | None = field(default=None, kw_only=True)
    timeout: float | None = field(default=None, kw_only=True)
    until: str | None = field(default=None, kw_only=True)
    """A command that must pass before the agent is done."""
    patience: float | None = field(default=None, kw_only=True)
    fallback: Sequence[str] = field(default=(), kw_only=True)
    effort: str | None = field(default=None, kw_only=True)
    setup: str | None = field(default=None, kw_only=True)
    """For the folder of a later fork. A lone agent starts in the one that it is given."""
    best_of: int | None = field(default=None, kw_only=True)
    """Tries in separate copies, of which one is kept. The run is then one of the program `task`."""
    notify: Sequence[str] = field(default=(), kw_only=True, repr=False)


@frozen
class RunInput:
    """Where a lone agent works."""

    directory: str | os.PathLike[str] | None = None
    images: Sequence[Image | str | os.PathLike[str]] = field(default=(), kw_only=True)
    run_id: str | None = field(default=None, kw_only=True)
    answers: Mapping[str, Json] = field(default=Factory(dict), kw_only=True, repr=False)
    home: str | os.PathLike[str] | None = field(default=None, kw_only=True)
    environ: Mapping[str, str] | None = field(default=None, kw_only=True, repr=False)


async def run_agent(
    config: RunConfig,
    input: RunInput | None = None,
    *,
    credentials: "CredentialsProvider | None" = None,
    interaction: Interaction | None = None,
    on_progress: Callable[[EventRecord], object] | None = None,
    signal: AbortSignal | None = None,
) -> RunResult:
    """Run one agent with no program. It is a run like any other; see `run_program`."""
    where = input or RunInput()
    _expect(config, RunConfig, 'RunConfig(prompt="...")')
    _expect(where, RunInput, "RunInput(directory=...)")
    _check(config)
    tools = None if config.tools is None else tuple(config.tools)
    spec = AgentSpec(tools=tools, schema=config.schema, instructions=config.instructions)
    # Each field that `ProgramInput` has too is passed on. The images go with the prompt instead.
    given = asdict(config, recurse=False) | asdict(where, recurse=False)
    shared = (given.keys() & fields_dict(ProgramInput).keys()) - {"images"}
    run_options = ProgramInput(where.directory, **{name: given[name] for name in shared})
    observer = on_progress and partial(_report_each, lambda r: on_progress(event_record(r)))
    check_types(shown := ProgramInput(images=where.images))
    images = shown.images if isinstance(shown.images, tuple) else tuple(shown.images)
    prompted = AgentPrompted(config.prompt, spec, images)
    work: AgentPrompted | str = prompted
    if config.best_of not in (None, 1):
        from playbill_actors.runs.lone import as_task

        work, run_options = "task", as_task(prompted, run_options)
    driver = RunDriver(work, run_options, credentials, interaction, None, observer, signal)
    ended = await run_for_caller(driver.run, apart=on_progress is not None)
    kept = next(iter(ended.run_results), None)
    if kept and (work != "task" or ended.outcome == kept.outcome):
        return kept
    return RunResult(ended.run_id, ended.outcome, "", None, ended.failure, ended.snapshot)


def _expect(given: object, wanted: type, example: str) -> None:
    if not isinstance(given, wanted):
        raise UsageError(f"Give a {wanted.__name__}, not a {type(given).__name__}: {example}.")


def _check(config: RunConfig) -> None:
    """Hold a lone agent to what a program's agent step is held to."""
    if not config.prompt.strip():
        raise UsageError("The prompt is empty. Say what the agent should do.")
    if isinstance(config.tools, str):
        raise UsageError("`tools` takes a list, not one string.")
    with naming(config.extra_tools):
        check_tools("tools", config.tools or (), FilePlace("RunConfig"))
    if config.schema is not None:
        check_schema(config.schema, FilePlace("RunConfig"))


def run_program_sync(
    program: str | os.PathLike[str] | None, input: ProgramInput | None = None, **options: Any
) -> ProgramOutcome:
    """`run_program`, blocking. Async callbacks run under trio."""
    return block_on(partial(run_program, program, input, **options))


def run_agent_sync(config: RunConfig, input: RunInput | None = None, **options: Any) -> RunResult:
    """`run_agent`, blocking. Async callbacks run under trio."""
    return block_on(partial(run_agent, config, input, **options))
