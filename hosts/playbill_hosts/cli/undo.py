"""`playbill undo`"""

from pathlib import Path

import click

from playbill_events.errors import UsageError, addressed_to
from playbill_hosts.cli.context import dir_option, home, identity, stored_run
from playbill_hosts.cli.saying import say_next
from playbill_hosts.terminal.hints import hint
from playbill_projections.landing import SHORT
from playbill_projections.text import one_line


@click.command("undo")
@click.argument("run")
@click.option("--to", type=click.IntRange(0), metavar="SEQ", help="Go back to this event only.")
@click.option("--turn", is_flag=True, help="Undo only the last turn that changed files.")
@click.option("--force", is_flag=True, help="Also put back changes that may not be the run's.")
@dir_option("Where the workspace is now, if it has moved.", exists=True, file_okay=False)
def command(run: str, to: int | None, turn: bool, force: bool, folder: Path | None) -> int:
    """Put back the files that a run changed.

    If anyone else has changed one of them since, nothing is touched and the exit code is 1.
    It is also 1 if something could not be put back; the output says what.

    \b
    Examples:
      playbill undo last
      playbill undo last --turn
    """
    import trio

    from playbill_actors.runs.holding import amend
    from playbill_actors.workspace.undo import Undone, undo_files

    if turn and to is not None:
        raise UsageError("Give --to or --turn, not both.")
    with stored_run(run, anywhere=False) as (store, info):
        if folder is None and not info.workspace:
            raise UsageError(f"Run {info.id} was imported. Say with -C where its files are.")
        root = (folder or Path(info.workspace)).resolve()
        landed = (info.summary.get("landing") or {}).get("commit")
        if landed and folder is None and not root.exists():
            raise UsageError(
                f"Run {info.id} has landed, and its worktree is gone. Its changes are in the "
                f"commit {landed[:SHORT]}, which `git revert` takes back."
            )

        async def undo() -> Undone:
            async with amend(store, info, home()) as journal:
                return await undo_files(journal, root, home(), to, turn=turn, force=force)

        undone = trio.run(undo)
    for line in undone.lines:
        click.echo(one_line(addressed_to(identity().name, line), 2000))
    if undone.whole and info.summary.get("calls") and folder is None:
        say_next(hint("resume", info.id, "-m", "TEXT", does="has it try another way"))
    else:
        say_next(hint("diff", info.id, does="shows what is left of its changes"))
    return 0 if undone.whole else 1
