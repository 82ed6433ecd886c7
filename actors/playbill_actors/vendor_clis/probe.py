"""Asking an installed CLI what it can do."""

import trio
from attrs import frozen

from playbill_actors.vendor_clis.adapter import Adapter, Environment
from playbill_actors.vendor_clis.child import capture
from playbill_actors.vendor_clis.command import Command

PROBE_SECONDS = 20.0


@frozen
class Probe:
    """Whether a CLI is there, and what it prints for its help and its version."""

    available: bool
    help_text: str
    version_text: str


async def probe(adapter: Adapter, env: Environment) -> Probe:
    texts: dict[tuple[str, ...], str] = {}

    async def ask(*args: str) -> None:
        if printed := await capture(Command(adapter.binary, list(args)), env, PROBE_SECONDS):
            # Some print their help on stderr, where others print warnings.
            texts[args] = printed[0].strip() or printed[1].strip()

    async with trio.open_nursery() as nursery:
        nursery.start_soon(ask, *adapter.help_args)
        nursery.start_soon(ask, "--version")
    return Probe(bool(texts), texts.get(adapter.help_args, ""), texts.get(("--version",), ""))


async def installed_features(adapter: Adapter, env: Environment) -> dict[str, bool]:
    """The features of the installed CLI; those of a current one if it shows no help."""
    command = Command(adapter.binary, list(adapter.help_args))
    help_text = "".join(await capture(command, env, PROBE_SECONDS) or ())
    return adapter.features(help_text if "--" in help_text else "")
