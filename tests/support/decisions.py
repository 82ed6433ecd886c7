"""Plays a `decide` function against given events, with no store, model, clock or process.

A row of a table lists only what comes from outside: replies, results, answers and input. Before
each of those the actor decides until it has to wait, and its decisions join the log. The row then
names what it decides after the last one.
"""

from datetime import UTC, datetime, timedelta

import pytest

from playbill_actors.runs.folds import RunFolds
from playbill_actors.runtime.actor import Decided
from playbill_events.base import Record
from playbill_events.behaviour import BEHAVIOUR
from playbill_events.run import RunResumed, RunStarted
from playbill_events.settings import Binding, Settings

MODEL = "openai/m"


def settings(**fields):
    return Settings("/work", Binding(MODEL), **fields)


def resumed(**fields):
    return RunResumed(settings(**fields), BEHAVIOUR, 2, "0.1.0")


def table(rows):
    """Makes a test of each row of {sentence: row}."""
    return pytest.mark.parametrize("row", rows.values(), ids=rows.keys())


class Like:
    """Equals any event or lookup of a type, or of a type's name, that has these fields."""

    def __init__(self, type, /, **fields):
        self.name, self.fields = getattr(type, "__name__", type), fields

    def __eq__(self, other):
        return type(other).__name__ == self.name and all(
            value == getattr(other, name) for name, value in self.fields.items()
        )

    def __repr__(self):
        return f"Like({self.name}, {self.fields})"


class Saying:
    """Equals any text that holds these words."""

    def __init__(self, words):
        self.words = words

    def __eq__(self, other):
        return isinstance(other, str) and self.words in other

    def __repr__(self):
        return f"Saying({self.words!r})"


class Play:
    """A log in memory, whose events are a second apart.

    `decide(folds)` gives an intent. `decides(folds, record)` says whether replay would check the
    record, which must be so for each decision and for no other event.
    """

    def __init__(self, decide, decides):
        self._decide, self._decides, self._folds = decide, decides, RunFolds()
        self._log("host", RunStarted("r", "uid", "", settings(), BEHAVIOUR, 1, "0.1.0"))

    def after(self, events):
        """What is decided after the last (path, event), up to a wait or a lookup."""
        for path, event in events:
            self._log(path, event)
            decisions = list(self._decisions())
        return decisions

    def _decisions(self):
        while isinstance(intent := self._decide(self._folds), Decided):
            assert self._folds.run.seq < 200, f"it never waits: {intent}"
            self._log(intent.path, intent.event, decided=True)
            yield intent.path, intent.event
        if intent is not None:
            yield intent

    def _log(self, path, event, decided=False):
        seq = self._folds.run.seq + 1
        time = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=seq)
        record = Record("r", seq, time.isoformat(), path, event, f"{seq:064x}")
        assert self._decides(self._folds, record) == decided, record
        self._folds.evolve(record)
