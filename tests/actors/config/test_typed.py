from typing import Annotated, Any, Literal

import pytest
from attrs import frozen

from playbill_actors.config.typed import Before, Misfit, Reader
from playbill_projections.text import suggestion


def positive(number):
    if number <= 0:
        raise ValueError("must be more than zero.")
    return number


@frozen
class Step:
    name: str
    max_tries: Annotated[int, positive] = 1
    mode: Literal["fast", "slow"] | None = None

    def __attrs_post_init__(self):
        if self.mode == "fast" and self.max_tries > 1:
            raise ValueError("a fast step is tried once.")


def bare(value):
    return {"name": value} if isinstance(value, str) else value


@frozen
class Plan:
    steps: tuple[Annotated[Step, Before(bare)], ...] = ()
    last: Step | None = None
    pace: float = 0.0
    quiet: bool = False
    env: dict[str, str] | None = None
    tags: dict[str, str] | None = None
    more: list[Any] | None = None


CLOSED = Reader(suggest=suggestion)


def test_data_that_fits_is_read():
    data = {"steps": ["a", {"name": "b", "max_tries": 2}], "pace": 1, "quiet": None, "more": [{}]}
    assert CLOSED.read(Plan, data) == Plan((Step("a"), Step("b", 2)), pace=1, more=[{}])


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (7, "plan must be an object, with any of: steps, last,"),
        ({"quiet": "false"}, 'plan: "quiet" must be true or false.'),
        ({"pace": True}, 'plan: "pace" must be a number.'),
        ({"steps": "ab"}, 'plan: "steps" must be a list.'),
        ({"more": {"a": 1}}, 'plan: "more" must be a list.'),
        ({"env": [["a", "b"]]}, 'plan: "env" must be an object.'),
        ({"env": {}, "tags": "a"}, 'plan: "tags" must be an object.'),
        ({"env": {"a.b": 1}}, "plan: \"env['a.b']\" must be a string."),
        (
            {"steps": ["a", 7]},
            "plan, step 2 must be an object, with any of: name, max_tries, mode.",
        ),
        ({"steps": [{}]}, 'plan, step 1 needs "name": a string.'),
        ({"last": {"nme": "a"}}, 'plan, last: unknown key "nme". Did you mean "name"?'),
        ({"a\nb": 1}, 'plan: unknown key "a\\nb". Choose from: env, last, more, pace, quiet,'),
        ({"last": {"name": "a", "max_tries": 0}}, 'last: "max_tries" must be more than zero.'),
        ({"last": {"name": "a", "max_tries": 1.5}}, '"max_tries" must be a whole number.'),
        ({"last": {"name": "a", "mode": "fst"}}, '"mode" cannot be "fst". Did you mean "fast"?'),
        ({"last": {"name": "a", "mode": []}}, '"mode" must be one of: fast, slow.'),
        ({"last": {"name": "a", "mode": "fast", "max_tries": 2}}, "plan, last: a fast step is"),
    ],
)
def test_a_misfit_names_its_place_and_the_fix(data, said):
    with pytest.raises(Misfit) as misfit:
        CLOSED.read(Plan, data, "plan")
    assert said in str(misfit.value)


def test_another_party_s_format_may_have_more_keys_in_its_own_spelling():
    reader = Reader(camel_case=True)
    assert reader.read(Step, {"name": "a", "maxTries": 2, "_meta": 1}) == Step("a", 2)
    with pytest.raises(Misfit) as misfit:
        reader.read(Plan, {"steps": [{"name": "a", "maxTries": "2"}]})
    assert misfit.value.path == "steps[0].maxTries"


def test_a_null_can_be_refused():
    with pytest.raises(Misfit, match='"quiet" must be true or false'):
        Reader(keep_nulls=True).read(Plan, {"quiet": None})
