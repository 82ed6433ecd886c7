"""The workers of a local store. Each has a card and a socket in a private folder beside it.

A worker is alive for as long as its socket takes connections.
"""

import fcntl
import json
import os
import re
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from attrs import asdict

from playbill_actors.config import version
from playbill_actors.config.writing import replacing
from playbill_events.base import Json
from playbill_events.classes import frozen

REPLY_SECONDS = 20.0
_LONGEST_ADDRESS = 100


@frozen
class Card:
    """What a worker says of itself."""

    id: str
    name: str
    slots: int
    release: list[int]


def our_release() -> list[int]:
    """Of two installs of one version, the later counts as newer."""
    installed = os.stat(version.__file__).st_mtime_ns
    return [*map(int, re.findall(r"\d+", version.VERSION)[:3]), installed]


class Registry:
    """Its methods raise OSError."""

    def __init__(self, store: str) -> None:
        self.folder = Path(store).with_name("workers")
        self.used = self.folder / "used"
        """Exists from when work is queued until someone finds that none is left."""

    def live(self) -> list[Card]:
        cards = []
        for path in sorted(self.folder.glob("*.json")):
            try:
                card = Card(**json.loads(path.read_bytes()))
                # A worker that is paused may have no room for one more connection.
                with suppress(BlockingIOError), self._connected(card.id, 0):
                    pass
            except (ConnectionRefusedError, FileNotFoundError, ValueError, TypeError):
                self.strike(path.stem)
            else:
                cards.append(card)
        return cards

    def listen(self) -> tuple[str, socket.socket]:
        """A new worker's id and socket. Others find it once it has shown its card."""
        self._make_folder()
        name, listener = os.urandom(4).hex(), socket.socket(socket.AF_UNIX)
        with self._address(name) as address:
            listener.bind(address)
        listener.listen(1024)
        return name, listener

    def show(self, card: Card) -> None:
        path = self.folder / f"{card.id}.json"
        with replacing(path, path.with_suffix(".new")) as file:
            file.write(json.dumps(asdict(card)).encode())
        self.used.touch()

    def strike(self, name: str) -> None:
        for suffix in ("json", "sock"):
            with suppress(OSError):
                (self.folder / f"{name}.{suffix}").unlink()

    def ask(self, card: Card, message: dict[str, Json]) -> Json:
        with self._connected(card.id, REPLY_SECONDS) as connection:
            connection.sendall(json.dumps(message, default=str).encode())
            connection.shutdown(socket.SHUT_WR)
            with connection.makefile("rb") as replies:
                reply = replies.read()
        try:
            return json.loads(reply)
        except ValueError:
            raise ConnectionResetError("it ended without a reply") from None

    @contextmanager
    def locked(self, name: str, how: int) -> Iterator[None]:
        self._make_folder()
        with (self.folder / name).open("a") as file:
            fcntl.flock(file, how)
            yield

    @contextmanager
    def queueing(self) -> Iterator[None]:
        """Held by whoever is putting runs in the queue. A worker waits for them to finish."""
        with self.locked("door", fcntl.LOCK_SH):
            yield

    @contextmanager
    def undisturbed(self) -> Iterator[None]:
        """Keeps everyone from queueing. Raises BlockingIOError if someone has begun."""
        with self.locked("door", fcntl.LOCK_EX | fcntl.LOCK_NB):
            yield

    def _make_folder(self) -> None:
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)

    @contextmanager
    def _connected(self, name: str, seconds: float) -> Iterator[socket.socket]:
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(seconds)
            with self._address(name) as address:
                connection.connect(address)
            yield connection

    @contextmanager
    def _address(self, name: str) -> Iterator[str]:
        """A socket's address must be short, however deep the home is."""
        path = self.folder / f"{name}.sock"
        folder = os.open(self.folder, os.O_RDONLY)
        try:
            is_long = len(bytes(path)) > _LONGEST_ADDRESS
            yield f"/proc/self/fd/{folder}/{path.name}" if is_long else str(path)
        finally:
            os.close(folder)
