"""What the store remembers of notices. Of a URL it has only the fingerprint.

A run that has URLs is marked as *owed* before it does anything, and stays so until it has stopped
and all is sent. So after a crash the marks say which logs to read.
"""

import json
from collections.abc import Collection, Iterable, Sequence

from attrs import Factory, asdict

from playbill_actors.runs.names import new_id
from playbill_actors.runs.options import ProgramInput
from playbill_events.classes import define
from playbill_events.store.base import Store
from playbill_events.store.marks import Marks
from playbill_events.store.rows import RunInfo
from playbill_hosts.notices.urls import fingerprint, urls_of
from playbill_projections.text import some_names

QUIET = 600.0
"""Trouble that comes back within so many seconds is the same trouble."""

NO_URL = (
    "No notice will be sent. The run was given a URL, which is never stored, and there is none "
    "here. Give --notify, or set `notify` in settings.toml."
)


def expect(store: Store, uids: Collection[str], urls: Iterable[str]) -> None:
    """Note that these runs have URLs."""
    if prints := " ".join(map(fingerprint, urls)):
        Marks(store, "notify").set(dict.fromkeys(uids, prints))
        # A new value, so that whoever is just settling the old one leaves this in place.
        Marks(store, "owed").set(dict.fromkeys(uids, new_id()))


def expect_again(store: Store, uid: str) -> bool:
    """Note that a run has been stopped with no writer. Returns whether it has URLs."""
    if has_urls := bool(meant_for(store, uid)):
        Marks(store, "owed").set({uid: new_id()})
    return has_urls


def forget(store: Store, uid: str) -> bool:
    """Note that a run has no URL. Returns whether it had one before."""
    if prints := Marks(store, "notify").get(uid):
        Marks(store, "notify").drop(uid, prints)
    return bool(prints)


def note_success(store: Store, models: Iterable[str], time: float) -> None:
    """Note that these models have served a run to its end, so that their next outage is news."""
    if served := dict.fromkeys(models, str(time)):
        Marks(store, "served").set(served)


def meant_for(store: Store, uid: str) -> set[str]:
    """The fingerprints of the URLs that a run was last given."""
    return set(Marks(store, "notify").get(uid).split())


def lost_urls(store: Store, runs: Sequence[RunInfo], options: ProgramInput) -> str:
    """A warning, if a restart with these options leaves some of the runs without their URLs."""
    had = Marks(store, "notify").all()
    names = [info.id for info in runs if info.uid in had]
    return f"Warning: {some_names(names, 3)}: {NO_URL}" if names and not urls_of(options) else ""


@define
class _Told:
    """Who has had one notice, and for lasting trouble, how long it is known to last."""

    to: list[str] = Factory(list)
    until: float = 0.0


class Sent:
    """The notices of one subject that have gone out. Change it only under the subject's lease."""

    def __init__(self, store: Store, subject: str) -> None:
        self._store, self._subject = store, subject
        self._stored = json.loads(Marks(store, "sent").get(subject) or "{}")
        self._told = {key: _Told(**told) for key, told in self._stored.items()}

    def lacking(
        self, key: str, span: tuple[float, float] | None, model: str, urls: Iterable[str]
    ) -> list[str]:
        """The URLs that are yet to get a notice. The other arguments are fields of `Notice`."""
        told = self._told.setdefault(key, _Told())
        if span:
            served = float((model and Marks(self._store, "served").get(model)) or 0)
            if span[0] > told.until + QUIET or told.until < served < span[0]:
                told.to = []
            told.until = max(told.until, span[1])
        return [url for url in urls if fingerprint(url) not in told.to]

    def add(self, key: str, url: str) -> None:
        self._told[key].to.append(fingerprint(url))

    def save(self) -> None:
        now = {key: asdict(told) for key, told in self._told.items() if told.to}
        if now != self._stored:
            Marks(self._store, "sent").set({self._subject: json.dumps(now)})
            self._stored = json.loads(json.dumps(now))
