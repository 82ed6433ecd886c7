"""Chooses among many runs."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import wraps
from pathlib import Path
from typing import Any

import click
from attrs import astuple, evolve

from playbill_actors.runs.listing import status_of, summary_of
from playbill_events.classes import frozen
from playbill_events.errors import UsageError, quoted
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.cli.context import with_options

STATUSES = ("success", "failed", "aborted", "waiting", "queued", "running", "crashed")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@frozen
class Filters:
    """A run must pass every filter. It needs all of `tags`, and any one of the other lists."""

    since: str = ""
    until: str = ""
    """Times in the form that the log has, so they compare as text. `until` is exclusive."""
    programs: tuple[str, ...] = ()
    statuses: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    touched: tuple[str, ...] = ()

    def __bool__(self) -> bool:
        return any(astuple(self))


_OPTIONS = (
    click.option("--since", metavar="WHEN", help="Started then or later: 2027-01-31, or 7d."),
    click.option("--until", metavar="WHEN", help="Started before then, or on that day (UTC)."),
    click.option("--program", "programs", metavar="NAME", multiple=True, help="Of this program."),
    click.option(
        "--status", "statuses", type=click.Choice(STATUSES), multiple=True, help="In this state."
    ),
    click.option("--tag", "tags", metavar="TAG", multiple=True, help="With this tag."),
    click.option("--touched", metavar="GLOB", multiple=True, help="That changed such a file."),
)


def filter_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Give a command the filter options, which it receives as one argument, `filters`."""

    @wraps(command)
    def with_filters(*arguments: Any, **options: Any) -> Any:
        since, until = options.pop("since"), options.pop("until")
        filters = Filters(
            moment(since, "--since") if since else "",
            moment(until, "--until", end_of_day=True) if until else "",
            *(options.pop(name) for name in ("programs", "statuses", "tags", "touched")),
        )
        return command(*arguments, filters=filters, **options)

    return with_options(_OPTIONS)(with_filters)


def moment(text: str, option: str, *, end_of_day: bool = False) -> str:
    """A date, a time or an age, as the log would write it. UTC unless the text has an offset."""
    text = text.strip()
    try:
        if age := re.fullmatch(r"(\d+(?:\.\d+)?) ?([smhdw])", text):
            found = datetime.now(UTC) - timedelta(**{_UNITS[age[2]]: float(age[1])})
        else:
            found = datetime.fromisoformat(text)
            found = found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
            if end_of_day and len(text) <= len("2027-01-31"):
                found += timedelta(days=1)
    except (ValueError, OverflowError):
        raise UsageError(
            f"{option} cannot be {quoted(text)}. Give a date (2027-01-31), "
            "a time (2027-01-31T09:00) or an age (90m, 12h, 7d, 4w)."
        ) from None
    return found.isoformat(timespec="microseconds")[:-6] + "Z"


def select_runs(store: Store, filters: Filters) -> list[RunInfo]:
    """The runs that pass, newest first. Only `touched` reads logs, after the other filters."""
    runs = [
        info if info.summary else evolve(info, summary=summary_of(store, info))
        for info in store.runs()
    ]
    if filters.since:
        runs = [info for info in runs if info.created >= filters.since]
    if filters.until:
        runs = [info for info in runs if info.created < filters.until]
    if filters.programs:
        runs = [info for info in runs if info.summary["program"] in filters.programs]
    if tags := set(filters.tags):
        runs = [info for info in runs if tags.issubset(info.summary["tags"])]
    if filters.statuses:
        runs = [info for info in runs if status_of(store, info) in filters.statuses]
    if filters.touched:
        runs = list(_that_touched(store, runs, filters.touched))
    return runs


def _that_touched(store: Store, runs: list[RunInfo], globs: tuple[str, ...]) -> Iterator[RunInfo]:
    from pathspec import GitIgnoreSpec

    for info in runs:
        try:
            wanted = GitIgnoreSpec.from_lines(_within(info.workspace, glob) for glob in globs)
        except ValueError as error:
            raise UsageError(f"--touched takes a path or a glob such as src/**: {error}.") from None
        if any(wanted.match_file(path) for path in _changed_paths(store, info)):
            yield info


def _within(workspace: str, glob: str) -> str:
    if Path(glob).is_absolute() and Path(glob).is_relative_to(workspace):
        return f"/{Path(glob).relative_to(workspace)}"
    return glob[1:] if glob.startswith("./") else glob


def _changed_paths(store: Store, info: RunInfo) -> Iterator[str]:
    from playbill_events.codec import decode
    from playbill_events.files import FilesChanged

    for entry in store.entries(info):
        if entry.type == FilesChanged.TYPE:
            event = decode(info.id, entry, store.blob).event
            if isinstance(event, FilesChanged) and event.cause != "outside":
                yield from (change.path for change in event.changes)
