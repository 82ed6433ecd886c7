"""Logs that older code wrote, one for each rule that has changed since.

If one of these tests fails, mend the code, not the log. `make_behaviour_logs.py` adds a log.
"""

import pytest

from playbill_actors.runs.replay import replay
from playbill_events.behaviour import Change
from playbill_events.bundle.reading import open_bundle
from tests.durability.make_behaviour_logs import log_of

each_change = pytest.mark.parametrize("change", Change, ids=lambda change: change.name)


def records_from_before(change):
    assert log_of(change).exists(), "record a log of the old rule with make_behaviour_logs.py"
    with open_bundle(log_of(change)) as bundle:
        return list(bundle.records())


@each_change
def test_a_log_from_before_a_change_replays_as_identical(change):
    records = records_from_before(change)
    assert records[0].event.behaviour < change.since
    assert replay(records).divergence is None


@each_change
def test_the_log_diverges_without_that_one_old_rule(change, monkeypatch):
    records = records_from_before(change)
    monkeypatch.setattr(change, "since", 0)
    assert not replay(records).identical
