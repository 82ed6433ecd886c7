"""The life of a tool call: inspected, permitted, then started and finished, or refused."""

from typing import Literal, TypeAlias

from attrs import Factory

from playbill_events.base import Blob, Event, Json, stored_as
from playbill_events.classes import frozen
from playbill_events.messages import Guide, Image

ToolStatus: TypeAlias = Literal["ok", "error", "timeout", "cancelled", "unknown"]

ToolMode: TypeAlias = Literal["read", "write", "alone", "agent"]
"""How a call is scheduled.

`read` calls run side by side. So do `agent` calls, which only wait for another agent. A
`write` may change the workspace, so it runs alone and its changes are recorded. `alone` is
for the rest.
"""


@frozen
class Access:
    """One thing that a call would do, as the permission rules see it."""

    kind: Literal["read", "write", "run", "use", "fetch"]
    target: str = ""
    """A resolved path, relative if it is in the workspace, one simple command, or `host:port`."""
    outside: bool = False
    """Whether a path is outside the workspace, or a host outside the public internet."""
    doubt: str = ""
    """Why no pattern can vouch for it, such as a command substitution.

    For a host, it is why `--yes` does not cover it.
    """
    addresses: tuple[str, ...] = ()
    """What a host resolved to, if it was looked up. Only these are connected to."""
    harmless: bool = False
    """Whether a command was found only to read what may be read, so that it needs no rule."""


@stored_as("tool.inspected")
@frozen
class ToolInspected(Event):
    """What a call would touch, found just before it is judged. No access means no permission."""

    call_id: str
    mode: ToolMode = "read"
    accesses: tuple[Access, ...] = ()
    preview: str = ""
    """The command or diff that a person would be shown."""
    error: str = ""
    """Why the call cannot run at all, in words that the model can act on."""
    memo: Json = None
    """The tool's note to itself, for settling the call after a crash."""
    parent_folder: str = ""
    """In a fork, the folder of an earlier run that the call names. Only a person can allow it."""


@stored_as("permission.decided")
@frozen
class PermissionDecided(Event):
    """Whether a call may run, and on whose word."""

    call_id: str
    granted: bool
    by: str
    """`rule`, `--yes`, `read-only`, `accept-edits`, `hook`, `nobody`, or whoever answered."""
    subject: str
    reason: str = ""
    """The rule that matched, or the words that go to the model with a denial."""


@stored_as("tool.refused")
@frozen
class ToolRefused(Event):
    """A call ended without starting."""

    call_id: str
    name: str
    status: Literal["denied", "invalid", "cancelled"]
    output: str


@stored_as("tool.started")
@frozen
class ToolStarted(Event):
    """The intent of a tool call."""

    call_id: str
    name: str
    arguments: dict[str, Json] = Factory(dict)


@stored_as("tool.printed")
@frozen
class ToolPrinted(Event):
    """Output of a call that is still running."""

    call_id: str
    text: str


@frozen
class FileSeen:
    """The state in which an agent read a file, or left it."""

    path: str
    """Resolved, and relative if it is in the workspace."""
    digest: str = ""
    """Of the content. There is none if it could confirm a guess at a secret."""
    stamp: str = ""
    """The file's inode and time, in place of a digest."""
    whole: bool = True
    """Whether the agent has seen all of the content."""


@frozen
class Found:
    """How much a read or a search gave."""

    count: int
    unit: Literal["line", "file"] = "line"
    more: bool = False
    """Whether a search stopped at its limit."""


@stored_as("tool.finished")
@frozen
class ToolFinished(Event):
    """A tool call ended. Exactly one follows each `ToolStarted`."""

    call_id: str
    name: str
    status: ToolStatus
    output: str
    """Exactly what the model is told."""
    images: tuple[Image, ...] = ()
    exit_code: int | None = None
    full: Blob | None = None
    """More of the output, when the model got only its head and tail."""
    seen: FileSeen | None = None
    found: Found | None = None
    guides: tuple[Guide, ...] = ()
    """Those of folders that the agent had not touched before. An `AgentTold` gives it each."""


@frozen
class TaskItem:
    """One line of an agent's list of tasks."""

    text: str
    status: Literal["pending", "in_progress", "completed"] = "pending"


@stored_as("tasks.updated")
@frozen
class TasksUpdated(Event):
    """The agent's whole list of tasks, which replaces the one before."""

    tasks: tuple[TaskItem, ...]
