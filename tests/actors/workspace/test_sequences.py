import pytest

from playbill_actors.workspace.replacing import Rescue
from playbill_actors.workspace.undo_plan import UndoPlan
from tests.support.sequences import play


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(40), 207, 266, 281, 318, 454, 798, 1361, 1865])
async def test_no_sequence_of_our_commands_loses_content_or_misreports_it(seed, tmp_path):
    await play(seed, tmp_path)


@pytest.mark.parametrize(
    ("owner", "method", "complaint"),
    [(Rescue, "secure", "is lost|other files"), (UndoPlan, "carry_out", "differs|is lost")],
)
async def test_the_sequences_find_a_planted_fault(owner, method, complaint, tmp_path, monkeypatch):
    monkeypatch.setattr(owner, method, lambda *_: None)
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(40):
            await play(seed, tmp_path / str(seed))
