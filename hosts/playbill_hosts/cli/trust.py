"""`playbill trust`."""

import os
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import click

from playbill_actors.config.preferences import read_preferences, read_project, update_project
from playbill_actors.config.repository_rules import SETTINGS_FILE
from playbill_actors.config.roots import existing_folder
from playbill_actors.hooks.claude_files import read_claude_hooks
from playbill_actors.hooks.finding import fingerprint, unsupported_lines
from playbill_events.errors import UsageError, quoted
from playbill_events.settings import Hook
from playbill_hosts.cli.context import dir_option, home
from playbill_hosts.cli.saying import say_next
from playbill_hosts.terminal.hints import hint
from playbill_projections.text import printable


@click.command("trust")
@click.argument("path", required=False, type=click.Path(path_type=Path))
@dir_option("The workspace.")
@click.option(
    "--revoke", is_flag=True, help='Withdraw the trust, and forget its "always" rules and hooks.'
)
def command(path: Path | None, folder: Path | None, revoke: bool) -> None:
    """Accept, for good, a workspace's own settings, programs, subagents and MCP servers.

    They can start processes, widen permissions and choose where your key is sent, so read
    .playbill/ and .mcp.json first.

    It also shows Claude Code's hooks, yours and the workspace's, which then run there for as long
    as they stay the same.

    \b
    Example:
      playbill trust -C some/repo
    """
    workspace = existing_folder(folder or path or Path())
    if revoke:
        update_project(home(), workspace, trusted=False)
    else:
        update_project(home(), workspace, trusted=True, hooks=_show_hooks(workspace))
    print(printable(f"{workspace} is {'no longer ' * revoke}trusted."))
    there = ["-C", str(workspace)] * (workspace != Path.cwd())
    if revoke:
        say_next(hint("trust", *there, does="accepts it again"))
    else:
        say_next(hint("programs", *there, does="lists what can run there"))


def _show_hooks(workspace: Path) -> tuple[str, ...]:
    """Returns the fingerprints of Claude Code's."""
    found = read_claude_hooks(workspace, os.environ, own=True)
    if found.errors:
        raise UsageError(found.errors[0])
    hooks = [*read_preferences(workspace / SETTINGS_FILE).hooks, *found.hooks]
    before = read_project(home(), workspace).hooks if found.hooks else ()
    for line in (*_listed(hooks, before), *unsupported_lines(found, workspace)):
        print(printable(line))
    return tuple(map(fingerprint, found.hooks))


def _listed(hooks: Sequence[Hook], before: Sequence[str]) -> Iterator[str]:
    """Each command is shown whole, and none of its lines can pass for a heading."""
    for source, its_own in groupby(hooks, lambda hook: hook.source):
        yield f"These hooks of {source} will run:"
        for hook in its_own:
            is_new = hook.claude and before and fingerprint(hook) not in before
            matching = f" for {quoted(hook.match)}" if hook.match else ""
            yield f"  {hook.on}{matching}{' (new or changed)' if is_new else ''}"
            yield from (f"    | {line}" for line in hook.run.splitlines())
