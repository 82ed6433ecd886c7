"""When timers and the fleet's schedules are due."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from typing import TypedDict

from playbill_events.errors import UsageError, quoted
from playbill_events.triggers import Scheduled

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
}
_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
FORMS = "Write `in 10m TEXT`, `at 17:30 TEXT`, `@daily TEXT` or `0 9 * * 1-5 TEXT`."


class Timing(TypedDict, total=False):
    """What a person typed after `/schedule`, as arguments for `Triggers.schedule`."""

    prompt: str
    cron: str
    at: str
    delay: float


def parse_schedule(text: str) -> Timing:
    """The arguments for `schedule` in a line that a person typed. Raises UsageError."""
    text = text.strip()
    if found := re.fullmatch(r"(?:in\s+)?((?:\d+(?:\.\d+)?[smhd])+)\s+(.+)", text, re.DOTALL):
        spans = re.findall(r"([\d.]+)(\w)", found[1])
        return {"delay": sum(float(n) * _UNITS[unit] for n, unit in spans), "prompt": found[2]}
    if found := re.fullmatch(r"at\s+(\S+(?:\s+\d\d?:\d\d\S*)?)\s+(.+)", text, re.DOTALL):
        return {"at": found[1], "prompt": found[2]}
    cron = r"""(?:cron\s+)?(@\w+|"[^"]+"|'[^']+'|[\d*]\S*(?:\s+\S+){4})\s+(.+)"""
    if found := re.fullmatch(cron, text, re.DOTALL):
        return {"cron": found[1].strip("\"'"), "prompt": found[2]}
    raise UsageError(f"A schedule needs a time and then a text. {FORMS}")


def describe(timer: Scheduled) -> str:
    due = datetime.fromisoformat(timer.due).astimezone(zone_named(timer.zone))
    when = f"on `{timer.cron}`, next at" if timer.cron else "once, at"
    return f"{when} {due:%Y-%m-%d %H:%M:%S} ({timer.zone}): {timer.prompt}"


def zone_named(name: str) -> tzinfo:
    from zoneinfo import ZoneInfo

    try:
        return UTC if name == "UTC" else ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise UsageError(
            f"{quoted(name)} is no time zone. Use a name such as Europe/Paris."
        ) from None


def local_zone(environ: Mapping[str, str]) -> str:
    """A name and not an offset, so that a timer follows clock changes, on any machine."""
    for name in (environ.get("TZ", "").lstrip(":"), os.path.realpath("/etc/localtime")):
        with suppress(UsageError):
            zone_named(name := name.rpartition("zoneinfo/")[2])
            return name
    return "UTC"


def ticks(cron: str, zone: str, after: datetime) -> Iterator[datetime]:
    """The ticks after a moment, in UTC. Raises UsageError for a wrong cron line."""
    from cronsim import CronSim, CronSimError

    line = _NICKNAMES.get(cron.strip().lower(), cron)
    try:
        local = CronSim(line, after.astimezone(zone_named(zone)))
    except CronSimError as error:
        raise UsageError(
            f"The cron line {quoted(cron)} is not valid: {str(error).lower()}. "
            "Its fields are minute, hour, day, month and weekday, as in `0 9 * * 1-5`."
        ) from None
    # In the hour that the clocks repeat, a tick that looks ahead may be behind.
    return (tick for each in local if (tick := each.astimezone(UTC)) > after)


def next_tick(cron: str, zone: str, after: datetime) -> datetime | None:
    return next(ticks(cron, zone, after), None)


def first_tick(
    now: datetime, zone: str, cron: str | None, at: str | None, delay: float | None
) -> datetime:
    """Raises UsageError unless exactly one of the three names a moment that is yet to come."""
    if [cron, at, delay].count(None) != 2:
        raise UsageError("A timer needs exactly one of cron, at and delay.")
    place = zone_named(zone)
    if cron is not None:
        if (tick := next_tick(cron, zone, now)) is None:
            raise UsageError(f"The cron line {quoted(cron)} never comes due.")
        return tick
    if delay is not None:
        if not 0 <= delay <= 3650 * 86400:
            raise UsageError("A delay must be between 0 seconds and ten years.")
        return now + timedelta(seconds=delay)
    try:
        due = _moment(str(at).strip(), now.astimezone(place)).astimezone(UTC)
    except (ValueError, OverflowError):
        raise UsageError(f"{quoted(at)} is no time. Write 17:30 or 2031-05-04T17:30.") from None
    if due < now - timedelta(minutes=1):
        raise UsageError(f"{at} has passed: it is now {now.astimezone(place):%Y-%m-%d %H:%M %Z}.")
    return due


def _moment(text: str, now: datetime) -> datetime:
    if clock := re.fullmatch(r"(\d\d?):(\d\d)", text):
        today = now.replace(hour=int(clock[1]), minute=int(clock[2]), second=0, microsecond=0)
        return today if today > now else today + timedelta(days=1)
    moment = datetime.fromisoformat(text)
    return moment if moment.tzinfo else moment.replace(tzinfo=now.tzinfo)
