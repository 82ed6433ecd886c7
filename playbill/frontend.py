"""What a frontend written in Python needs: the port, the frames and the commands."""

from playbill_actors.protocol.frames import (
    Abort,
    Cancel,
    Inject,
    Ready,
    Reply,
    Shutdown,
    Snapshot,
    Submit,
)
from playbill_actors.protocol.port import FrontendPort, Link, Refused
from playbill_events.base import Record
from playbill_events.requests import RequestOpened
from playbill_hosts.api.results import event_record

__all__ = [
    "Abort",
    "Cancel",
    "FrontendPort",
    "Inject",
    "Link",
    "Ready",
    "Record",
    "Refused",
    "Reply",
    "RequestOpened",
    "Shutdown",
    "Snapshot",
    "Submit",
    "event_record",
]
