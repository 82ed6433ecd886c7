"""The message of a commit that holds a run's work."""

import re

from playbill_projections.run_state import RunState
from playbill_projections.text import head_and_tail, printable

TRAILER = "Playbill-Run"
PART = 8000
"""Characters of the task, and of each report."""

_MEANS_SOMETHING = re.compile(rf"^(?=---|diff -|Index: |# -+ >8|{TRAILER}\s*:)", re.I | re.M)
"""Where git would end a message, or a reader would find another run's trailer."""


def commit_message(run: RunState) -> str:
    """The title, the task where that says more, the agent's reports, and the run's trailer."""
    task, reports = run.account.task.strip(), run.account.reports
    first, _, rest = task.partition("\n")
    task = rest if " ".join(first.lstrip("#").split()) == run.title else task
    parts = (printable(head_and_tail(text, PART)).strip("\n") for text in (task, *reports))
    body = [_MEANS_SOMETHING.sub(" ", part.rstrip()) for part in parts if part.strip()]
    subject = _MEANS_SOMETHING.sub("Task: ", run.title)
    return "\n\n".join([subject, *body, f"{TRAILER}: {run.id}"]) + "\n"
