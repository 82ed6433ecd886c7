"""A parsed program. Templates stay as their source text until a step needs them."""

import posixpath

from attrs import Factory, frozen

from playbill_events.base import Json
from playbill_events.settings import Budget

MAX_STEPS = 1000
MAX_DEPTH = 16
MAX_PROGRAMS = 100
MAX_FILE_BYTES = 1024 * 1024
MAX_ITEMS = 10_000
MAX_PARALLEL = 256
MAX_ATTEMPTS = 1000


@frozen
class Input:
    name: str
    type: str = "string"
    description: str = ""
    default: Json = None
    """None makes the input required."""
    choices: tuple[Json, ...] = ()


@frozen
class AbortCase:
    match: str
    message: str


@frozen
class Report:
    name: str
    text: str
    file: str = ""


@frozen
class AgentOptions:
    """What a program sets for all of its agents, or a step for its own."""

    model: str = ""
    base_url: str = ""
    rules: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    tools: tuple[str, ...] | None = None
    without: tuple[str, ...] = ()
    read_only: bool = False
    budget: Budget | None = None


@frozen
class Step:
    id: str
    kind: str
    body: Json = ""
    """The value of the key that gives the step its kind."""
    title: str = ""
    when: str = ""
    for_each: str | list[Json] | None = None
    parallel: int | str = 1
    keep_going: bool = False
    worktree: bool | str = False
    env: dict[str, str] = Factory(dict)
    dir: str = ""
    sandbox: bool = False
    until: str = ""
    until_expr: str = ""
    attempts: int | str = 1
    timeout: float | None = None
    ok_codes: tuple[int, ...] | None = (0,)
    """None accepts any."""
    idempotent: bool = False
    advice: str = ""
    """For a health check, what to tell the person when it fails."""
    options: AgentOptions = AgentOptions()
    schema: Json = None
    continues: str = ""
    protect: tuple[str, ...] = ()
    guide_from: str = ""
    converse: bool = False
    required: bool = False
    arguments: dict[str, Json] = Factory(dict)
    steps: tuple["Step", ...] = ()
    link: int = 0
    """For a `program` step, the place of that program among the run's."""

    @property
    def loops(self) -> bool:
        return bool(self.until or self.until_expr)


@frozen
class Program:
    name: str
    file: str
    steps: tuple[Step, ...]
    description: str = ""
    tags: tuple[str, ...] = ()
    inputs: dict[str, Input] = Factory(dict)
    outputs: dict[str, Json] = Factory(dict)
    requires: tuple[Step, ...] = ()
    health: tuple[Step, ...] = ()
    aborts: tuple[AbortCase, ...] = ()
    options: AgentOptions = AgentOptions()
    project: dict[str, str] = Factory(dict)
    reports: tuple[Report, ...] = ()
    outro: str = ""


def every_step(steps: tuple[Step, ...]) -> list[Step]:
    """These steps and those in their groups, in the order of the file."""
    return [each for step in steps for each in (step, *every_step(step.steps))]


def anchored(model: str, workspace: str) -> str:
    """A script's path is relative to the workspace, like any other in a program."""
    backend, _, name = model.strip().partition("/")
    return f"script/{posixpath.join(workspace, name)}" if backend == "script" else model.strip()
