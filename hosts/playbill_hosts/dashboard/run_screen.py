"""One run: its transcript, its panes and its input, live or at any moment of its past."""

import asyncio
from collections.abc import Sequence

from attrs import evolve
from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.message import Message
from textual.screen import Screen
from textual.widgets import OptionList

from playbill_actors.commands.names import split_call
from playbill_actors.protocol.frames import Cancel, Command, Inject, Submit
from playbill_events.errors import PlaybillError, addressed_to
from playbill_events.store.rows import RunInfo
from playbill_hosts.dashboard.activity import ActivityPane
from playbill_hosts.dashboard.changes_screen import ChangesScreen
from playbill_hosts.dashboard.composer import Completions, Composer
from playbill_hosts.dashboard.dialog import Covered, complain
from playbill_hosts.dashboard.file_list import FileList
from playbill_hosts.dashboard.follower import Earlier, Follower, View
from playbill_hosts.dashboard.footer import KeyFooter
from playbill_hosts.dashboard.forms import export_form, fork_form, go_to_form
from playbill_hosts.dashboard.inspector_screen import InspectorScreen
from playbill_hosts.dashboard.messages import Open, Seek
from playbill_hosts.dashboard.prompter import Prompter
from playbill_hosts.dashboard.recall import typed_before
from playbill_hosts.dashboard.scrubber import Scrubber
from playbill_hosts.dashboard.services import DashboardServices
from playbill_hosts.dashboard.sidebar import Sidebar
from playbill_hosts.dashboard.title_bar import TitleBar
from playbill_hosts.dashboard.transcript_view import TranscriptView
from playbill_projections.entries import Entry, NoticeEntry, StepEntry, ToolEntry, as_it_stands
from playbill_projections.steps import is_follow_up, is_health_check
from playbill_projections.text import printable

WIDE = 100

_WELCOME = (
    "",
    "What shall we work on?",
    "",
    "  @ attaches a file     ! runs a command     / lists commands",
    "  shift+tab plans without changing anything     f1 shows all keys",
)


def _is_routine(entry: Entry) -> bool:
    if isinstance(entry, ToolEntry):
        return entry.status == "ok"
    return isinstance(entry, StepEntry) and entry.status in ("started", "success", "skipped")


class Seen(Message):
    """Carries what the follower's thread has read to the screen."""

    def __init__(self, news: View | Earlier | PlaybillError) -> None:
        super().__init__()
        self.news = news


