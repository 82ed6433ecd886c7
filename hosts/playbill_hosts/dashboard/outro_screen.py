"""How a run ended, and what to do next."""

from typing import Literal, TypeAlias

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.widgets import Footer

from playbill_hosts.dashboard.dialog import Dialog
from playbill_hosts.dashboard.lines import Line, clip, prose
from playbill_hosts.dashboard.markdown import markdown
from playbill_hosts.dashboard.pager import Pager
from playbill_hosts.dashboard.palette import Palette
from playbill_hosts.dashboard.pane import duration
from playbill_projections.text import count, head_and_tail, money, one_line
from playbill_projections.usage import short_count
from playbill_projections.view_snapshot import ViewSnapshot

Choice: TypeAlias = Literal["quit", "changes", "travel", "resume"]

_TITLES = {"success": "Finished", "failed": "Failed", "aborted": "Aborted", "waiting": "Waiting"}


class OutroScreen(Dialog[Choice]):
    BINDINGS = [
        Binding("enter,q", "choose('quit')", "Quit"),
        Binding("escape", "close", "Look around"),
        Binding("d", "choose('changes')", "Diff"),
        Binding("t", "choose('travel')", "Time travel"),
        Binding("f5", "choose('resume')", "Resume"),
    ]

    def __init__(self, moment: ViewSnapshot) -> None:
        super().__init__(classes=f"docked outro {moment.status}")
        self._moment = moment

    def compose(self) -> ComposeResult:
        with Vertical(classes="box") as box:
            box.border_title = _TITLES.get(self._moment.status, "Stopped")
            yield Pager(self._account)
        yield Footer()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return parameters != ("resume",) or self._moment.status != "success"

    def action_choose(self, choice: Choice) -> None:
        self.finish(choice)

    def _account(self, width: int, palette: Palette) -> list[Line]:
        moment, result, usage = self._moment, self._moment.result, self._moment.usage
        glyph, colour = palette.mark(moment.status)
        facts = [duration(moment.seconds), f"{count(len(moment.changes), 'file')} changed"]
        if tokens := usage.input_tokens + usage.output_tokens:
            facts += [f"{short_count(tokens)} tokens", money(usage.cost)]
        name = (f"{glyph} {one_line(moment.program or 'agent')}  ", f"bold {colour}")
        parts = [[clip(Text.assemble(name, (" · ".join(facts), palette.muted)), width)]]
        if failure := moment.failure:
            where = f"Step {failure.step}, event" if failure.step else "Event"
            parts.append(prose(f"{where} {failure.seq}: {failure.message}", width, colour))
        elif moment.reason:
            parts.append(prose(moment.reason, width, palette.text))
        if result and result.outro:
            parts.append(markdown(head_and_tail(result.outro, 20_000), width, palette))
        if result and result.report_file:
            parts.append(prose(f"Report: {result.report_file}", width, palette.link))
        if any(pending.request.kind == "budget" for pending in moment.pending):
            parts.append(prose("f5 resumes it with a larger budget.", width, palette.text))
        elif moment.status != "success":
            again = f"`{self.app.title} resume {moment.record.run}` goes on from here."
            parts.append(markdown(again, width, palette))
        return [line for part in parts for line in [[], *part]][1:]
