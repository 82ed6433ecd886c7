"""What the screens that list runs, tasks or hits share."""

from rich.text import Text
from textual.content import Content
from textual.screen import Screen
from textual.widgets import DataTable, Static


class TableScreen(Screen[None]):
    """A table of rows to choose from, with a few lines of text around it."""

    def __init__(self, table_id: str | None = None) -> None:
        super().__init__()
        self._table: DataTable[Text] = DataTable(
            cursor_type="row", cursor_foreground_priority="renderable", id=table_id
        )

    def _say(self, selector: str, words: Content) -> None:
        if (line := self.query_one(selector, Static)).content != words:
            line.update(words)
