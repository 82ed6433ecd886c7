"""The options of the commands that check a stranger's bundle."""

from pathlib import Path

import click

from playbill_actors.config.reading import read_text
from playbill_events.bundle.reading import MAX_EXPANDED, MIB
from playbill_events.signing import PublicKey, parse_public_keys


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
