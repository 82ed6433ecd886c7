import random

import pytest

from playbill_projections.scores import interval


@pytest.mark.parametrize(
    ("groups", "expected"),
    [
        ([], (0, 1)),
        ([(8, 10)], (0.490, 0.943)),
        ([(1, 1)] * 10, (0.722, 1)),
        ([(1, 1)] * 8 + [(0, 1)] * 2, (0.490, 0.943)),
        # Repeats that only echo each other add nothing.
        ([(5, 5)] * 8 + [(0, 5)] * 2, (0.490, 0.943)),
        ([(4, 5)] * 10, (0.670, 0.888)),
    ],
)
def test_the_interval_is_wilsons_at_the_size_that_the_repeats_are_worth(groups, expected):
    assert interval(groups) == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize("spread", [0.2, 1, 50])
def test_it_holds_the_true_rate_about_as_often_as_it_says(spread):
    dice, held = random.Random(1), 0
    for _ in range(400):
        chances = [dice.betavariate(2 * spread, spread) for _ in range(12)]
        low, high = interval([(sum(dice.random() < p for _ in range(4)), 4) for p in chances])
        held += low <= 2 / 3 <= high
    assert held >= 0.92 * 400
