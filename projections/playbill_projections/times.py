"""Reckons with the times of a log."""

from datetime import datetime


def seconds(time: str) -> float:
    """Since 1970, as git has them."""
    return datetime.fromisoformat(time).timestamp()


def seconds_between(start: str, end: str) -> float:
    """0 if the clock was set back in between."""
    return max((datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds(), 0.0)
