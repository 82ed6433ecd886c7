"""Every key, on one page."""

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding

from playbill_hosts.dashboard.dialog import Dialog
from playbill_hosts.dashboard.lines import Line, clip
from playbill_hosts.dashboard.pager import Pager
from playbill_hosts.dashboard.palette import Palette

KEYS = {
    "Typing": {
        "enter": "Send, or queue while the agent works",
        "ctrl+s": "Steer: join the running turn at once",
        "ctrl+j, \\ enter": "New line",
        "↑ ↓": "Earlier messages",
        "/ @ !": "A command, a file to attach, a shell command",
        "shift+tab": "Plan mode, in which nothing can be changed",
        "f8": "Accept-edits mode, in which edits need no permission",
        "esc": "Interrupt the turn",
    },
    "A run": {
        "pgup pgdn": "Scroll; a click unfolds an entry",
        "ctrl+o": "Unfold or fold everything",
        "ctrl+g": "The diff of changed files",
        "ctrl+b": "Show or hide the side panes",
        "f2": "Answer the open request",
        "f5": "Resume",
        "ctrl+r": "All runs",
    },
    "Time travel (ctrl+t)": {
        "← →": "One event; 25 with shift",
        "↑ ↓": "One entry of the transcript",
        "home end 0-9 g": "The start, the end, a tenth, an event by its number",
        "space + -": "Play or pause, faster, slower",
        "i": "Inspect the event, and what the model saw",
        "f": "Fork from here",
        "esc": "Back to now",
    },
    "A batch (b in the list of runs)": {
        "enter, d": "Open the task; read its diff",
        "m": "Send it a follow-up",
        "l, a": "Land it; land all that have succeeded",
        "f": "Land it, and have its agent mend what fails",
        "x": "Discard it",
    },
    "The history (in the list of runs)": {
        "s": "Search what runs did and said",
        "w": "See which run wrote each line of a file",
    },
    "Anywhere": {
        "ctrl+p": "Command palette, with light and dark",
        "ctrl+q": "Quit; work under way is cut short and can be resumed",
        "ctrl+c": "Abort the runs started here, and exit",
    },
}


class HelpScreen(Dialog[None]):
    """The dialog that f1 opens."""

    AUTO_FOCUS = "Pager"
    DEFAULT_CLASSES = "sheet"
    BINDINGS = [Binding("escape,q,f1", "close", "Close")]

    def contents(self) -> ComposeResult:
        self.box.border_title = "Keys"
        yield Pager(_keys)


def _keys(width: int, palette: Palette) -> list[Line]:
    lines = []
    for topic, keys in KEYS.items():
        lines += [Text(), Text.assemble((topic, "bold"))]
        lines += [Text.assemble((f"  {k:<17}", palette.accent), does) for k, does in keys.items()]
    return [clip(line, width) for line in lines[1:]]
