"""Which effects may be writing files at an event. Where none is, the log knows the files."""

import posixpath
from collections.abc import Iterable

from attrs import Factory

from playbill_events.agent import AgentBriefed, AgentPrompted
from playbill_events.base import Event, Record
from playbill_events.classes import define
from playbill_events.effects import EFFECT_OF, MODEL, TOOL, EffectKey, EffectKind
from playbill_events.files import CopyOpened, MergeFinished
from playbill_events.program import StepFinished
from playbill_events.run import RunFinished
from playbill_events.tools import PermissionDecided, ToolInspected
from playbill_events.triggers import JobEnded, Scheduled, TimerFired
from playbill_projections.folding import folds_of

_Reach = frozenset[str] | None
"""The files that an effect may change; None for any."""


@define
class Writes:
    """The one answer to "is a write in flight?", for resumes, forks, undo and diffs."""

    open: dict[EffectKey, _Reach] = Factory(dict)
    copies: dict[str, tuple[int, MergeFinished | None]] = Factory(dict)
    """For each unfinished item with a copy of its own: where that was opened, and its merge."""
    _inspected: dict[EffectKey, _Reach] = Factory(dict)
    _delegated: set[str] = Factory(set)
    _folders: dict[str, str] = Factory(dict)

    def evolve(self, record: Record) -> None:
        event = record.event
        if kind := EFFECT_OF.get(type(event)):
            if type(event) is kind.intent:
                self._begin(kind, record.actor, event)
            elif (self.open or self._inspected) and not kind.goes_on(event):
                self.open.pop(key := kind.key(record.actor, event), None)
                self._inspected.pop(key, None)
        if fold := _FOLDS.get(type(event)):
            fold(self, record, event)

    @property
    def writer(self) -> str | None:
        """An actor with an effect in flight that may change files."""
        return next((actor for actor, _ in self.open), None)

    @property
    def unrecorded(self) -> bool:
        """Whether an open effect may have changed files that the log does not show."""
        return any(paths is None or paths for paths in self.open.values())

    def reach(self) -> _Reach:
        """The files that the open effects may change; None for any."""
        known = [paths for paths in self.open.values() if paths is not None]
        return frozenset().union(*known) if known and len(known) == len(self.open) else None

    def _begin(self, kind: EffectKind, actor: str, intent: Event) -> None:
        if kind is TOOL:
            if self._inspected and (key := kind.key(actor, intent)) in self._inspected:
                self.open[key] = self._inspected.pop(key)
        elif kind is not MODEL or actor in self._delegated:
            paths = kind.writes(intent)
            if paths != ():
                reach = None if paths is None else frozenset(map(posixpath.normpath, paths))
                self.open[kind.key(actor, intent)] = reach

    def _on_inspect(self, record: Record, event: ToolInspected) -> None:
        if event.mode == "write":
            self._inspected[TOOL.key(record.actor, event)] = self._reach_of(record.actor, event)

    def _on_prompt(self, record: Record, event: AgentPrompted) -> None:
        self._folders[record.actor] = event.spec.dir

    def _on_brief(self, record: Record, event: AgentBriefed) -> None:
        (self._delegated.add if event.delegated else self._delegated.discard)(record.actor)

    def _on_stop(self, record: Record, event: RunFinished) -> None:
        # A writer that stops in good order has recorded what its commands left.
        self.open = {key: paths or frozenset() for key, paths in self.open.items()}

    def _on_copy(self, record: Record, event: CopyOpened) -> None:
        self.copies[event.item] = (record.seq, None)

    def _on_merge(self, record: Record, event: MergeFinished) -> None:
        self.copies[event.item] = (self.copies.get(event.item, (record.seq, None))[0], event)

    def _on_end_step(self, record: Record, event: StepFinished) -> None:
        self.copies.pop(record.actor, None)

    def _reach_of(self, actor: str, event: ToolInspected) -> _Reach:
        if not event.accesses or any(access.kind != "write" for access in event.accesses):
            return None
        # A target is relative to the workspace, or to the agent's own folder in it.
        return frozenset(
            posixpath.normpath(posixpath.join(folder, access.target))
            for access in event.accesses
            for folder in ("", self._folders.get(actor, ""))
        )


_FOLDS = folds_of(Writes)


def quiet_point(records: Iterable[Record], seq: int) -> int:
    """The last event up to `seq` after which no write is in flight, nor waits in a copy."""
    writes, quiet = Writes(), 0
    for record in records:
        if record.seq > seq:
            break
        writes.evolve(record)
        if not (writes.open or writes.copies or _opens_a_pair(record.event)):
            quiet = record.seq
    return quiet


def _opens_a_pair(event: Event) -> bool:
    """Whether the next event may belong with this one. No crash parts them, so no fork may."""
    is_child = isinstance(event, AgentPrompted) and bool(event.spec.parent)
    return is_child or isinstance(event, PermissionDecided | Scheduled | TimerFired | JobEnded)
