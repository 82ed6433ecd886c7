"""How a run ended, and what to do next."""

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding

from playbill_hosts.dashboard.dialog import Dialog
from playbill_hosts.dashboard.lines import Line, clip, prose
from playbill_hosts.dashboard.markdown import markdown
from playbill_hosts.dashboard.pager import Pager
from playbill_hosts.dashboard.palette import Palette
from playbill_hosts.dashboard.pane import duration
from playbill_projections.answering import can_be_raised
from playbill_projections.checks import check_lines
from playbill_projections.text import count, head_and_tail, money, one_line
from playbill_projections.unmet import unmet_lines
from playbill_projections.usage import short_count
from playbill_projections.view_snapshot import ViewSnapshot

_TITLES = {"success": "Finished", "failed": "Failed", "aborted": "Aborted", "waiting": "Waiting"}


class OutroScreen(Dialog[str]):
    """The dialog that comes up when a run stops. Its result is an action of the run's screen."""

    BINDINGS = [
        Binding("enter,q", "choose('app.quit')", "Quit"),
        Binding("escape", "close", "Look around"),
        Binding("d", "choose('changes')", "Diff"),
        Binding("t", "choose('past')", "Time travel"),
        Binding("f5", "choose('resume')", "Resume"),
    ]

    def __init__(self, snapshot: ViewSnapshot) -> None:
        super().__init__(classes=f"docked outro {snapshot.status}")
        self._snapshot = snapshot

    def contents(self) -> ComposeResult:
        self.box.border_title = _TITLES.get(self._snapshot.status, "Stopped")
        yield Pager(self._lay_out)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return parameters != ("resume",) or self._snapshot.status != "success"

    def action_choose(self, action: str) -> None:
        self.finish(action)

    def _lay_out(self, width: int, palette: Palette) -> list[Line]:
        snapshot, result, usage = self._snapshot, self._snapshot.result, self._snapshot.usage
        glyph, colour = palette.mark(snapshot.status)
        facts = [duration(snapshot.seconds), f"{count(len(snapshot.changes), 'file')} changed"]
        if tokens := usage.input_tokens + usage.output_tokens:
            facts += [f"{short_count(tokens)} tokens", money(usage.cost)]
        name = (f"{glyph} {one_line(snapshot.program or 'agent')}  ", f"bold {colour}")
        parts = [[clip(Text.assemble(name, (" · ".join(facts), palette.muted)), width)]]
        if failure := snapshot.failure:
            where = f"Step {failure.step}, event" if failure.step else "Event"
            parts.append(prose(f"{where} {failure.seq}: {failure.message}", width, colour))
        elif snapshot.reason:
            parts.append(prose(snapshot.reason, width, palette.text))
        parts += [prose(note, width, palette.muted) for note in snapshot.file_notes]
        if checks := "\n".join(f"Check: {line}" for line in check_lines(snapshot.checks)):
            parts.append(prose(checks, width, palette.text))
        if unmet := unmet_lines(snapshot.unmet, 20):
            parts.append(prose("\n".join(unmet), width, palette.mark("waiting")[1]))
        if result and result.outro:
            parts.append(markdown(head_and_tail(result.outro, 20_000), width, palette))
        if result and result.report_file:
            parts.append(prose(f"Report: {result.report_file}", width, palette.link))
        if any(can_be_raised(pending.request) for pending in snapshot.pending):
            parts.append(prose("f5 resumes it with a larger budget.", width, palette.text))
        elif snapshot.status != "success":
            again = f"`{self.app.title} resume {snapshot.record.run}` goes on from here."
            parts.append(markdown(again, width, palette))
        return [line for part in parts for line in [[], *part]][1:]
