"""Fields that older logs hold only as words. This is the one place that reads those words.

The codec fills them in on reading. So a view sees the same event from an old log as from a new
one, and so does a replay that compares it with what `decide` returns.
"""

from collections.abc import Callable

from playbill_events.base import Json

_Fields = dict[str, Json]


def _budget_option(fields: _Fields) -> _Fields:
    """The sentence ends with it: `The run has used its budget of $2 (--max-cost).`"""
    if fields["kind"] != "budget":
        return {}
    return {"option": fields["questions"][0]["prompt"].rpartition("(")[2].rstrip(").")}


def _attachments(fields: _Fields) -> _Fields:
    """Only a person's `submit` has any, and that stores neither a mode nor an addressee."""
    typed, *files = fields["text"].split('\n\n<file path="')
    if not files or fields.keys() & {"typed", "mode", "to"}:
        return {}
    return {"typed": typed, "attached": [file.partition('"')[0] for file in files]}


def _undo_report(fields: _Fields) -> _Fields:
    return {"restates": fields["text"].startswith("Put back ")}


FROM_PROSE: dict[str, Callable[[_Fields], _Fields]] = {
    "request.opened": _budget_option,
    "input.received": _attachments,
    "run.noted": _undo_report,
}
"""By type name. A field that is stored wins over what is found here."""
