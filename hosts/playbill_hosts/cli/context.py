"""What commands share: the home, the store and finding a run."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from playbill_actors.config.home import Home
from playbill_events.store.base import Store
from playbill_events.store.opening import find_run, open_store
from playbill_events.store.rows import RunInfo
from playbill_hosts.api.identity import Identity


def identity() -> Identity:
    context = click.get_current_context(silent=True)
    return (context and context.find_object(Identity)) or Identity()


def home() -> Home:
    return Home.locate(os.environ, identity().name)


@contextmanager
def stored_run(
    name: str, *, anywhere: bool = True, folder: Path | None = None
) -> Iterator[tuple[Store, RunInfo]]:
    """`last` is the folder's latest run; for a command that only reads, failing that, any."""
    with open_store(home().store) as store:
        yield store, find_run(store, name, (folder or Path()).resolve(), anywhere=anywhere)


folder_option = click.option(
    "-C",
    "--dir",
    "folder",
    type=click.Path(path_type=Path),
    help="The workspace whose latest run is `last`.",
)
