"""`playbill trust`."""

from pathlib import Path

import click

from playbill_actors.config.preferences import update_project
from playbill_actors.runs.settings import existing_folder
from playbill_hosts.cli.context import dir_option, home
from playbill_projections.text import printable


@click.command("trust")
@click.argument("path", required=False, type=click.Path(path_type=Path))
@dir_option("The workspace.")
@click.option("--revoke", is_flag=True, help='Withdraw the trust, and forget its "always" rules.')
def command(path: Path | None, folder: Path | None, revoke: bool) -> None:
    """Accept, for good, a workspace's own settings, programs, subagents and MCP servers.

    They can start processes, widen permissions and choose where your key is sent, so read
    .playbill/ and .mcp.json first.

    \b
    Example:
      playbill trust -C some/repo
    """
    workspace = existing_folder(folder or path or Path())
    update_project(home(), workspace, trusted=not revoke)
    print(printable(f"{workspace} is {'no longer ' * revoke}trusted."))
