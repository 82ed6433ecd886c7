from datetime import datetime

import pytest

from playbill_actors.triggers.timers import first_tick, local_zone, next_tick, parse_schedule
from playbill_events.errors import UsageError


def utc(text):
    return datetime.fromisoformat(f"{text}Z")


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("0 9 * * *", "2027-03-27T08:00", "2027-03-28T07:00"),
        ("30 2 * * *", "2027-03-27T01:30", "2027-03-28T01:00"),
        ("30 2 * * *", "2027-10-30T00:30", "2027-10-31T00:30"),
        ("30 2 * * *", "2027-10-31T00:30", "2027-11-01T01:30"),
        ("30 2 * * *", "2027-10-31T01:10", "2027-11-01T01:30"),
        ("@hourly", "2027-10-31T00:00", "2027-10-31T01:00"),
    ],
)
def test_cron_follows_the_clocks_of_its_zone_and_fires_once_when_they_change(cron, after, expected):
    assert next_tick(cron, "Europe/Paris", utc(after)) == utc(expected)


def test_a_time_of_day_is_the_next_one_in_the_zone():
    now = utc("2027-03-27T12:00")
    assert first_tick(now, "Europe/Paris", None, "9:00", None) == utc("2027-03-28T07:00")
    assert first_tick(now, "Asia/Tokyo", None, "2027-04-01T09:00", None) == utc("2027-04-01T00:00")
    assert local_zone({"TZ": ":Asia/Tokyo"}) == "Asia/Tokyo"


@pytest.mark.parametrize(
    ("zone", "cron", "at", "delay", "message"),
    [
        ("UTC", "61 * * * *", None, None, "bad minute"),
        ("UTC", "daily", None, None, "wrong number of fields"),
        ("UTC", "0 0 30 2 *", None, None, "bad day"),
        ("Mars/Base", None, None, 1, "no time zone"),
        ("../etc", None, None, 1, "no time zone"),
        ("UTC", None, "25:00", None, "no time"),
        ("UTC", None, "2001-01-01T00:00", None, "has passed"),
        ("UTC", None, None, 1e14, "ten years"),
        ("UTC", "* * * * *", None, 1, "exactly one"),
    ],
)
def test_a_wrong_time_is_refused_with_its_cause(zone, cron, at, delay, message):
    with pytest.raises(UsageError, match=message):
        first_tick(utc("2027-01-01T00:00"), zone, cron, at, delay)


@pytest.mark.parametrize(
    ("line", "timing"),
    [
        ("in 1h30m Look again", {"delay": 5400}),
        ("at 17:30 Look again", {"at": "17:30"}),
        ("at 2031-05-04 17:30 Look again", {"at": "2031-05-04 17:30"}),
        ("0 9 * * 1-5 Look again", {"cron": "0 9 * * 1-5"}),
        ('"*/5 * * * *" Look again', {"cron": "*/5 * * * *"}),
        ("@daily Look again", {"cron": "@daily"}),
    ],
)
def test_a_typed_schedule_is_split_into_its_time_and_its_text(line, timing):
    assert parse_schedule(line) == timing | {"prompt": "Look again"}
