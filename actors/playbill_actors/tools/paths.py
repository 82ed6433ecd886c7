"""Resolves the paths that a model names, and puts them as the permission rules see them."""

import os
from pathlib import Path
from typing import Literal

from playbill_actors.config.roots import root_of
from playbill_actors.permissions.judging import judge
from playbill_actors.permissions.path_names import denied_name, names_of, within
from playbill_actors.tools.protocol import ToolContext, ToolError
from playbill_events.behaviour import BEHAVIOUR
from playbill_events.classes import frozen
from playbill_events.settings import Rules
from playbill_events.tools import Access, ToolInspected
from playbill_projections.policy import deny_rules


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

    home, directory = context.run_context.environ.get("HOME", ""), str(context.directory)
    # A rule that the person adds must not hide the name by which a policy denies the file.
    policies = context.run_context.run.settings.policies
    for deny in (*map(deny_rules, policies), rules.deny):
        if name := denied_name(tool, kind, real, named, deny, root, directory, home):
            return Access(kind, name, outside, doubt)
    names = [Access(kind, name, outside, doubt) for name in names_of(real, root, home)]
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
