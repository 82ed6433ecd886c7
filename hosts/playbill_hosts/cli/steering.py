"""What `answer`, `send` and `cancel` share."""

import sys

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
from playbill_hosts.cli.saying import say, say_next
from playbill_hosts.notices.ledger import lost_urls
from playbill_hosts.terminal.hints import hint


def deliver(store: Store, info: RunInfo, command: Command) -> str:
    """Returns what keeps the run's worker from acting on it, if anything does."""
    wakes = home().is_local and is_a_workers(info) and isinstance(command, Submit | Inject | Reply)
    wakes = wakes and not store.is_held(info.uid)
    restarts = wakes and not Registry(home().store).live()
    if restarts and (warning := lost_urls(store, [info], ProgramInput(home=home()))):
        say(warning)
    other = missing_environment(store, info, home()) if wakes else ""
    trio.run(WakingLink(store, info, user_name(), home()).send, command)
    return other


def acknowledge(store: Store, info: RunInfo, done: str, obstacle: str) -> None:
    """Say that something was delivered, and how the run will come to act on it."""
    if obstacle:
        print(home().worded(f"{done} The run waits. {obstacle} {way_out(info.id)}"))
    elif is_a_workers(info) or is_live(store, info):
        print(f"{done} A worker goes on with it." if is_a_workers(info) else done)
        say_next(hint("watch", info.id, does="follows it"))
    else:
        # This is how a script learns that the run needs a resume.
        way = f" `{identity().name} resume {info.id}` goes on."
        print(done if sys.stdout and sys.stdout.isatty() else done + way)
        say_next(hint("resume", info.id, does="goes on with it"))
