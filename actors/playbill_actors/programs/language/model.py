"""A parsed program. Templates stay as their source text until a step needs them."""

import posixpath
from collections.abc import Callable, Container, Mapping
from typing import Any, TypeAlias

from attrs import Factory

from playbill_actors.programs.language.keys import FilePlace, Keys
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.settings import Budget


@frozen
class Input:
    """A value that the caller of a program may give."""

    name: str
    type: str = "string"
    description: str = ""
    default: Json = None
    """None makes the input required."""
    choices: tuple[Json, ...] = ()


@frozen
class AbortCase:
    """What to tell the person when an agent gives up with these words."""

    match: str
    message: str


@frozen
class Report:
    """A file to write when the run ends."""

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
    role: str = ""
    effort: str = ""


@frozen(eq=False)
class StepForm:
    """What the language needs to know of a kind of step. The runner's `StepKind` is one."""

    name: str
    keys: Keys
    """Its own keys. The one with the kind's name gives a step this kind."""
    templates: tuple[str, ...] = ()
    """Those of its keys whose values are templates, and are checked as such."""
    fields: tuple[str, ...] = ()
    """What later steps can read of its result."""
    result: Callable[[Any], dict[str, Json]] | None = None
    """Their values, from the event that ended its work. By default, that event's own fields."""
    trusted: bool = False
    """Whether its result comes from a person or the program, and so may stand for a secret."""
    spared: Callable[[Any], Container[str]] = lambda ending: ()
    """The secrets for which a result that is not trusted may stand all the same."""
    read: Callable[["Step", FilePlace], None] = lambda step, place: None
    """Refuses what the keys alone let through, whenever the step is parsed."""
    check: Callable[["Step", FilePlace], None] = lambda step, place: None
    """Refuses more, once the step's templates are known to be sound. Not for a logged program."""
    misread: Callable[["Step", list[str]], str] = lambda step, fields: ""
    """What is wrong with a template that reads these nested fields of the step."""


StepForms: TypeAlias = Mapping[str, StepForm]
"""Every kind that a program may use, by name."""


@frozen
class Step:
    """One `[[step]]` table."""

    id: str
    kind: str
    form: StepForm = StepForm("", {})
    given: dict[str, Json] = Factory(dict)
    """The values of its kind's own keys, as they were written."""
    title: str = ""
    when: str = ""
    always: bool = False
    again: bool = False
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
    idempotent: bool = False
    advice: str = ""
    """For a health check, what to tell the person when it fails."""
    options: AgentOptions = AgentOptions()
    schema: Json = None
    continues: str = ""
    protect: tuple[str, ...] = ()
    converse: bool = False
    required: bool = False
    arguments: dict[str, Json] = Factory(dict)
    steps: tuple["Step", ...] = ()
    link: int = 0
    """For a `program` step, the place of that program among the run's."""

    @property
    def body(self) -> Json:
        """The value of the key that gives the step its kind."""
        return self.given.get(self.kind, "")

    @property
    def other_models(self) -> list[str]:
        """Those that its tries and their judge name. An empty one is the usual model."""
        tries = self.given.get("best_of")
        judges = [self.given.get("judge_model", "")] if "judge" in self.given else []
        return [*tries, *judges] if isinstance(tries, list) else judges

    @property
    def loops(self) -> bool:
        return bool(self.until or self.until_expr)


@frozen
class Program:
    """One program file, parsed."""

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
