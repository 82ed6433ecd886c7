"""Asks for a permission, or to pass a gate, showing exactly what is at stake."""

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Input, OptionList
from textual.widgets.option_list import Option

from playbill_actors.config.rule_check import read_grants
from playbill_actors.protocol.frames import Reply
from playbill_events.errors import UsageError
from playbill_hosts.dashboard.dialog import Dialog, plain
from playbill_hosts.dashboard.lines import Line, diff, fill, is_diff, prose, span, verbatim
from playbill_hosts.dashboard.pager import Pager
from playbill_hosts.dashboard.palette import Palette
from playbill_hosts.dashboard.text_field import TextField
from playbill_projections.run_state import Pending
from playbill_projections.text import head_and_tail, one_line, printable


class ApprovalScreen(Dialog[Reply]):
    """The dialog for one permission request or gate."""

    AUTO_FOCUS = "OptionList"
    BINDINGS = [
        Binding("y", "choose('yes')", "Yes"),
        Binding("a", "choose('always')", "Always"),
        Binding("e", "choose('edit')", "Edit the rule"),
        Binding("n", "choose('no')", "No"),
        Binding("r", "choose('reason')", "Reason"),
        Binding("escape", "close", "Later"),
    ]

    def __init__(self, pending: Pending) -> None:
        super().__init__(classes="docked request")
        self.request, self._actor = pending.request, pending.actor
        self._editing = False

    def contents(self) -> ComposeResult:
        kind, rules = self.request.kind, self.request.always
        yes, no = ("Allow once", "Deny") if kind == "permission" else ("Approve", "Decline")
        choices = [("y", "yes", yes)]
        if rules:
            choices += [("a", "always", f"Always allow in this project: {', '.join(rules)}")]
            choices += [("e", "edit", "Always allow, but edit the rule first")]
        choices += [("n", "no", no), ("r", "reason", f"{no}, and say why")]
        self.box.border_title = kind.capitalize()
        self.box.border_subtitle = plain(one_line(self._actor))
        yield Pager(self._at_stake)
        yield OptionList(*(Option(_choice(key, words), name) for key, name, words in choices))
        yield TextField(placeholder="The reason, or what to do instead", classes="hidden")

    def _at_stake(self, width: int, palette: Palette) -> list[Line]:
        """Nothing of the command or change is left out, however long it is."""
        prompt, detail = self.request.questions[0].prompt, self.request.detail
        lines = prose(prompt.replace(f"shell({detail})", "this command"), width, "bold", 4000)
        if self.request.kind == "gate" and detail.startswith("diff --git ") and is_diff(detail):
            for patch in f"\n{detail}".split("\ndiff --git ")[1:]:
                names, _, body = patch.partition("\n")
                title = prose(names.rpartition(" b/")[2], width, palette.link)
                lines += [[], *title, *diff(body, width, palette, longest=None)]
            return lines
        if is_diff(detail):
            return [*lines, [], *diff(detail, width, palette, headers=True, longest=None)]
        rows = verbatim(detail, width - 2, palette.link, None) if detail else []
        shaded = [fill([span(" "), *row], width, f"on {palette.shade}") for row in rows]
        return [*lines, [], *shaded] if rows else lines

    def on_mount(self) -> None:
        self.screen_layout_refresh_signal.subscribe(self, self._warn_of_more)

    def _warn_of_more(self, _: object) -> None:
        pager, title = self.query_one(Pager), self.request.kind.capitalize()
        if pager.max_scroll_y:
            title += f": {pager.virtual_size.height:,} lines, pgdn shows the rest"
        if self.box.border_title != title:
            self.box.border_title = title

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return parameters not in (("always",), ("edit",)) or bool(self.request.always)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.action_choose(event.option.id or "")

    def action_choose(self, choice: str) -> None:
        if choice in ("reason", "edit"):
            self.query_one(OptionList).display = False
            field, self._editing = self.query_one(Input), choice == "edit"
            if self._editing:
                field.value, field.placeholder = ", ".join(self.request.always), "The rule to add"
                self.box.border_subtitle = "enter allows this, and adds the rule"
                field.select_on_focus, field.cursor_position = False, len(field.value)
            self.set_focus(field.remove_class("hidden"))
        else:
            self.finish(Reply(self.request.id, choice != "no", always=choice == "always"))

    def on_input_submitted(self, event: Input.Submitted) -> None:
        text = event.value.strip()
        if not self._editing:
            self.finish(Reply(self.request.id, False, reason=text))
            return
        try:
            read_grants(text)
        except UsageError as error:
            self.notify(printable(str(error)), severity="error", markup=False)
        else:
            self.finish(Reply(self.request.id, True, always=True, rules=text))


def _choice(key: str, words: str) -> Table:
    row = Table.grid(padding=(0, 2, 0, 0))
    row.add_column(style="bold")
    row.add_column(overflow="fold")
    row.add_row(key, Text(printable(head_and_tail(words, 2000))))
    return row
