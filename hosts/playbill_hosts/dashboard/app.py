"""The Textual application: it moves between the list of runs and one run."""

import asyncio
from collections.abc import Iterable
from functools import partial

from textual.app import App, SystemCommand
from textual.binding import Binding
from textual.screen import Screen

from playbill_events.store.rows import RunInfo
from playbill_hosts.api.timeline import Timeline
from playbill_hosts.dashboard.help_screen import HelpScreen
from playbill_hosts.dashboard.messages import Open
from playbill_hosts.dashboard.palette import DARK, LIGHT, starting_theme
from playbill_hosts.dashboard.quit_screen import QuitScreen
from playbill_hosts.dashboard.run_screen import RunScreen
from playbill_hosts.dashboard.services import DashboardServices

INTERRUPTED = 130


class Dashboard(App[int]):
    """Returns an exit code if it was interrupted, and None if the person quit."""

    CSS_PATH = ["app.tcss", "run_screen.tcss", "runs_screen.tcss", "dialog.tcss"]
    BINDINGS = [
        Binding("ctrl+c", "interrupt", show=False, priority=True),
        Binding("f1", "keys", "Keys", tooltip="Show every key"),
        Binding("ctrl+p", "command_palette", "Palette", show=False, priority=True),
        Binding("ctrl+q", "quit", "Quit", show=False, priority=True, tooltip="Leave the dashboard"),
    ]

    def __init__(self, services: DashboardServices, opened: RunInfo | None = None) -> None:
        super().__init__()
        self.services, self._opened = services, opened
        self._running_on: asyncio.AbstractEventLoop | None = None
        self._interrupted = 0
        self.left_running: list[RunInfo] = []
        self.title = services.name
        self.animation_level = "none"
        self.register_theme(DARK)
        self.register_theme(LIGHT)
        self.theme = starting_theme(services.environ)
        self.stylesheet.set_variables(self.get_css_variables())

    def refresh_css(self, animate: bool = True) -> None:
        # Choosing the first theme asks for this, which would parse every stylesheet twice.
        if self._running_on:
            super().refresh_css(animate)

    def on_mount(self) -> None:
        self._running_on, opened = asyncio.get_running_loop(), self._opened
        if self._interrupted:
            self.exit(self._interrupted)
        self.push_screen(RunScreen(self.services, opened) if opened else self._list())

    def exit_soon(self, code: int) -> None:
        """Safe in a signal handler, and before the loop runs."""
        self._interrupted = code
        if self._running_on and not self._running_on.is_closed():
            self._running_on.call_soon_threadsafe(self.exit, code)

    def on_open(self, message: Open) -> None:
        self.switch_screen(RunScreen(self.services, message.info, message.seq))

    def get_system_commands(self, screen: Screen[object]) -> Iterable[SystemCommand]:
        """Whatever has a key on this screen can be found by name too."""
        for node, binding, enabled, tooltip in screen.active_bindings.values():
            if enabled and tooltip and binding.description:
                run = partial(self.run_action, binding.action, node)
                yield SystemCommand(binding.description, f"{tooltip} ({binding.key})", run)
        other = LIGHT if self.current_theme.dark else DARK
        switch = partial(setattr, self, "theme", other.name)
        yield SystemCommand("Dark theme" if other.dark else "Light theme", "Switch colours", switch)

    def action_interrupt(self) -> None:
        self.exit(INTERRUPTED)

    async def action_quit(self) -> None:
        """Asked twice, it stops the runs."""
        if isinstance(self.screen, QuitScreen) or not (runs := await self._unfinished()):
            self.exit()
            return

        def chosen(leave: bool | None) -> None:
            if leave is not None:
                self.left_running = runs if leave else []
                self.exit()

        self.push_screen(QuitScreen([info.id for info in runs]), chosen)

    async def _unfinished(self) -> list[RunInfo]:
        """The runs of this process that have work under way, and that a worker could take."""
        store, port = self.services.store, self.services.port
        screens = (screen for screen in self.screen_stack if isinstance(screen, RunScreen))
        shown = {s.info.id: s.view.snapshot for s in screens if s.view and s.view.live}

        def has_work(info: RunInfo) -> bool:
            if info.imported or info.summary["status"] != "running":
                return False
            snapshot = shown.get(info.id) or Timeline(store, info).at(info.head)
            return bool(info.summary["wakes_at"]) or not snapshot.awaits_input

        def find() -> list[RunInfo]:
            hosted = (store.named(name)[0] for name in list(port.answering))
            return list(filter(has_work, hosted))

        # A worker has no way to a wizard's credentials.
        return [] if port.credentials else await asyncio.to_thread(find)

    def action_runs(self) -> None:
        self.switch_screen(self._list())

    def action_history(self, question: str) -> None:
        from playbill_hosts.dashboard.history_screens import BlameScreen, SearchScreen

        self.switch_screen((SearchScreen if question == "search" else BlameScreen)(self.services))

    def _list(self) -> Screen[None]:
        from playbill_hosts.dashboard.runs_screen import RunsScreen

        return RunsScreen(self.services)

    def action_keys(self) -> None:
        self.push_screen(HelpScreen())
