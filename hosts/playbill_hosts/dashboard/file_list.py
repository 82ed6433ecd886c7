"""The files that the run has changed."""

from rich.text import Text
from textual.message import Message

from playbill_hosts.dashboard.follower import View
from playbill_hosts.dashboard.palette import Palette
from playbill_hosts.dashboard.pane import Pane, heading
from playbill_projections.text import count, one_line

MOST = 30


class FileList(Pane):
    """The pane of changed files. A click posts `Chosen`."""

    class Chosen(Message):
        """Asks the screen to show the diff."""

        def __init__(self, path: str | None) -> None:
            super().__init__()
            self.path = path

    def draw(self, view: View, width: int, palette: Palette) -> list[Text]:
        changes, notes = view.snapshot.changes, view.snapshot.file_notes
        if not (changes or notes):
            return []
        lines = [heading("Files", f"{len(changes):,}", width, palette)]
        for change in changes[-MOST:]:
            sign = ("M ", palette.link) if change.before else ("A ", palette.good)
            path = one_line(change.path, 400)
            path = path if len(path) <= width - 2 else "…" + path[3 - width :]
            lines.append(Text.assemble(sign if change.after else ("D ", palette.bad), path))
        if len(changes) > MOST:
            lines.append(Text.assemble((f"  {len(changes) - MOST:,} more", palette.muted)))
        if notes:
            lines.append(Text.assemble((f"  {count(len(notes), 'note')}", palette.muted)))
        return [*lines, Text()]

    def chosen(self, view: View, x: int, y: int) -> None:
        listed = view.snapshot.changes[-MOST:]
        self.post_message(self.Chosen(listed[y - 1].path if 1 <= y <= len(listed) else None))
