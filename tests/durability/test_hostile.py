"""A slice of `tests/benchmarks/hostile.py`: a run finishes, or says truly why not."""

import pytest

from playbill_actors.agent import patience
from playbill_actors.models.dialect import ReplyReader
from playbill_events.agent import TurnFinished
from tests.support.hostility import play


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(30), 906, 938])
def test_a_run_under_a_hostile_vendor_ends_well(tmp_path, seed):
    play(tmp_path, seed)


def test_the_simulation_notices_a_cut_reply_that_is_taken_for_whole(tmp_path, monkeypatch):
    reply = ReplyReader.reply

    def trusting(reader):
        reader.stop = reader.stop or "end"
        return reply(reader)

    monkeypatch.setattr(ReplyReader, "reply", trusting)
    with pytest.raises(AssertionError, match="false success"):
        for seed in range(30):
            play(tmp_path / str(seed), seed)


def test_the_simulation_notices_a_run_that_gives_up_for_no_reason(tmp_path, monkeypatch):
    monkeypatch.setattr(patience, "after_failure", lambda *_: TurnFinished("failed", "No."))
    with pytest.raises(AssertionError, match="Nothing was wrong|is not the reason"):
        for seed in range(30):
            play(tmp_path / str(seed), seed)
