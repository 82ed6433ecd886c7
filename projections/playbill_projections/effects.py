"""Pairs each intent with its result, by the table in `playbill_events.effects`."""

from typing import Any

from attrs import Factory

from playbill_events.base import Record
from playbill_events.classes import define, frozen
from playbill_events.effects import EFFECT_OF, EffectKey, EffectKind


@frozen
class Began:
    """An intent was logged."""

    kind: EffectKind
    key: EffectKey
    record: Record

    @property
    def aim(self) -> tuple[str, Any]:
        return self.kind.aim(self.record.event) if self.kind.aim else ("", "")


@frozen
class Ended:
    """A result was logged."""

    kind: EffectKind
    key: EffectKey
    result: Any
    began: Began | None
    """None for a tool call that was refused, and for each reply of a vendor CLI after its first."""


@define
class Effects:
    """Folds in place, and holds only the effects that have had no result."""

    open: dict[EffectKey, Began] = Factory(dict)

    def evolve(self, record: Record) -> Began | Ended | None:
        event = record.event
        if (kind := EFFECT_OF.get(type(event))) is None:
            return None
        key = kind.key(record.actor, event)
        if type(event) is not kind.intent:
            return Ended(kind, key, event, self.open.pop(key, None))
        began = self.open[key] = Began(kind, key, record)
        return began
