"""The panes beside the transcript."""

from textual.app import ComposeResult
from textual.containers import Vertical, VerticalScroll

from playbill_hosts.dashboard.check_list import CheckList
from playbill_hosts.dashboard.file_list import FileList
from playbill_hosts.dashboard.follower import View
from playbill_hosts.dashboard.pane import Pane
from playbill_hosts.dashboard.step_pane import StepPane
from playbill_hosts.dashboard.task_list import TaskList
from playbill_hosts.dashboard.usage_pane import UsagePane


class Sidebar(Vertical):
    """Holds the steps, the tasks, the checks, the changed files and the usage."""

    def compose(self) -> ComposeResult:
        with VerticalScroll(can_focus=False):
            yield StepPane()
            yield TaskList()
            yield CheckList()
            yield FileList()
        yield UsagePane()

    def show(self, view: View) -> None:
        for pane in self.query(Pane):
            pane.show(view)

    def on_resize(self) -> None:
        """Under a dialog on a small screen, the steps matter more than the plots."""
        self.query_one(UsagePane).display = self.size.height >= 12
