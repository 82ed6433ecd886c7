"""What stays in the terminal after the dashboard has closed."""

import sys
from contextlib import suppress

from playbill.actors.listing import summary_of
from playbill.events.errors import PlaybillError
from playbill.hosts.dashboard.desk import Desk
from playbill.projections.text import count, money, one_line


def farewell(desk: Desk) -> None:
    """Two lines for each run that was hosted here. Raises what made one of them break off."""
    began = [(port.run_id, outcome) for port, outcome in desk.engine.outcomes if port.run_id]
    # After a hang-up there is no terminal left to tell.
    with suppress(OSError):
        for name in dict(began):
            print(_line(desk, name), file=sys.stderr)
    for _, outcome in began:
        if outcome.done():
            outcome.result()


def _line(desk: Desk, name: str) -> str:
    try:
        summary = summary_of(desk.store, desk.store.named(name)[0])
    except (PlaybillError, IndexError):
        return f"Run {name} cannot be read."
    why = summary["failure"]["message"] if summary["failure"] else summary["reason"]
    facts = [summary["status"] + (f" ({one_line(why, 200)})" if why else "")]
    facts += [f"{count(summary['files_changed'], 'file')} changed"]
    facts += [money(summary["usage"]["cost"])] if summary["usage"]["priced"] else []
    return f"Run {name}: {', '.join(facts)}.\nTo go on: {desk.name} resume {name}"