class RunScreen(Screen[None]):
    """Draws each `View` that its follower reads, and turns keys into commands."""

    AUTO_FOCUS = "Composer"
    BINDINGS = [
        Binding("escape", "interrupt", show=False),
        Binding("ctrl+t", "past", "Time travel", tooltip="Step through the log, inspect, fork"),
        Binding("ctrl+g", "changes", "Diff", tooltip="What the run has changed"),
        Binding("ctrl+o", "unfold", "Unfold", tooltip="Show or fold every call in full"),
        Binding("ctrl+r", "app.runs", "Runs", tooltip="List all runs"),
        Binding(
            "ctrl+b", "sidebar", "Side panes", show=False, tooltip="Steps, tasks, files, usage"
        ),
        Binding("shift+tab", "plan", "Plan mode", show=False, tooltip="Turn read-only on or off"),
        Binding("f8", "edits", "Accept edits", show=False, tooltip="Edit without asking, or not"),
        Binding("f2", "answer", "Answer", show=False, tooltip="Answer the open request"),
        Binding("f3", "fork", "Fork", show=False, tooltip="Begin a new run from this moment"),
        Binding("f4", "export", "Export", show=False, tooltip="Write this run to a file"),
        Binding("f5", "resume", "Resume", show=False, tooltip="Go on from where it stopped"),
        Binding("pageup", "page(-1)", show=False, priority=True),
        Binding("pagedown", "page(1)", show=False, priority=True),
    ]

    def __init__(self, services: DashboardServices, info: RunInfo, at: int | None = None) -> None:
        super().__init__()
        self.services, self.info, self._opens_at = services, info, at
        self.view: View | None = None
        self._follower = Follower(services.store, info, lambda news: self.post_message(Seen(news)))
        self._transcript = TranscriptView()
        self._choices = Completions()
        self._composer = Composer(self._choices, services.commands, services.typed)
        self._scrubber, self._activity, self._sidebar = Scrubber(), ActivityPane(), Sidebar()
        self._title, self._body = TitleBar(), Horizontal(id="body")
        self._prompter = Prompter(
            self, self._composer, services, info, self._send, self._after_outro
        )
        self._sidebar_wanted: bool | None = None
        self._in_order = asyncio.Lock()

    def compose(self) -> ComposeResult:
        yield self._title
        with self._body:
            yield self._transcript
            yield self._sidebar
        yield self._activity
        yield self._choices
        yield self._composer
        yield self._scrubber
        yield KeyFooter()

    def on_mount(self) -> None:
        self.services.port.on_news = self._hear
        if self._opens_at:
            self._follower.seek(self._opens_at)
            self.add_class("past").set_focus(self._scrubber)
        self._follower.start()

    def on_unmount(self) -> None:
        self._follower.close()
        self.services.remember(filter(None, [self._composer.whole_text]))

    def _hear(self, standing_changed: bool) -> None:
        self._follower.poke()
        if standing_changed and self.view:
            self.call_later(self._redraw)

    def on_seen(self, message: Seen) -> None:
        news = message.news
        if isinstance(news, Earlier):
            self._transcript.prepend(news.first, self._told(news.entries))
        elif isinstance(news, PlaybillError):
            complain(self.app, news)
            if self.view is None:
                self._transcript.greet([Text("This run cannot be read. ctrl+r lists the others.")])
        else:
            before, self.view = self.view, news
            if before is None:
                self._recollect()
            if not before or before.snapshot is not news.snapshot or before.status != news.status:
                jumped = not (before and before.live and news.live)
                self._transcript.show(self._told(news.snapshot.entries), jumped=jumped)
            self._redraw()

    @work
    async def _recollect(self) -> None:
        earlier = await asyncio.to_thread(typed_before, self.services.store, self.info)
        self.services.typed[:0] = [text for text in earlier if text not in self.services.typed]

    def _told(self, entries: Sequence[Entry]) -> list[Entry]:
        """Less passed health checks, and the start and end of a program's only step."""
        only = self.view.snapshot.only_step if self.view else None
        told: list[Entry] = []
        for entry in (as_it_stands(e, self.view.status if self.view else "") for e in entries):
            if is_health_check(entry.actor) and _is_routine(entry):
                continue
            if isinstance(entry, NoticeEntry) and "`playbill " in entry.text:
                told.append(evolve(entry, text=addressed_to(self.services.name, entry.text)))
            elif (
                not isinstance(entry, StepEntry)
                or not (entry.actor == only or (only and is_follow_up(entry.actor)))
                or entry.status == "repeated"
            ):
                told.append(entry)
        return told

    def _redraw(self) -> None:
        if (view := self.view) is None:
            return
        settings = view.snapshot.settings
        self._activity.answers = self.services.port.answering.get(self.info.id, True)
        for pane in (self._title, self._activity, self._scrubber, self._sidebar):
            pane.show(view)
        talks = view.live and settings.listening and view.status == "running"
        self._transcript.greet([Text(line, "dim") for line in _WELCOME] if talks else [])
        self._composer.dress(settings, view.status, busy=bool(view.snapshot.working))
        self._fit()
        self._prompter.show(view)

    def on_resize(self) -> None:
        self._fit()

    def _fit(self) -> None:
        stepped = self.view is not None and self.view.snapshot.has_steps
        fits = self.size.width >= WIDE or (stepped and self.size.width >= 76)
        self._sidebar.display = fits if self._sidebar_wanted is None else self._sidebar_wanted
        self._sidebar.set_class(self.size.width < WIDE, "narrow")

    def on_screen_resume(self) -> None:
        self._body.styles.max_height = None
        self._prompter.attend()

    def on_covered(self, message: Covered) -> None:
        self._body.styles.max_height = max(self.size.height - message.rows - 1, 1)

    def _after_outro(self, action: str | None) -> None:
        if action:
            self.call_later(self.run_action, action)

    def _send(self, command: Command | None) -> None:
        # The application's worker, so that leaving this screen drops nothing that was sent.
        self.app.run_worker(self._deliver(command))

    async def _deliver(self, command: Command | None) -> None:
        try:
            async with self._in_order:
                await self.services.deliver(self.info, command)
        except PlaybillError as error:
            complain(self.app, error)
            if isinstance(command, Submit | Inject) and self.is_running and not self._composer.text:
                self._composer.put(command.text)
        self._follower.poke()

    def on_composer_submitted(self, message: Composer.Submitted) -> None:
        self._transcript.follow()
        if message.text in ("/quit", "/exit"):
            self.app.call_later(self.app.action_quit)
        elif message.steers and not split_call(message.text):
            self._send(Inject(message.text))
        else:
            self._send(Submit(message.text, strict=True))

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self._composer.accept(event.option_index)

    def on_transcript_view_needs_earlier(self, message: TranscriptView.NeedsEarlier) -> None:
        self._follower.read_before(message.first)

    def on_file_list_chosen(self, message: FileList.Chosen) -> None:
        self.action_changes(message.path)

    def on_seek(self, message: Seek) -> None:
        self._seek(message.seq)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        of_now = ("past", "plan", "edits", "answer", "resume")
        return not (self.has_class("past") and action in of_now)

    def action_interrupt(self) -> None:
        if self.view and self.view.status == "running":
            self._send(Cancel())

    def action_plan(self) -> None:
        if self.view and self.view.status == "running":
            self._send(Submit("/plan"))

    def action_edits(self) -> None:
        if self.view and self.view.status == "running":
            self._send(Submit("/accept-edits"))

    def action_answer(self) -> None:
        self._prompter.answer()

    def action_resume(self) -> None:
        self._prompter.resume()

    def action_page(self, direction: int) -> None:
        self._transcript.move(direction * max(self._transcript.size.height - 3, 1))

    def action_unfold(self) -> None:
        self._transcript.fold_all()

    def action_sidebar(self) -> None:
        self._sidebar_wanted = not self._sidebar.display
        self._fit()

    def action_changes(self, path: str | None = None) -> None:
        notes = self.view.snapshot.file_notes if self.view else ()
        if self.view and (changes := self.view.snapshot.changes):
            self.app.push_screen(ChangesScreen(changes, notes, self.services.store.blob, path))
        else:
            said = printable("\n".join(notes)) or "No file has been changed so far."
            self.notify(said, markup=False)

    def action_export(self) -> None:
        self.app.push_screen(export_form(self.services, self.info, self.app))

    def action_fork(self) -> None:
        if self.view:
            self.app.push_screen(fork_form(self.services, self.info, self._seq), self._forked)

    def _forked(self, fork: RunInfo | None) -> None:
        if fork:
            self.post_message(Open(fork))

    def action_inspect(self) -> None:
        if self.view:
            inspector = InspectorScreen(self.services.store, self.info, self._seq, self.view.head)
            self._follower.play(0)
            self.app.push_screen(inspector, lambda _: self._seek(inspector.seq))

    @property
    def _seq(self) -> int:
        return self._follower.position or (self.view.snapshot.seq if self.view else 1)

    def _seek(self, seq: int | None) -> None:
        if self.view and seq is not None:
            self._follower.seek(max(1, min(seq, self.view.head)))
            if not self.has_class("past"):
                self.add_class("past").set_focus(self._scrubber)

    def action_past(self) -> None:
        self._seek(self._seq)

    def action_present(self) -> None:
        self._follower.seek(None)
        self.remove_class("past").set_focus(self._composer)

    def action_step(self, events: int) -> None:
        self._seek(self._seq + events)

    def action_travel(self, share: float) -> None:
        self._seek(round(share * self.view.head) if self.view else None)

    def action_hop(self, direction: int) -> None:
        self._seek(self._seq)
        self._follower.hop(direction)

    def action_go_to(self) -> None:
        if self.view:
            self.app.push_screen(go_to_form(self.view.head), self._seek)

    def action_play(self) -> None:
        if self.view and self.view.playing:
            self._follower.play(0)
        elif self.view:
            self._seek(1 if self._seq >= self.view.head else self._seq)
            self._follower.play(self._scrubber.speed)

    def action_pace(self, factor: float) -> None:
        self._scrubber.speed = min(max(self._scrubber.speed * factor, 1 / 64), 4096)
        self._scrubber.show(self.view)
        if self.view and self.view.playing:
            self._follower.play(self._scrubber.speed)
