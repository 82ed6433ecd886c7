"""Every effect, in one table: its intent, its results, how they are matched, and what it may write.

An effect is work outside the log, such as a model call or a command. Its intent is durable before
the work starts, and a result follows. So an intent with no result was interrupted, or is running.
"""

import json
from collections.abc import Callable
from typing import Any, TypeAlias

from playbill_events import agent, files, forge, hooks, landing, program, tools, triggers
from playbill_events.base import Event, Json
from playbill_events.classes import frozen

EffectKey: TypeAlias = tuple[str, str]
"""The actor for whom an effect works, and what tells it from that actor's other effects."""

WENT_WELL = ("ok", "exited", "returned")
"""The statuses of a result whose work ran to its end."""


@frozen(eq=False)
class EffectKind:
    """One row of the table. Its functions take the intent, unless they say otherwise."""

    name: str
    intent: type[Event]
    results: tuple[type[Event], ...]
    match: Callable[[str, Any], tuple[str, str]] = lambda actor, event: (actor, "")
    """From a record's actor and an intent or a result, the owner and the id that the two share."""
    writes: Callable[[Any], tuple[str, ...] | None] = lambda intent: None
    """The paths that it may write, or None for any."""
    aim: Callable[[Any], tuple[str, str | dict[str, Json]]] | None = None
    """What is called, and with what. An effect with no aim is bookkeeping, and is not listed."""
    goes_on: Callable[[Any], bool] = lambda result: False
    """Whether more results follow this one."""

    def key(self, actor: str, event: Event) -> EffectKey:
        owner, identity = self.match(actor, event)
        return owner, f"{self.name} {identity}"


@frozen(eq=False, kw_only=True)
class StepEffect(EffectKind):
    """The work of a program's step. The runner and the views need only this row to follow it.

    Its result has a `status`: one of `WENT_WELL`, `error`, `timeout`, or after a crash `unknown`.
    """

    aim: Callable[[Any], tuple[str, str | dict[str, Json]]]
    output: Callable[[Any], str]
    """From the result, what it gave or why it failed."""
    status: Callable[[Any], str] = lambda result: result.status


def _by_call(actor: str, event: Any) -> tuple[str, str]:
    return actor, event.call_id


# A model call writes only if its agent was briefed as delegated, and a tool call only what it was
# inspected to write. Both are told by earlier events, so `open_writes` narrows these two rows.
MODEL = EffectKind(
    "model",
    agent.ModelCalled,
    (agent.ModelReplied, agent.ModelFailed),
    aim=lambda called: (called.model, called.purpose),
    goes_on=lambda result: isinstance(result, agent.ModelReplied) and result.stop == "partial",
)
TOOL = EffectKind(
    "tool",
    tools.ToolStarted,
    (tools.ToolFinished, tools.ToolRefused),
    match=_by_call,
    aim=lambda started: (started.name, started.arguments),
)
COMMAND = StepEffect(
    "command",
    program.CommandStarted,
    (program.CommandFinished,),
    aim=lambda started: (started.purpose, started.command),
    output=lambda finished: finished.output,
)
HOOK = EffectKind(
    "hook",
    hooks.HookStarted,
    (hooks.HookFinished,),
    aim=lambda started: (started.on, started.command),
)

EFFECTS = (
    MODEL,
    TOOL,
    HOOK,
    COMMAND,
    StepEffect(
        "call",
        program.CallStarted,
        (program.CallFinished,),
        aim=lambda started: (started.target, started.arguments),
        output=lambda end: json.dumps(end.value) if end.status == "returned" else end.error,
    ),
    StepEffect(
        "forge",
        forge.ForgeCalled,
        (forge.ForgeReplied,),
        writes=lambda called: None if called.action == "read_feedback" else (),
        aim=lambda called: (called.action, called.arguments),
        output=lambda end: json.dumps(end.value) if end.status == "returned" else end.error,
    ),
    EffectKind(
        "job",
        triggers.JobStarted,
        (triggers.JobEnded,),
        match=_by_call,
        writes=lambda job: None if job.kind == "command" else (),
    ),
    EffectKind(
        "report",
        program.ReportStarted,
        (program.ReportFinished,),
        writes=lambda report: (report.file,) if report.file else (),
    ),
    EffectKind(
        "merge",
        files.MergeStarted,
        (files.MergeFinished,),
        match=lambda actor, event: (event.item, ""),
        writes=lambda merge: merge.paths,
    ),
    EffectKind(
        "landing",
        landing.LandingStarted,
        (landing.LandingFinished, landing.LandingRefused),
        writes=lambda started: (),
    ),
)

EFFECT_OF = {cls: kind for kind in EFFECTS for cls in (kind.intent, *kind.results)}
"""By the type of its intent, and of each of its results."""

STEP_INTENTS = {kind.intent: kind for kind in EFFECTS if isinstance(kind, StepEffect)}
STEP_RESULTS = {cls: kind for kind in STEP_INTENTS.values() for cls in kind.results}
