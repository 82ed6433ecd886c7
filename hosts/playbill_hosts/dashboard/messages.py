"""What a widget or screen asks of the one that holds it."""

from textual.message import Message

from playbill_events.store.rows import RunInfo


class Open(Message):
    """Show this run: as it is, or as it was at an event."""

    def __init__(self, info: RunInfo, seq: int | None = None) -> None:
        super().__init__()
        self.info, self.seq = info, seq


class Seek(Message):
    """Travel to this event."""

    def __init__(self, seq: int) -> None:
        super().__init__()
        self.seq = seq
