"""Resolves the paths that a model names, and puts them as the permission rules see them."""

import os
from pathlib import Path
from typing import Literal

from playbill_actors.config.roots import root_of
from playbill_actors.permissions.judging import judge
from playbill_actors.tools.protocol import ToolContext, ToolError
from playbill_events.behaviour import BEHAVIOUR
from playbill_events.classes import frozen
from playbill_events.settings import Rules
from playbill_events.tools import Access, ToolInspected


@frozen
class Place:
    """Where a path that a call names leads."""

    path: Path
    """With every link followed."""
    shown: str
    access: Access


def workspace_root(context: ToolContext) -> str:
    roots, folder = context.services.roots, context.spec.dir
    if folder not in roots:
        roots[folder] = str(root_of(context.run_context.workspace, context.directory))
    return roots[folder]


def within(root: str, path: str) -> str | None:
    if path == root:
        return "."
    prefix = root.rstrip("/") + "/"
    return path[len(prefix) :] if path.startswith(prefix) else None


def locate(context: ToolContext, tool: str, kind: Literal["read", "write"], name: str) -> Place:
    if "\0" in name:
        raise ToolError("A path cannot hold a NUL character.")
    home = context.run_context.environ.get("HOME", "")
    if home and (name == "~" or name.startswith("~/")):
        name = home + name[1:]
    named = os.path.join(context.directory, name)
    real = os.path.realpath(named)
    access = access_to(context, tool, kind, real, os.path.normpath(named))
    return Place(Path(real), within(workspace_root(context), real) or real, access)


def access_to(
    context: ToolContext, tool: str, kind: Literal["read", "write"], real: str, named: str
) -> Access:
    """A file has several names, and a rule may use any. The one that a rule speaks of is given."""
    root = workspace_root(context)
    inner = within(root, real)
    outside = inner is None or _is_ours(context, root, real)
    doubt = ""
    if kind == "write" and inner and ".git" in inner.lower().split("/"):
        doubt = "it changes git's own files, which can run commands"
    plain = Access(kind, inner or real, outside, doubt)
    rules = context.rules
    if not (rules.deny or rules.allow):
        return plain

    def spelled(*paths: str | None) -> list[Access]:
        return [Access(kind, path, outside, doubt) for path in dict.fromkeys(paths) if path]

    home = context.run_context.environ.get("HOME")
    at_home = within(os.path.realpath(home), real) if home else None
    names = spelled(inner, real, at_home and f"~/{at_home}")
    # A pattern such as `tmp` must not match the folders that lead to the workspace.
    absolute = tuple(rule for rule in rules.deny if "(/" in rule or "(~" in rule)
    for access in names + spelled(within(root, named) or within(str(context.directory), named)):
        deny = absolute if inner and access.target.startswith(("/", "~/")) else rules.deny
        if judge(tool, [access], Rules(deny=deny), BEHAVIOUR).outcome == "deny":
            return access
    if not inner and (climbing := tuple(rule for rule in rules.deny if "(../" in rule)):
        for access in spelled(os.path.relpath(real, root), os.path.relpath(named, root)):
            if judge(tool, [access], Rules(deny=climbing), BEHAVIOUR).outcome == "deny":
                return access
    allowed = Rules(allow=rules.allow)
    return next(
        (a for a in names if judge(tool, [a], allowed, BEHAVIOUR).outcome == "allow"), plain
    )


def _is_ours(context: ToolContext, root: str, real: str) -> bool:
    """Playbill's own store and keys are no part of a workspace that happens to hold them."""
    folders = context.services.own_folders
    return any(within(folder, real) and not within(folder, root) for folder in folders)


def relocate(
    context: ToolContext, tool: str, name: str, inspected: ToolInspected, *, write: bool = False
) -> Place:
    """The place that was judged. Raises ToolError if a link has since been pointed elsewhere."""
    place = locate(context, tool, "write" if write else "read", name)
    judged = inspected.accesses[0].target if inspected.accesses else place.shown
    if judged not in (place.shown, place.access.target, str(place.path)):
        raise ToolError(f"{name} now leads to {place.shown}, not to {judged}. Nothing was done.")
    return place
