"""What a frontend written in Python needs: the port, the frames and the commands."""

from playbill.actors.host.frames import (
    Abort,
    Cancel,
    Inject,
    Ready,
    Reply,
    Shutdown,
    Snapshot,
    Submit,
)
from playbill.actors.host.port import FrontendPort, Link, Refused
from playbill.events.base import Record
from playbill.events.requests import RequestOpened
from playbill.hosts.results import event_record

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
