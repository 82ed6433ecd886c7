"""What stays in the terminal after the dashboard has closed."""

import sys
from collections.abc import Iterator
from contextlib import suppress

from playbill_actors.runs.listing import LIVE, is_a_workers, summary_of
from playbill_events.errors import PlaybillError
from playbill_events.run import ProgramFinished, RunResumed
from playbill_events.store.rows import RunInfo
from playbill_hosts.dashboard.services import DashboardServices
from playbill_hosts.landing.advice import run_hints
from playbill_hosts.terminal.hints import Hint, hint, write_hints
from playbill_projections.checks import check_lines
from playbill_projections.text import count, head_and_tail, money, one_line, printable
from playbill_projections.unmet import unmet_lines


def farewell(services: DashboardServices, opened: RunInfo | None) -> None:
    """How each run that was hosted here ended. Raises what made one of them break off."""
    # After a hang-up there is no terminal left to tell.
    with suppress(OSError):
        for name in dict.fromkeys(run.run_id for run in services.port.runs):
            print(_line(services, name), file=sys.stderr)
            write_hints(_hints(services, name), services.name, needed=True)
        if not services.port.runs:
            others = [hint("--help", does="lists the commands")]
            write_hints(_hints(services, opened.id) if opened else others, services.name)
    for run in services.port.runs:
        if run.error:
            raise run.error


def _hints(services: DashboardServices, name: str) -> Iterator[Hint]:
    for info in services.store.named(name)[:1]:
        yield from run_hints(services.store, info)


def _line(services: DashboardServices, name: str) -> str:
    try:
        info = services.store.named(name)[0]
        summary = summary_of(services.store, info)
        last = [record.event for record in services.store.records(info, max(info.head - 5, 0))]
    except (PlaybillError, IndexError):
        return f"Run {name} cannot be read."
    if is_a_workers(info, summary) and summary["status"] in LIVE:
        return f"Run {name} goes on in the background."
    why = summary["failure"]["message"] if summary["failure"] else summary["reason"]
    facts = [summary["status"] + (f" ({one_line(why, 200)})" if why else "")]
    facts += [f"{count(summary['files_changed'], 'file')} changed"]
    facts += [money(summary["usage"]["cost"])] if summary["usage"]["priced"] else []
    lines = [f"Run {name}: {', '.join(facts)}."]
    lines += [one_line(note, 1000) for note in summary.get("file_notes", ())]
    hosted = [run.outcome for run in services.port.runs if run.run_id == name][-1]
    if hosted and hosted.snapshot.events == info.head:
        lines += [f"Check: {line}" for line in check_lines(hosted.snapshot.checks)]
    result = next((e for e in reversed(last) if isinstance(e, ProgramFinished | RunResumed)), None)
    if isinstance(result, ProgramFinished):
        # It may quote the model, whose text must not pass for a line of ours.
        outro = printable(head_and_tail(result.outro, 4000))
        lines[:0] = [f"  {line}".rstrip() for line in outro.splitlines()]
        lines += [f"Report: {printable(result.report_file)}"] if result.report_file else []
    unmet = hosted.snapshot.unmet if hosted else ()
    lines += [f"Unmet: {line}" for line in unmet_lines(unmet, 8)]
    return "\n".join(lines)
