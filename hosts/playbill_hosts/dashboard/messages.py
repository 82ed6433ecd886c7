"""What a widget or screen asks of the one that holds it."""

from textual.message import Message

from playbill_events.store.rows import RunInfo


class Open(Message):
    """Show this run."""

    def __init__(self, info: RunInfo) -> None:
        super().__init__()
        self.info = info


class Seek(Message):
    """Travel to this event."""

    def __init__(self, seq: int) -> None:
        super().__init__()
        self.seq = seq
