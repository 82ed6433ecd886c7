"""`playbill undo`"""

from pathlib import Path

import click

from playbill_events.errors import UsageError
from playbill_hosts.cli.context import home, stored_run
from playbill_projections.text import one_line


@click.command("undo")
@click.argument("run")
@click.option("--to", type=click.IntRange(0), metavar="SEQ", help="Go back to this event only.")
@click.option("--turn", is_flag=True, help="Undo only the last turn that changed files.")
@click.option(
    "-C",
    "--dir",
    "directory",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Where the workspace is now, if it has moved.",
)
def command(run: str, to: int | None, turn: bool, directory: Path | None) -> None:
    """Put back the files that a run changed.

    If anyone else has changed one of them since, nothing is touched and the exit code is 1.

    \b
    Examples:
      playbill undo last
      playbill undo last --turn
    """
    import trio

    from playbill_actors.runs.holding import amend
    from playbill_actors.workspace.undo import undo_files
    from playbill_actors.workspace.worktrees import leave_branch

    if turn and to is not None:
        raise UsageError("Give --to or --turn, not both.")
    with stored_run(run, anywhere=False) as (store, info):
        if directory is None and not info.workspace:
            raise UsageError(f"Run {info.id} was imported. Say with -C where its files are.")
        root = (directory or Path(info.workspace)).resolve()

        async def undo() -> list[str]:
            async with amend(store, info) as journal:
                return await undo_files(journal, root, to, turn=turn)

        for line in trio.run(undo):
            click.echo(one_line(line, 1000))
        if note := leave_branch(root, home()):
            click.echo(one_line(note, 1000))
