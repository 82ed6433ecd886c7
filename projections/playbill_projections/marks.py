"""How each status of a run, step, call or task is shown. Every screen and report asks here."""

from typing import Literal, TypeAlias

from playbill_events.classes import frozen

Tone: TypeAlias = Literal["good", "bad", "warn", "busy", "quiet"]


@frozen
class Mark:
    """No meaning rests on colour alone: each status has a glyph and words too."""

    glyph: str
    tone: Tone
    words: str


_GLYPHS: dict[Tone, dict[str, str]] = {
    "good": dict.fromkeys(("success", "ok", "completed", "stopped", "approved", "answered"), "✓"),
    "bad": dict.fromkeys(("failed", "error", "timeout", "crashed", "invalid", "declined"), "✗"),
    "warn": dict.fromkeys(("waiting", "asking", "unanswered"), "?")
    | {"aborted": "■", "cancelled": "■", "denied": "⊘"}
    | dict.fromkeys(("unknown", "interrupted", "warning"), "!"),
    "busy": {"running": "●", "in_progress": "●", "started": "▸", "repeated": "↻", "ready": "○"},
    "quiet": {"skipped": "–", "queued": "◷", "idle": "◦"},
}
_WORDS = {
    "asking": "needs permission",
    "cancelled": "stopped",
    "unknown": "outcome unknown",
    "in_progress": "in progress",
}
MARKS = {
    status: Mark(glyph, tone, _WORDS.get(status, status))
    for tone, glyphs in _GLYPHS.items()
    for status, glyph in glyphs.items()
}


def mark_of(status: str) -> Mark:
    return MARKS.get(status) or Mark("○", "quiet", status)


def step_status(status: str, run_status: str) -> str:
    """Of a step or an agent. None is at work in a run that is not, whatever its last event says."""
    if status != "running" or run_status == "running":
        return status
    if run_status in ("waiting", "queued"):
        return run_status
    return "unknown" if run_status == "crashed" else "cancelled"
