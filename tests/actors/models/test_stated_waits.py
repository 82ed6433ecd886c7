from datetime import UTC, datetime

import pytest

from playbill_actors.models.failures import failure
from playbill_actors.models.stated_waits import stated_wait
from playbill_actors.runtime import clock

NOW = datetime(2030, 1, 1, 12, tzinfo=UTC)
SOON = int(NOW.timestamp()) + 90


@pytest.fixture(autouse=True)
def noon(monkeypatch):
    monkeypatch.setattr(clock, "now", lambda: NOW)


@pytest.mark.parametrize(
    ("error", "seconds"),
    [
        ("Please try again in 6.379s. Visit the docs.", 6.379),
        ("Please try again in 120ms.", 0.12),
        ("Please try again in 1m26.4s.", 86.4),
        ("Please retry after 6 seconds.", 6),
        ("Your quota will reset after 2h3m4s.", 7384),
        ("or try again in 4 days 20 hours 9 minutes.", 418_140),
        ("You've hit your limit · resets 3pm (Europe/Paris)", 7200),
        ("You've hit your limit · resets 9:30am (UTC)", 77_400),
        ("Weekly limit reached · resets Jan 3 at 12pm (UTC)", 172_800),
        (f"Claude AI usage limit reached|{SOON}", 90),
        ([{"error": {"details": [{"@type": "RetryInfo", "retryDelay": "25s"}]}}], 25),
        ('Failed: {"retryDelay": "25s"}', 25),
        ({"error": {"resets_at": SOON}}, 90),
        (
            {"headers": {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": SOON * 1000}},
            90,
        ),
        ("resets 12pm (UTC)", 0),
        ("resets 11:59am (UTC)", None),
        ("resets 3pm (No/Where)", None),
        ("resets Feb 31 at 3pm", None),
        ("Try again in 3 steps.", None),
        ("Try again in 9999999999 days.", None),
        ({"retry_after": "inf"}, None),
    ],
)
def test_a_wait_is_found_in_fields_and_in_words(error, seconds):
    assert stated_wait(error) == seconds


def test_a_time_with_no_zone_is_this_machine_s():
    expected = datetime(2030, 1, 9, 1, 8).timestamp() - NOW.timestamp()
    assert stated_wait("or try again at Jan 9th, 2030 1:08 AM.") == expected


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"retry-after": "2", "retry-after-ms": "1500"}, 1.5),
        ({"retry-after": "Tue, 01 Jan 2030 12:01:00 GMT"}, 60),
        ({"x-ratelimit-remaining-tokens": "0", "x-ratelimit-reset-tokens": "6m0s"}, 360),
        ({"x-ratelimit-remaining-tokens": "9", "x-ratelimit-reset-tokens": "6m0s"}, None),
        (
            {
                "anthropic-ratelimit-requests-remaining": "0",
                "anthropic-ratelimit-requests-reset": "2030-01-01T12:00:30Z",
            },
            30,
        ),
    ],
)
def test_a_wait_is_found_in_headers(headers, seconds):
    assert failure(429, "Slow down.", headers).retry_after == seconds


def test_a_wait_is_found_inside_a_stream():
    error = failure(200, {"error": {"code": "rate_limit_exceeded", "message": "Try again in 6s."}})
    assert (error.kind, error.retry_after) == ("rate-limit", 6)
