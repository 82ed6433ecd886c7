"""The table of step kinds and the table of effects must agree."""

from playbill_actors.programs.language import keys
from playbill_actors.runner.kinds.table import KINDS, WORK
from playbill_events.effects import STEP_INTENTS


def test_each_effect_of_a_step_has_a_kind_that_performs_it_and_no_kind_lacks_its_row():
    assert set(WORK) == set(STEP_INTENTS)


def test_a_kind_is_named_by_a_required_key_and_its_templates_are_keys_of_its_own():
    for name, kind in KINDS.items():
        assert kind.keys[name].required
        assert set(kind.templates) <= set(kind.keys)
        assert not set(kind.keys) & set(keys.STEP)
