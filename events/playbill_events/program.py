"""The life of a program and its steps.

Events about the top program carry the path `program`. The rest carry their step's path: `fix`,
an item `upgrade[3]`, a step in a group or sub-program `release/tag`.
"""

from typing import Literal, TypeAlias

from attrs import Factory

from playbill_events.base import Event, Json, stored_as
from playbill_events.classes import frozen

PROGRAM = "program"
"""The actor path of the top program."""

HEALTH, FOLLOW_UP = "health.", "follow-up."
"""How the ids of a program's health checks and follow-ups begin. A number comes next."""

StepStatus: TypeAlias = Literal["success", "failed", "aborted", "skipped", "stopped"]


@frozen
class ProgramSource:
    """One program file, as it was read."""

    name: str
    file: str
    text: str
    links: dict[str, int] = Factory(dict)
    """For each program that this one names, its place in `ProgramLoaded.sources`."""


@frozen
class PlannedStep:
    """A top-level step, as a view lists it before it starts."""

    id: str
    kind: str
    title: str = ""


@stored_as("program.loaded")
@frozen
class ProgramLoaded(Event):
    """Everything that the runner will ever read. A later one replaces the program."""

    name: str
    sources: tuple[ProgramSource, ...]
    """The top program, then every program that it reaches."""
    inputs: dict[str, Json] = Factory(dict)
    """The values that the caller gave."""
    project: dict[str, str] = Factory(dict)
    """What the caller gave in place of detection."""
    overlay: dict[str, Json] = Factory(dict)
    description: str = ""
    tags: tuple[str, ...] = ()
    converses: bool = False
    """Whether a step waits for further messages."""
    needs_model: bool = False
    """Whether an agent step has no model of its own, and so uses the run's."""
    plan: tuple[PlannedStep, ...] = ()
    """The top-level steps, so that a view can show what is to come."""
    forge: Literal["", "talks", "pushes"] = ""
    """Whether a step deals with the forge, and whether one opens a pull request."""
    repeats: bool = False
    """Whether a step is marked `again`, so that a resume has work to do even after a success."""

    @property
    def message(self) -> str:
        """What `-m` gave, if anything."""
        return given if isinstance(given := self.inputs.get("message"), str) else ""


@stored_as("project.detected")
@frozen
class ProjectDetected(Event):
    """What the workspace's own files say about it. What is not known is empty."""

    language: str = ""
    framework: str = ""
    package_manager: str = ""
    test_command: str = ""


@stored_as("program.entered")
@frozen
class ProgramEntered(Event):
    """The top program, or the one that a step calls, begins with these inputs."""

    inputs: dict[str, Json] = Factory(dict)


@stored_as("program.left")
@frozen
class ProgramLeft(Event):
    """The program that a step called has done its steps."""

    outputs: dict[str, Json] = Factory(dict)


@stored_as("step.started")
@frozen
class StepStarted(Event):
    """A step began, or a resume took it up again after it had failed."""

    kind: str
    title: str = ""
    """The author's title; for an item of a fan-out, the item in a few words."""
    items: tuple[Json, ...] | None = None
    """What a fan-out goes over. Each item is then a step of its own."""
    parallel: int = 1
    isolated: bool = False
    """Whether each item works in a copy of the workspace."""
    attempts: int = 1
    contest: bool = False
    """Whether the items are tries, of which one is kept. Each is a model, or empty."""


@stored_as("step.isolated")
@frozen
class StepIsolated(Event):
    """The item works in this folder. With an error, no copy could be made."""

    folder: str = ""
    error: str = ""


@stored_as("step.merging")
@frozen
class StepMerging(Event):
    """The item is done, so its changes go back to the workspace. `MergeFinished` answers."""


@stored_as("step.retried")
@frozen
class StepRetried(Event):
    """The step's check did not pass, so this attempt begins."""

    attempt: int
    reason: str


@stored_as("step.finished")
@frozen
class StepFinished(Event):
    """A step that is skipped, or whose condition is faulty, finishes without having started."""

    status: StepStatus
    reason: str = ""


@stored_as("command.started")
@frozen
class CommandStarted(Event):
    """A placeholder in the command or in `env` stands for the real secret when it runs."""

    command: str
    purpose: Literal["run", "check", "setup"] = "run"
    dir: str = ""
    env: dict[str, str] = Factory(dict)
    timeout: float | None = None
    sandbox: bool = False


@stored_as("command.printed")
@frozen
class CommandPrinted(Event):
    """Output of a command that is still running. `CommandFinished` replaces these pieces."""

    text: str


@stored_as("command.finished")
@frozen
class CommandFinished(Event):
    """Exactly one follows each `CommandStarted`. After a crash its status is `unknown`."""

    status: Literal["exited", "timeout", "error", "unknown"]
    exit_code: int | None = None
    output: str = ""
    """With the status `error`, why the command could not start."""
    stdout: str | None = None
    """Given only where it differs from `output`, which has both streams."""
    truncated: bool = False
    around: str = ""
    """For a check in a subfolder of a repository: the commit that all the files outside the
    workspace were at, before and after it. Empty if some were not committed."""


@stored_as("call.started")
@frozen
class CallStarted(Event):
    """The intent of a `call` step."""

    target: str
    """`module:function`."""
    arguments: dict[str, Json] = Factory(dict)
    dir: str = ""
    env: dict[str, str] = Factory(dict)
    timeout: float | None = None
    sandbox: bool = False


@stored_as("call.finished")
@frozen
class CallFinished(Event):
    """What the function gave. After a crash its status is `unknown`."""

    status: Literal["returned", "error", "unknown"]
    value: Json = None
    error: str = ""


@stored_as("gate.inspected")
@frozen
class GateInspected(Event):
    """What an approval given now would be an approval of."""

    digest: str
    """Covers the workspace's files, the inputs and the flags."""
    changes: str = ""


@stored_as("report.started")
@frozen
class ReportStarted(Event):
    """The intent to write one of the program's reports."""

    name: str
    text: str
    file: str = ""
    """Relative to the workspace. With none, the report is kept in Playbill's own folder."""


@stored_as("report.finished")
@frozen
class ReportFinished(Event):
    """The report is in this file, unless there is an error."""

    file: str
    error: str = ""
