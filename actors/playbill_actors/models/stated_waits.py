"""How long a vendor asks to be left alone, whether it says so in a header, a field or in words."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from playbill_actors.runtime import clock
from playbill_events.base import Json

LONGEST = 366 * 86_400.0
"""A longer wait is taken for a mistake."""
JUST_NOW = timedelta(minutes=15)
"""A time of day that passed so recently is today's: vendors round, and are late."""

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_PART = r"(\d+(?:\.\d+)?) ?(ms|milliseconds?|s|sec(?:ond)?s?|m|min(?:ute)?s?|h|hours?|d|days?)"
_PART += "(?![a-z])"
_SPAN = rf"(?:{_PART}(?:,? (?:and )?)?)+"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_AFTER = re.compile(
    rf"\b(?:(?:try again|retry(?:ing)?|resets?) (?:in|after)|please wait|retryDelay\W+) ?({_SPAN})",
    re.I,
)
_AT = re.compile(
    rf"\b(?:try again|resets?) (?:at |on )?(?:(?P<month>{'|'.join(_MONTHS)})[a-z]* (?P<day>\d\d?)"
    r"[a-z]*,? (?:(?P<year>\d{4}),? )?(?:at )?)?(?P<hour>\d\d?)(?::(?P<minute>\d\d))?\s?"
    r"(?P<half>[ap])m\b(?: \((?P<zone>[\w/+-]+)\))?",
    re.I,
)
_STAMPED = re.compile(r"limit reached\|(\d{10})\b")
_FIELDS = ("retrydelay", "retry_after", "retry_after_seconds", "resets_in_seconds", "resets_at")


def stated_wait(error: Json, headers: Mapping[str, str] | None = None) -> float | None:
    """In seconds. `error` is text, or JSON with any of that inside it."""
    named = [*_retry_after(headers or {}), *_inside(error)]
    # A spent allowance is whole again at its reset, but has room for one call long before.
    for found in (named, _resets(headers or {})):
        if sane := [seconds for seconds in found if 0 <= seconds < LONGEST]:
            return round(max(sane), 3)
    return None


def _retry_after(headers: Mapping[str, str]) -> Iterator[float]:
    with suppress(KeyError, ValueError):
        yield float(headers["retry-after-ms"]) / 1000
        return
    yield from _value(headers.get("retry-after", ""))


def _resets(headers: Mapping[str, str]) -> Iterator[float]:
    for name, value in headers.items():
        if "ratelimit" in name and "remaining" in name and value == "0":
            yield from _value(headers.get(name.replace("remaining", "reset"), ""))


def _inside(error: Json, depth: int = 0) -> Iterator[float]:
    if isinstance(error, str):
        yield from _in_words(error[:20_000])
    elif isinstance(error, list) and depth < 8:
        for item in error:
            yield from _inside(item, depth + 1)
    elif isinstance(error, dict) and depth < 8:
        for key, item in error.items():
            if key.lower() in _FIELDS:
                yield from _value(str(item))
            elif key == "headers" and isinstance(item, dict):
                passed_on = {name.lower(): str(value) for name, value in item.items()}
                yield from list(_retry_after(passed_on)) or _resets(passed_on)
            else:
                yield from _inside(item, depth + 1)


def _value(text: str) -> Iterator[float]:
    """Seconds, a span such as `6m0s`, or a time: since 1970, as in ISO 8601, or as in HTTP."""
    from email.utils import parsedate_to_datetime

    with suppress(ValueError):
        number = float(text)
        yield _until(number / 1000 if number > 1e12 else number) if number > 1e9 else number
        return
    if re.fullmatch(_SPAN, text, re.I):
        yield _span(text)
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        with suppress(ValueError, OverflowError):
            yield _until(parse(text).timestamp())


def _in_words(text: str) -> Iterator[float]:
    if found := _AFTER.search(text):
        yield _span(found[1])
    if found := _STAMPED.search(text):
        yield _until(float(found[1]))
    if found := _AT.search(text):
        with suppress(ValueError, LookupError, OSError, OverflowError):
            # Without a zone it is a CLI that speaks, in this machine's.
            zone = ZoneInfo(found["zone"]) if found["zone"] else None
            yield _next(found, zone).timestamp() - clock.now().timestamp()


def _next(found: re.Match[str], zone: tzinfo | None) -> datetime:
    now = datetime.fromtimestamp(clock.now().timestamp(), zone)
    hour = int(found["hour"]) % 12 + 12 * (found["half"].lower() == "p")
    time = now.replace(hour=hour, minute=int(found["minute"] or 0), second=0, microsecond=0)
    if not found["month"]:
        return time if time > now - JUST_NOW else time + timedelta(days=1)
    month = _MONTHS.index(found["month"].lower()) + 1
    year = int(found["year"] or now.year + (month < now.month - 1))
    return time.replace(year, month, int(found["day"]))


def _span(text: str) -> float:
    parts = re.findall(_PART, text.lower().replace("milliseconds", "ms"))
    return sum(float(number) * _UNITS.get(unit, _UNITS[unit[0]]) for number, unit in parts)


def _until(epoch: float) -> float:
    return max(epoch - clock.now().timestamp(), 0.0)
