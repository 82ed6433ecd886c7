"""The run's time line. With the focus, its keys travel in time."""

from datetime import datetime

from rich.text import Text
from textual import events
from textual.binding import Binding

from playbill_hosts.dashboard.follower import View
from playbill_hosts.dashboard.messages import Seek
from playbill_hosts.dashboard.palette import Palette
from playbill_hosts.dashboard.pane import Pane, spread
from playbill_projections.text import one_line


class Scrubber(Pane, can_focus=True):
    """Shows which event of the log the screen is at."""

    BINDINGS = [
        Binding("left", "screen.step(-1)", "Step", key_display="←→"),
        Binding("right", "screen.step(1)", show=False),
        Binding("shift+left", "screen.step(-25)", show=False),
        Binding("shift+right", "screen.step(25)", show=False),
        Binding("up", "screen.hop(-1)", show=False),
        Binding("down", "screen.hop(1)", show=False),
        Binding("home", "screen.travel(0.0)", show=False),
        Binding("end", "screen.travel(1.0)", show=False),
        *(Binding(str(n), f"screen.travel({n / 10})", show=False) for n in range(10)),
        Binding("space", "screen.play", "Play"),
        Binding("plus,equals_sign", "screen.pace(2.0)", "Speed", key_display="+-"),
        Binding("minus", "screen.pace(0.5)", show=False),
        Binding("g", "screen.go_to", show=False),
        Binding("i,enter", "screen.inspect", "Inspect"),
        Binding("f", "screen.fork", "Fork"),
        Binding("escape,q", "screen.present", "Now"),
    ]

    speed = 1.0
    _track = 1

    def draw(self, view: View, width: int, palette: Palette) -> list[Text]:
        record, self._track = view.snapshot.record, max(width - 1, 1)
        if view.live:
            return []
        at = round((record.seq - 1) / max(view.head - 1, 1) * self._track)
        bar = Text.assemble(
            ("━" * at, palette.accent),
            ("◆", f"bold {palette.accent}"),
            ("─" * (self._track - at), palette.faint),
        )
        left = Text.assemble(
            (f"{'▶' if view.playing else '‖'} {self.speed:g}×  ", palette.accent),
            (one_line(record.event.TYPE), "bold"),
            (f"  {one_line(record.actor)}", palette.muted),
        )
        clock = datetime.fromisoformat(record.time).astimezone().strftime("%H:%M:%S")
        right = Text.assemble(
            (f"{clock}  event ", palette.muted),
            (f"{record.seq:,}", "bold"),
            (f" of {view.head:,}", palette.muted),
        )
        return [bar, spread(left, right, width)]

    def on_mouse_down(self, event: events.MouseDown) -> None:
        if event.y == self.gutter.top:
            self.capture_mouse()
            self._drag(event)

    def on_mouse_move(self, event: events.MouseMove) -> None:
        if self.app.mouse_captured is self:
            self._drag(event)

    def on_mouse_up(self) -> None:
        self.release_mouse()

    def _drag(self, event: events.MouseEvent) -> None:
        if self.view:
            share = min(max((event.x - self.gutter.left) / self._track, 0.0), 1.0)
            self.post_message(Seek(1 + round(share * (self.view.head - 1))))
