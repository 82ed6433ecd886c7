import pytest

from playbill_events.requests import RequestAnswered, RequestClosed, RequestOpened, Settlement
from playbill_projections.folding import folds_of


def test_a_method_gets_each_event_that_its_annotation_names():
    class Fold:
        def _on_ask(self, record, event: RequestOpened): ...
        def _on_settle(self, record, event: Settlement): ...
        def _describe(self, event: RequestOpened): ...

    assert folds_of(Fold) == {
        RequestOpened: Fold._on_ask,
        RequestAnswered: Fold._on_settle,
        RequestClosed: Fold._on_settle,
    }


def test_two_methods_cannot_take_one_event():
    class Fold:
        def _on_close(self, record, event: RequestClosed): ...
        def _on_settle(self, record, event: Settlement): ...

    with pytest.raises(AssertionError, match="twice"):
        folds_of(Fold)
