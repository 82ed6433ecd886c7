"""Whom an event wakes. Waking everyone for one agent's event would make a fan-out quadratic."""

import pytest

from playbill_actors.runtime.mailboxes import Mailboxes
from playbill_events.agent import ModelStreamed
from playbill_events.base import HOST
from playbill_events.run import InputReceived, RunConfigured, RunNoted
from playbill_events.settings import Settings
from playbill_events.triggers import JobEnded, TimerCancelled, TimerFired


@pytest.mark.parametrize(
    ("actor", "event", "woken"),
    [
        (HOST, InputReceived("1", "Go on."), "ab"),
        (HOST, InputReceived("1", "Go on.", "inject", to="b"), "b"),
        (HOST, InputReceived("1", "Go on.", to="finished"), ""),
        (HOST, InputReceived("1", "A file changed.", "note"), ""),
        (HOST, RunConfigured(Settings("/work"), "ann"), "ab"),
        (HOST, RunNoted("Mind."), ""),
        (HOST, TimerFired("timer-1", "", ""), "ab"),
        ("a", TimerCancelled("timer-1", "a"), "a"),
        ("b", JobEnded("call", "cancelled", None, None), "b"),
        ("a", ModelStreamed("Hel", ""), ""),
    ],
)
def test_an_event_wakes_only_those_whose_decision_it_can_change(actor, event, woken):
    mailboxes = Mailboxes()
    with mailboxes.open("a") as a, mailboxes.open("b") as b:
        mailboxes.wake_for(actor, event)
        waiting = [mailbox.statistics().current_buffer_used for mailbox in (a, b)]
    assert waiting == [name in woken for name in "ab"]
