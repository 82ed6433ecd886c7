"""What `answer`, `send` and `cancel` share."""

import click
import trio

from playbill_actors.protocol.frames import Command, Inject, Reply, Submit
from playbill_actors.runs.listing import is_a_workers, is_live
from playbill_actors.runs.names import user_name
from playbill_actors.runs.options import ProgramInput
from playbill_actors.runs.variables import way_out
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.background.link import WakingLink, missing_environment
from playbill_hosts.background.registry import Registry
from playbill_hosts.cli.context import home, identity
from playbill_hosts.notices.ledger import lost_urls


def deliver(store: Store, info: RunInfo, command: Command) -> str:
    """Returns how the run will come to act on it."""
    wakes = home().is_local and is_a_workers(info) and isinstance(command, Submit | Inject | Reply)
    wakes = wakes and not store.is_held(info.uid)
    restarts = wakes and not Registry(home().store).live()
    if restarts and (warning := lost_urls(store, [info], ProgramInput(home=home()))):
        click.echo(warning, err=True)
    other = missing_environment(store, info, home()) if wakes else ""
    trio.run(WakingLink(store, info, user_name(), home()).send, command)
    if other:
        return home().worded(f" The run waits. {other} {way_out(info.id)}")
    if is_a_workers(info):
        return " A worker goes on with it."
    return "" if is_live(store, info) else f" `{identity().name} resume {info.id}` goes on."
