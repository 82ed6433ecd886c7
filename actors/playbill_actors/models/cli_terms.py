"""A vendor's tool calls in the terms of our tools, for which rules and constraints are written."""

import os
import shlex
from pathlib import Path

from attrs import evolve

from playbill_actors.models.cli_reads import as_reads
from playbill_actors.permissions.rules import parse_rule
from playbill_actors.tools.catalog import offers
from playbill_actors.tools.protocol import ToolContext
from playbill_actors.vendor_clis.calls import Action, ActionKind, CliToolCall
from playbill_events.base import Json
from playbill_events.messages import ToolCall

_OUR_TOOLS: dict[ActionKind, tuple[str, ...]] = {
    "run": ("shell",),
    "read": ("read_file",),
    "write": ("write_file", "edit_file"),
    "edit": ("edit_file", "write_file"),
    "search": ("grep", "read_file"),
    "find": ("glob",),
}
READS: frozenset[ActionKind] = frozenset({"read", "search", "find", "note"})


def reads_by_command(context: ToolContext) -> bool:
    """Whether the step may run no commands, so that those which only read count as reads."""
    withheld = context.rules.read_only or not offers(context.spec, "shell")
    return withheld and not _ruled("run", context)


def actions_of(vendor: CliToolCall, context: ToolContext) -> list[Action]:
    actions: list[Action] = []
    for action in vendor.actions or (Action("other", vendor.name),):
        reads = action.kind == "run" and reads_by_command(context) and as_reads(action.target)
        if reads:
            actions += (evolve(r, target=os.path.join(action.folder, r.target)) for r in reads)
        else:
            actions.append(action)
    return actions


def our_call(call_id: str, action: Action, vendor: CliToolCall, directory: Path) -> ToolCall:
    arguments: dict[str, Json]
    if action.kind != "run":
        # Vendors spell paths in full. Only the text is shortened: the rules follow the links.
        inner = action.target.removeprefix(f"{directory.resolve()}/")
        action = action if inner.startswith(("/", "~")) else evolve(action, target=inner)
    match action.kind:
        case "run":
            elsewhere = os.path.realpath(directory / action.folder) != os.path.realpath(directory)
            move = f"cd {shlex.quote(action.folder)} && " if elsewhere else ""
            arguments = {"command": move + action.target}
        case "read":
            arguments = {"path": action.target}
        case "write":
            arguments = {"path": action.target, "content": action.new}
        case "edit":
            arguments = {"path": action.target, "old": action.old, "new": action.new}
        case "search":
            arguments = {"pattern": action.pattern, "path": action.target or "."}
        case "find":
            folder = "" if action.pattern.startswith("/") else action.target.rstrip("/")
            arguments = {"pattern": f"{folder}/{action.pattern}" if folder else action.pattern}
        case "mcp":
            return ToolCall(call_id, f"mcp__{action.target}", dict(vendor.input))
        case _:
            return ToolCall(call_id, f"cli__{action.target}", dict(vendor.input))
    return ToolCall(call_id, _OUR_TOOLS[action.kind][0], arguments)


def revise(vendor: CliToolCall, was: ToolCall, now: ToolCall, context: ToolContext) -> bool:
    """Have the CLI make the call as a hook rewrote it, if it can."""
    from playbill_actors.hooks.claude_terms import input_of, names_of

    if vendor.revise is None or vendor.name not in names_of(was):
        return False
    typed = context.run_context.secrets.as_typed(now)
    before, after = (input_of(call, context.directory) for call in (was, typed))
    kept = {key: value for key, value in vendor.input.items() if key in after or key not in before}
    vendor.revise(kept | {key: value for key, value in after.items() if value != before.get(key)})
    return True


def constraint(call: ToolCall, action: Action, context: ToolContext) -> str | None:
    """Why the step forbids this call, whatever the permission rules say of it."""
    if not offers(context.spec, call.name):
        return f"This step does not have the tool {call.name}."
    # Our own searches leave out the files that a rule hides. A vendor's cannot be made to.
    if action.kind in ("search", "find") and _ruled(action.kind, context):
        return "A deny rule hides some files, so this search is not allowed. Read files one by one."
    return None


def guarded(context: ToolContext) -> frozenset[ActionKind]:
    """The kinds of action of which at least some are forbidden."""
    spec, rules = context.spec, context.rules
    kinds = {
        kind
        for kind, names in _OUR_TOOLS.items()
        if not offers(spec, names[0]) or _ruled(kind, context)
    }
    bans = (*spec.without, *rules.deny)
    if spec.tools is not None or any(ban.lstrip().startswith(("mcp", "*")) for ban in bans):
        kinds.add("mcp")
    if rules.read_only:
        kinds |= {"run", "write", "edit", "mcp"}
    hooks = context.run_context.run.settings.hooks
    if any((hook.owner, hook.on) == ("policy", "before_tool") for hook in hooks):
        kinds |= {*_OUR_TOOLS, "mcp"}
    return frozenset(kinds)


def _ruled(kind: ActionKind, context: ToolContext) -> bool:
    rules = filter(None, map(parse_rule, context.rules.deny))
    return any(rule.names(name) for rule in rules for name in _OUR_TOOLS[kind])
