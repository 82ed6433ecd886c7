"""All that a local worker is told when it starts. It may hold secrets, so it is never in a file."""

import json
import sys
from pathlib import Path
from typing import Literal, TypeAlias

from attrs import Factory, asdict

from playbill_actors.config.home import Home
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_hosts.background.registry import Card

Until: TypeAlias = Literal["stopped", "drained", "idle"]
"""When a worker ends: at a signal, when no run is queued or running, or when none waits either."""


@frozen(repr=False)
class Brief:
    """After the card come the options of `playbill worker`."""

    home: Home
    card: Card
    until: Until = "idle"
    answers: dict[str, Json] = Factory(dict)
    tidy: bool = False
    notify: list[str] = Factory(list)
    held: Json = None
    """The environments of a worker that begins afresh, as `Desk.dump` gives them."""

    def encode(self) -> bytes:
        return json.dumps(asdict(self), default=str).encode()

    @classmethod
    def of(cls, data: dict[str, Json]) -> "Brief":
        folders = {name: Path(data["home"][name]) for name in ("data", "config")}
        data = data | {"home": Home(**data["home"] | folders), "card": Card(**data["card"])}
        return cls(**data)


def worker_command(listener: int) -> list[str]:
    return [sys.executable, "-P", "-m", "playbill_hosts.fleet.local", str(listener)]
