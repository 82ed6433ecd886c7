"""Asks a request's questions, one after another."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.widget import Widget
from textual.widgets import Input, OptionList

from playbill_actors.protocol.frames import Reply
from playbill_events.base import Json
from playbill_events.requests import Question
from playbill_hosts.dashboard.dialog import Dialog, caption, plain
from playbill_hosts.dashboard.lines import Line, prose, verbatim
from playbill_hosts.dashboard.multi_choice import MultiChoice
from playbill_hosts.dashboard.pager import Pager
from playbill_hosts.dashboard.palette import Palette
from playbill_hosts.dashboard.text_field import TextField
from playbill_projections.run_state import Pending
from playbill_projections.text import one_line

_TITLES = {"interrupted": "Interrupted step", "stuck": "Stuck"}


class QuestionScreen(Dialog[Reply]):
    """The dialog for one request. Its result is the reply, once every question is answered."""

    AUTO_FOCUS = ".answer"
    BINDINGS = [
        Binding("escape", "close", "Later"),
        Binding("shift+tab", "back", "Previous question"),
    ]

    def __init__(self, pending: Pending) -> None:
        super().__init__(classes="docked request")
        self.request, self._actor = pending.request, pending.actor
        self._values: dict[str, Json] = {}
        self._place = 0

    @property
    def _question(self) -> Question:
        return self.request.questions[self._place]

    def contents(self) -> ComposeResult:
        title, total = _TITLES.get(self.request.kind, "Question"), len(self.request.questions)
        self.box.border_title = f"{title} {self._place + 1} of {total}" if total > 1 else title
        self.box.border_subtitle = plain(one_line(self._actor))
        yield Pager(self._asked)
        yield self._field(self._question).add_class("answer")
        if self._question.sensitive:
            yield caption("The answer is kept from the model and from the log.", "hint")

    def _asked(self, width: int, palette: Palette) -> list[Line]:
        lines = prose(self._question.prompt, width, "bold")
        detail = self.request.detail
        return lines + (verbatim(detail, width, palette.muted) if detail else [])

    def _field(self, question: Question) -> Widget:
        given = self._values.get(question.id, question.default)
        if question.kind == "text":
            value = "" if given is None else plain(str(given), 10_000).plain
            return TextField(value, placeholder="Your answer", password=question.sensitive)
        if question.kind == "multi":
            return MultiChoice(question.options, given if isinstance(given, list | tuple) else ())
        confirms = question.kind == "confirm"
        options = OptionList(*map(plain, ("Yes", "No") if confirms else question.options))
        if given in (values := _values_of(question)):
            options.highlighted = values.index(given)
        return options

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "back" or self._place > 0

    async def on_input_submitted(self, event: Input.Submitted) -> None:
        await self._answer(event.value)

    async def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        await self._answer(_values_of(self._question)[event.option_index])

    async def on_multi_choice_done(self, message: MultiChoice.Done) -> None:
        await self._answer(message.ticked)

    def action_back(self) -> None:
        self.call_later(self._turn_to, self._place - 1)

    async def _answer(self, value: Json) -> None:
        self._values[self._question.id] = value
        if self._place + 1 == len(self.request.questions):
            self.finish(Reply(self.request.id, self._values))
        else:
            await self._turn_to(self._place + 1)

    async def _turn_to(self, place: int) -> None:
        self._place = place
        await self.recompose()
        self.set_focus(self.query_one(".answer"))


def _values_of(question: Question) -> tuple[Json, ...]:
    return (True, False) if question.kind == "confirm" else question.options
