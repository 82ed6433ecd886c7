"""Which model did what, for the report of a run that fell back."""

from attrs import Factory

from playbill_events.agent import ModelReplied, ModelSwitched
from playbill_events.base import Record
from playbill_events.classes import define
from playbill_events.files import FilesChanged
from playbill_projections.text import count, some_names
from playbill_projections.waits import describe_outage

NAMED = 5


@define
class _Share:
    """One model's part of the work."""

    replies: int = 0
    calls: int = 0
    files: dict[str, None] = Factory(dict)


@define
class ModelShares:
    """A file counts for the model whose call changed it."""

    _shares: dict[str, _Share] = Factory(dict)
    _last: dict[str, _Share] = Factory(dict)
    _switches: int = 0
    _first_switches: list[str] = Factory(list)

    def evolve(self, record: Record) -> None:
        event = record.event
        if isinstance(event, ModelReplied):
            share = self._shares.setdefault(event.message.origin, _Share())
            share.replies += 1
            share.calls += len(event.message.calls)
            self._last[record.actor] = share
        elif isinstance(event, FilesChanged) and event.cause == "effect":
            if record.actor in self._last:
                self._last[record.actor].files |= dict.fromkeys(c.path for c in event.changes)
        elif isinstance(event, ModelSwitched):
            self._switches += 1
            if self._switches <= NAMED:
                self._first_switches.append(f"Event {record.seq}. {describe_outage(event)}")

    def facts(self) -> list[tuple[str, str]]:
        """None unless the run changed its model by itself."""
        if not self._switches:
            return []
        found = [("Switch", said) for said in self._first_switches]
        if self._switches > NAMED:
            found.append(("More switches", f"{self._switches - NAMED:,}"))
        for model, share in self._shares.items():
            work = f"{count(share.replies, 'answered call')}, {count(share.calls, 'tool call')}"
            files = some_names(list(share.files), NAMED) if share.files else "no files"
            found.append(("Done by", f"{model}: {work}; changed {files}"))
        return found
