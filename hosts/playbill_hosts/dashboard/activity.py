"""What the run is doing now, and what waits in its queue."""

from datetime import UTC, datetime

from rich.text import Text

from playbill_hosts.dashboard.follower import View
from playbill_hosts.dashboard.palette import Palette
from playbill_hosts.dashboard.pane import Pane, duration, spread
from playbill_projections.text import one_line
from playbill_projections.unmet import unmet_lines
from playbill_projections.waits import countdown, seconds_left

_SPINNER = "◐◓◑◒"
TICK = 0.5
"""Slow enough that a long wait costs next to no CPU."""


class ActivityPane(Pane):
    """The lines above the input: what is under way, and the messages that are queued."""

    answers = True
    """False while another frontend is the one that answers."""
    _turns = 0

    def on_mount(self) -> None:
        self._timer = self.set_interval(TICK, self._tick, pause=True)

    def _tick(self) -> None:
        self._turns += 1
        self.show(self.view)

    def draw(self, view: View, width: int, palette: Palette) -> list[Text]:
        snapshot, muted = view.snapshot, palette.muted
        doing, since = snapshot.doing if view.status == "running" else ("", "")
        sleeps = view.status == "queued" and snapshot.wait is not None
        spins = bool(doing or sleeps) and view.live and not snapshot.pending
        if timer := getattr(self, "_timer", None):
            (timer.resume if spins else timer.pause)()
        now = datetime.now(UTC) if view.live else datetime.fromisoformat(snapshot.record.time)
        if not snapshot.exact:
            left = Text.assemble((f"Indexing the log: {view.indexed / view.head:.0%}", muted))
            hint = ""
        elif snapshot.pending and view.status in ("running", "waiting"):
            asked = one_line(snapshot.pending[0].request.questions[0].prompt, 200)
            left = Text.assemble((f"? {asked}", f"bold {palette.warn}"))
            hint = "f2 to answer" if self.answers else "another frontend is answering"
            if (request := snapshot.pending[0].request).kind == "budget":
                hint = "f5 tries again" if request.policy else "f5 raises it"
        elif (doing or sleeps) and (wait := snapshot.wait):
            said = one_line(countdown(wait, seconds_left(wait, now)), 300)
            left = Text.assemble((f"{_SPINNER[self._turns % 4]} {said}", palette.warn))
            hint = "/retry tries now" if view.live else ""
        elif doing:
            took = duration((now - datetime.fromisoformat(since)).total_seconds())
            left = Text.assemble((f"{_SPINNER[self._turns % 4]} ", palette.accent), doing)
            hint = f"{took} · esc to interrupt" if snapshot.interruptible and view.live else took
        else:
            left, hint = Text.assemble((_AT_REST.get(view.status, ""), muted)), ""
        hint = hint if view.live or not snapshot.pending else ""
        queued = [f"↳ queued: {one_line(text, 200)}" for text in snapshot.queued[:3]]
        queued += [f"↳ and {len(snapshot.queued) - 3} more"] * (len(snapshot.queued) > 3)
        unmet = unmet_lines(snapshot.unmet, 3) if view.status != "running" else []
        return [
            *(Text.assemble((f"Unmet: {line}", palette.warn)) for line in unmet),
            spread(left, Text.assemble((hint, muted)), width),
            *(Text.assemble((line, muted)) for line in queued),
        ]


_AT_REST = {
    "crashed": "The process that ran this has gone. f5 resumes the run.",
    "aborted": "f5 resumes the run.",
    "failed": "f5 tries again from where it failed.",
    "waiting": "f5 resumes the run.",
    "queued": "Waiting for a worker.",
}
