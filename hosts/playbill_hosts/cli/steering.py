"""What `answer`, `send` and `cancel` share."""

import click
import trio

from playbill_actors.protocol.frames import Command, Inject, Reply, Submit
from playbill_actors.runs.listing import is_live
from playbill_actors.runs.names import user_name
from playbill_actors.runs.options import ProgramInput
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.background.link import WakingLink, is_a_workers
from playbill_hosts.background.registry import Registry
from playbill_hosts.cli.context import home, identity
from playbill_hosts.notices.ledger import lost_urls


def deliver(store: Store, info: RunInfo, command: Command) -> None:
    wakes = home().is_local and is_a_workers(info) and isinstance(command, Submit | Inject | Reply)
    restarts = wakes and not Registry(home().store).live()
    if restarts and (warning := lost_urls(store, [info], ProgramInput(home=home()))):
        click.echo(warning, err=True)
    trio.run(WakingLink(store, info, user_name(), home()).send, command)


def what_follows(store: Store, info: RunInfo) -> str:
    """How the run will come to act on what it was sent."""
    if is_a_workers(info):
        return " A worker goes on with it."
    return "" if is_live(store, info) else f" `{identity().name} resume {info.id}` goes on."
