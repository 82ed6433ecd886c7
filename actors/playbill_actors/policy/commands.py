"""Holds what is no agent's call against a policy: a command line, an attachment, a report."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from playbill_actors.config.attachments import Pictures
from playbill_actors.config.roots import root_of
from playbill_actors.permissions.path_names import denied_name, from_home
from playbill_actors.policy.refusals import call_refusal
from playbill_events.errors import UsageError
from playbill_events.messages import Image
from playbill_events.settings import Policy
from playbill_events.tools import Access
from playbill_projections.policy import deny_rules, sandbox_required_by


def command_refusal(
    policies: Sequence[Policy], command: str, workspace: Path, directory: Path, home: str
) -> str:
    """As for an agent's `shell`. It never quotes the command, which may hold a secret."""
    if not any(map(deny_rules, policies)):
        return ""
    from playbill_actors.permissions.shell_syntax import parse_script

    script = parse_script(command)
    accesses = [Access("run", part, doubt=script.doubt) for part in script.commands or [command]]
    for kind, name in script.files:
        accesses += _denied(policies, "shell", kind, name, workspace, directory, home)
    return call_refusal(policies, "shell", accesses)


def check_command(
    policies: Sequence[Policy], command: str, workspace: Path, directory: Path, home: str
) -> None:
    if refusal := command_refusal(policies, command, workspace, directory, home):
        raise UsageError(f"Permission denied: {refusal}.")


def server_refusal(policies: Sequence[Policy], argv: list[str], workspace: Path, home: str) -> str:
    """For an MCP server that would be started on this machine."""
    if confining := sandbox_required_by(policies):
        return f"it would run outside the sandbox, which the policy {confining} requires"
    return command_refusal(policies, shlex.join(argv), workspace, workspace, home)


def check_attachment(policies: Sequence[Policy], name: str, workspace: Path) -> None:
    home = os.environ.get("HOME", "")
    denied = _denied(policies, "read_file", "read", name, workspace, workspace, home)
    if refusal := call_refusal(policies, "read_file", denied):
        raise UsageError(f"{name} cannot be attached, because of {refusal}.")


def check_pictures(policies: Sequence[Policy], images: Sequence[Image], workspace: Path) -> None:
    for file in images.files if isinstance(images, Pictures) else ():
        check_attachment(policies, str(file), workspace)


def report_refusal(policies: Sequence[Policy], name: str, workspace: Path) -> str:
    """For the file that a program names for its report."""
    confining = sandbox_required_by(policies)
    if confining and not Path(os.path.realpath(workspace / name)).is_relative_to(workspace):
        return f"it is outside the sandbox, which the policy {confining} requires"
    home, path = os.environ.get("HOME", ""), str(workspace / name)
    denied = _denied(policies, "write_file", "write", path, workspace, workspace, home)
    return call_refusal(policies, "write_file", denied)


def _denied(
    policies: Sequence[Policy],
    tool: str,
    kind: Literal["read", "write"],
    name: str,
    workspace: Path,
    directory: Path,
    home: str,
) -> list[Access]:
    if "\0" in name:
        return []
    named = os.path.join(directory, from_home(name, home))
    rules = [rule for policy in policies for rule in deny_rules(policy)]
    places = (str(root_of(workspace, directory)), str(directory), home)
    found = denied_name(
        tool, kind, os.path.realpath(named), os.path.normpath(named), rules, *places
    )
    return [Access(kind, found)] if found else []
