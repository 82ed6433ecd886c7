"""Gives a worker what a run needs and the log must not hold. It passes only through memory."""

import fcntl
import os
import socket
import subprocess
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress

from attrs import Factory, asdict, field

from playbill_actors.config.home import Home
from playbill_actors.policy.locating import VARIABLE, portable
from playbill_actors.reaping.trees import MARK
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.errors import PlaybillError
from playbill_hosts.background.brief import Brief, worker_command
from playbill_hosts.background.registry import Card, Registry, our_release

SLOTS = 4
"""Of a worker for which nobody chose a number."""

LOG, LOG_BYTES = "worker.log", 1 << 20

_spares: dict[str, tuple[str, subprocess.Popen[bytes]]] = {}
"""By store, the id and the process of a worker that `warming_up` holds ready."""


def _unmarked(environ: Mapping[str, str]) -> dict[str, str]:
    """What another run's command queues must not be ended as that command's orphan."""
    return {name: value for name, value in portable(environ).items() if name != MARK}


@frozen
class Handover:
    """One shell's environment, and the answers that were given there in advance."""

    environ: dict[str, str] = field(converter=_unmarked, repr=False)
    answers: dict[str, Json] = field(default=Factory(dict), repr=False)


@contextmanager
def handing(
    home: Home, keys: Sequence[str], handover: Handover, *, first: bool = True
) -> Iterator[None]:
    """Queue runs inside this. A local store then has a worker, which knows their environment.

    The keys are the runs' uids. Without `first`, an environment that the worker has already is
    preferred. Raises PlaybillError before the block, if no worker can be had.
    """
    if not home.is_local:
        yield
        return
    registry = Registry(home.store)
    with ExitStack() as stack:
        # Merely being called makes a worker look at the queue.
        stack.callback(registry.live)
        try:
            stack.enter_context(registry.queueing())
            message = {"do": "keep", "keys": [*keys], "first": first, "handover": asdict(handover)}
            _tell_all(registry, _workers(registry, home, handover), message)
            registry.used.touch()
        except OSError as error:
            raise PlaybillError(
                f"No worker answers, so nothing was queued: {error.strerror or error}. "
                f"{home.data / LOG} has what the last one said."
            ) from None
        yield


def hand_over(home: Home, keys: Sequence[str], handover: Handover, *, first: bool = True) -> None:
    """As `handing`, for runs that are queued already, or by someone else."""
    with handing(home, keys, handover, first=first):
        pass


def wake_worker(home: Home, uids: Sequence[str]) -> None:
    """See that a local store has a worker, which may fall back on this process's environment."""
    hand_over(home, uids, Handover({**os.environ}), first=False)


def _tell_all(registry: Registry, cards: list[Card], message: dict[str, Json]) -> None:
    errors = []
    for card in cards:
        try:
            registry.ask(card, message)
        except OSError as error:
            errors.append(error)
    if len(errors) == len(cards):
        raise errors[0]


def _workers(registry: Registry, home: Home, handover: Handover) -> list[Card]:
    with registry.locked("start", fcntl.LOCK_EX):
        if able := _able(registry):
            return able
        spare = _spares.pop(home.store, None)
        name, process = spare or _spawn(registry, home, handover.environ)
        card = Card(name, f"{socket.gethostname()}:{process.pid}", SLOTS, our_release())
        assert process.stdin
        with process.stdin:
            process.stdin.write(Brief(home, card).encode())
        registry.show(card)
        return [card]


def _able(registry: Registry) -> list[Card]:
    """An older worker is left out: a new one takes over what it holds."""
    return [card for card in registry.live() if card.release >= our_release()]


@contextmanager
def warming_up(home: Home) -> Iterator[None]:
    """A worker loads its code while this process loads its own. If it is not needed, it ends."""
    registry = Registry(home.store)
    with suppress(OSError):
        if home.is_local and not _able(registry):
            _spares[home.store] = _spawn(registry, home, _unmarked(os.environ))
    try:
        yield
    finally:
        if spare := _spares.pop(home.store, None):
            spare[1].kill()
            registry.strike(spare[0])


def _spawn(
    registry: Registry, home: Home, environ: dict[str, str]
) -> tuple[str, subprocess.Popen[bytes]]:
    """The socket is made here, so the worker can be called while it is still starting."""
    name, listener = registry.listen()
    with suppress(FileNotFoundError):
        if (home.data / LOG).stat().st_size > LOG_BYTES:
            (home.data / LOG).replace(home.data / f"{LOG}.old")
    # It serves other shells too. This one's policy is in the log of each run that it queues.
    environ = {key: value for key, value in environ.items() if key != VARIABLE}
    with listener, (home.data / LOG).open("ab") as log:
        process = subprocess.Popen(
            worker_command(listener.fileno()),
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            cwd="/",
            env=environ | _our_python(),
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
    threading.Thread(target=process.wait, daemon=True).start()
    return name, process


def _our_python() -> dict[str, str]:
    """The worker must find its code as this process did, though it starts in another folder."""
    paths = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    return {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, paths))} if any(paths) else {}
