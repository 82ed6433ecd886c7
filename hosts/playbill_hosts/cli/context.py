"""What commands share: the home, the store and finding a run."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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


def named_runs(store: Store, names: Iterable[str], folder: Path | None = None) -> list[RunInfo]:
    """Each once, for a command that acts on them."""
    found = (find_run(store, name, (folder or Path()).resolve(), anywhere=False) for name in names)
    return list({info.uid: info for info in found}.values())


def with_options(options: tuple[Any, ...]) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for each in reversed(options):
            command = each(command)
        return command

    return decorate


def dir_option(help: str, default: str | None = None, **checks: Any) -> Callable[..., Any]:
    """`-C`, which a command receives as `folder`. The checks are those of `click.Path`."""
    kind = click.Path(path_type=Path, **checks)
    return click.option("-C", "--dir", "folder", type=kind, default=default, help=help)


folder_option = dir_option("The workspace whose latest run is `last`.")
