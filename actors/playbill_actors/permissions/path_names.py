"""A file has several names, and a rule may use any of them."""

import os
from collections.abc import Sequence
from typing import Literal

from playbill_actors.permissions.judging import denying_rule
from playbill_events.tools import Access


def within(root: str, path: str) -> str | None:
    if path == root:
        return "."
    prefix = root.rstrip("/") + "/"
    return path[len(prefix) :] if path.startswith(prefix) else None


def from_home(name: str, home: str | None) -> str:
    """With a leading `~/` spelled out. The home is the run's, which need not be this process's."""
    return home + name[1:] if home and name.startswith("~/") else name


def names_of(real: str, root: str, home: str) -> list[str]:
    """A resolved path as seen from the workspace, in full, and from the user's home."""
    at_home = within(os.path.realpath(home), real) if home else None
    return list(dict.fromkeys(filter(None, (within(root, real), real, at_home and f"~/{at_home}"))))


def denied_name(
    tool: str,
    kind: Literal["read", "write"],
    real: str,
    named: str,
    deny: Sequence[str],
    root: str,
    directory: str,
    home: str,
) -> str | None:
    """The name under which a rule denies a file. `named` is its path with no link followed."""
    inner = within(root, real)
    # A pattern such as `tmp` must not match the folders that lead to the workspace.
    absolute = [rule for rule in deny if "(/" in rule or "(~" in rule]
    for name in (*names_of(real, root, home), within(root, named) or within(directory, named)):
        rules = absolute if inner and name and name.startswith(("/", "~/")) else deny
        if name and denying_rule(tool, [Access(kind, name)], rules):
            return name
    if not inner and (climbing := [rule for rule in deny if "(../" in rule]):
        for name in (os.path.relpath(real, root), os.path.relpath(named, root)):
            if denying_rule(tool, [Access(kind, name)], climbing):
                return name
    return None
