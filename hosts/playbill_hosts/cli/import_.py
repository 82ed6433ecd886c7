"""`playbill import`."""

from pathlib import Path

import click

from playbill_actors.runs.importing import check_readable, import_bundle
from playbill_events.bundle.reading import open_bundle
from playbill_events.errors import StoreError
from playbill_events.signing import PublicKey
from playbill_events.store.opening import open_store
from playbill_hosts.api.indexing import index_stored
from playbill_hosts.cli.context import home
from playbill_hosts.cli.evidence import key_option, our_key, size_option
from playbill_hosts.cli.saying import say_next, say_next_for
from playbill_hosts.export.verdict import examine
from playbill_hosts.terminal.hints import hint
from playbill_projections.text import count, one_line


@click.command("import")
@click.argument("path", metavar="BUNDLE", type=click.Path(path_type=Path))
@key_option
@size_option
def command(path: Path, pinned: list[PublicKey], limit: int) -> None:
    """Verify a bundle and bring its run in, to inspect, resume or fork.

    The run brings no authority: no endpoint, grant, MCP server or folder.

    \b
    Example:
      playbill import run.zip --key ci.pub
    """
    with open_bundle(path, limit) as bundle:
        verdict = examine(bundle, our_key(), pinned)
        if verdict.damage:
            raise StoreError(f"{one_line(next(verdict.lines()), 400)} Nothing was imported.")
        check_readable(bundle)
        with open_store(home().store) as store:
            imported = import_bundle(store, bundle)
            index_stored(store, imported.info)
    info, added = imported.info, imported.added
    if not added:
        click.echo(f"Run {info.id} is already here, with every event of the bundle.")
        say_next_for(info.id)
        return
    done = "Imported" if added == info.head else "Fast-forwarded"
    click.echo(f"{done} run {info.id}: {count(added, 'event')}, {info.summary['status']}.")
    for signer in verdict.signers:
        click.echo(f"Signed by {signer}")
    more = ["-m", "TEXT"] * (info.summary["status"] == "success")
    say_next(
        hint("show", info.id, does="says what it did"),
        hint("resume", info.id, "-C", "DIR", "--restore", *more, does="goes on, in a clone"),
        needed=True,
    )
