"""Fields that older logs hold only as words. This is the one place that reads those words.

The codec fills them in on reading. So a view sees the same event from an old log as from a new
one, and so does a replay that compares it with what `decide` returns.
"""

import re
from collections.abc import Callable

from playbill_events.base import Json

_Fields = dict[str, Json]
_CATEGORIES = {
    "read": ("read_file", "load_skill"),
    "search": ("grep", "glob"),
    "edit": ("write_file", "edit_file", "set_env"),
    "run": ("shell",),
    "query": ("ask", "check_env"),
    "plan": ("update_tasks",),
    "delegate": ("spawn_agent",),
}
"""The tools from before a call's category was logged. A new tool needs no place here."""
_CATEGORY_OF = {name: category for category, names in _CATEGORIES.items() for name in names}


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


def _categories(fields: _Fields) -> _Fields:
    """The field belongs to each call, so it is filled in there."""
    for call in fields["message"].get("calls", ()):
        call.setdefault("category", _CATEGORY_OF.get(call["name"], "other"))
    return {}


def _found(fields: _Fields) -> _Fields:
    """A vendor CLI's results, too, come only as words."""
    name, output = fields["name"], fields["output"]
    if "found" in fields or fields["status"] != "ok" or name not in ("read_file", "grep", "glob"):
        return {}
    if name == "read_file":
        return {"found": {"count": len(re.findall(r"(?m)^ *\d+[\t→]", output))}}
    rows = [] if output.startswith(("No matches", "No files")) else output.splitlines()
    count = sum(not (row.startswith("[") and row.endswith("]")) for row in rows)
    unit = "line" if name == "grep" else "file"
    return {"found": {"count": count, "unit": unit, "more": count < len(rows)}}


FROM_PROSE: dict[str, Callable[[_Fields], _Fields]] = {
    "request.opened": _budget_option,
    "input.received": _attachments,
    "run.noted": _undo_report,
    "model.replied": _categories,
    "tool.finished": _found,
}
"""By type name. A field that is stored wins over what is found here."""
