"""What a batch's summaries add up to, in the words that the terminal and the notices share."""

from collections.abc import Sequence

from playbill_events.base import Json
from playbill_projections.text import count, money


def files_changed(runs: Sequence[Json]) -> str:
    return f"{count(sum(run['files_changed'] for run in runs), 'file')} changed"


def spent(runs: Sequence[Json]) -> str:
    """A run that no model has replied to has cost nothing, whatever its model's price."""
    replied = [run["usage"] for run in runs if run["usage_by_model"]]
    unpriced = not all(usage["priced"] for usage in replied)
    return money(sum(run["usage"]["cost"] for run in runs)) + " + unpriced" * unpriced
