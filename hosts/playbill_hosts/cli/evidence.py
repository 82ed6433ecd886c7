"""What the commands that take a run or a bundle share."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from zipfile import is_zipfile

import click

from playbill_actors.config.reading import read_text
from playbill_actors.runs.importing import check_readable
from playbill_events.bundle.reading import MAX_EXPANDED, MIB, open_bundle
from playbill_events.errors import UsageError
from playbill_events.evidence import History, StoredHistory
from playbill_events.signing import PublicKey, parse_public_keys
from playbill_hosts.cli.context import home, stored_run
from playbill_hosts.export.verdict import key_of
from playbill_hosts.terminal.hints import Hint, hint


def _read_keys(_context: object, _option: object, paths: tuple[Path, ...]) -> list[PublicKey]:
    return [key for path in paths for key in parse_public_keys(read_text(path), path)]


key_option = click.option(
    "--key",
    "pinned",
    metavar="FILE",
    type=click.Path(path_type=Path),
    multiple=True,
    callback=_read_keys,
    help="A public key, as `playbill key` prints it. Every signer must be among these.",
)

size_option = click.option(
    "--max-size",
    "limit",
    metavar="MIB",
    type=click.IntRange(min=1),
    default=MAX_EXPANDED // MIB,
    show_default=True,
    callback=lambda _context, _option, mebibytes: mebibytes * MIB,
    help="Refuse a bundle that expands past this.",
)


def names_bundle(name: str) -> bool:
    """Whether a RUN|BUNDLE argument is a file. No run's id has a slash."""
    if "/" in name or name.lower().endswith(".zip"):
        return True
    # A file that happens to be called `last`, or like a run, must not hide that run.
    return os.path.isfile(name) and ("." in name or is_zipfile(name))


@contextmanager
def open_history(
    name: str, folder: Path | None, limit: int = MAX_EXPANDED, *, to_read: bool = False
) -> Iterator[History]:
    """A bundle is read without opening the store, so it needs no home.

    With `to_read`, a bundle is refused unless Playbill could have written each of its events.
    """
    if names_bundle(name):
        with open_bundle(Path(name), limit) as bundle:
            if to_read:
                check_readable(bundle)
            yield bundle
    else:
        with stored_run(name, folder=folder) as (store, info):
            yield StoredHistory(store, info)


def look_at(name: str, seq: int) -> Hint:
    """How to see an event of a run or a bundle."""
    if names_bundle(name):
        return hint("import", name, does=f"brings the run in, for `show --at {seq}`")
    return hint("show", name, "--at", seq, does="shows the run at that event")


def our_key() -> PublicKey | None:
    """Settings that name no usable home do not stop a bundle from being checked."""
    try:
        return key_of(home())
    except UsageError:
        return None
