"""The sentences that say what was erased."""

from collections.abc import Sequence
from itertools import groupby

from playbill_projections.text import one_line, some_names


def some_events(seqs: Sequence[int]) -> str:
    """Such as `events 3, 7 to 9, 12`."""
    runs = [[seq for _, seq in run] for _, run in groupby(enumerate(seqs), lambda n: n[1] - n[0])]
    spans = [f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs]
    return f"event{'s' * (len(seqs) != 1)} {some_names(spans, 20)}"


def describe_erasure(by: str, events: Sequence[int], files: Sequence[str], time: str = "") -> str:
    when = f" at {one_line(time[:19])}Z" if time else ""
    named = some_names([one_line(path) for path in files])
    withheld = f" These files are withheld: {named}." if files else ""
    who = one_line(by, 80) or "an unnamed user"
    return f"A text was erased by {who}{when}, from {some_events(events)}.{withheld}"
