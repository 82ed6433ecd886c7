"""Which typed text is a command, and the commands that are built in."""

import re

from playbill_events.classes import frozen


@frozen
class CommandHelp:
    """What `/help` and completion say of one command."""

    arguments: str
    description: str

    def line(self, name: str) -> str:
        return f"{name} {self.arguments}".strip() + f": {self.description}"


COMMANDS = {
    "/model": CommandHelp(
        "[BACKEND/NAME [URL]]", "Show the model, or change it from the next call on"
    ),
    "/effort": CommandHelp("[LEVEL]", "Show how hard the model reasons, or change it"),
    "/plan": CommandHelp("", "Turn read-only plan mode on or off"),
    "/accept-edits": CommandHelp("", "Turn on or off the mode in which edits need no permission"),
    "/mode": CommandHelp("[default|accept-edits|plan]", "Show the mode, or change it"),
    "/compact": CommandHelp("", "Summarise the conversation to free context"),
    "/clear": CommandHelp("", "Start the conversation afresh; the log and the files stay"),
    "/cost": CommandHelp("", "Show the tokens and the money spent so far"),
    "/retry": CommandHelp("", "Stop waiting for the model, and try it again now"),
    "/undo": CommandHelp("", "Put back the files that the last turn changed"),
    "/fork": CommandHelp("[DIR]", "Copy this run and its files, to go another way later"),
    "/schedule": CommandHelp(
        "WHEN PROMPT", "Send a prompt later (in 10m, at 17:30, cron), or `cancel ID`"
    ),
    "/help": CommandHelp("", "List these commands"),
}
RESERVED = frozenset({*COMMANDS, "/quit", "/exit", "/cancel", "/inject"})
"""No file can take these. The last four are words of some frontends."""

NAME = r"\w[\w.:-]*"

_CALL = re.compile(rf"(/{NAME})(?:\s+(.*))?", re.DOTALL)
_MOST_WORDS = {"/accept-edits": 0, "/clear": 0, "/cost": 0, "/retry": 0, "/effort": 1, "/mode": 1}
"""With more after them, these begin a sentence, as in `/clear the cache`."""


def command_in(text: str) -> str:
    """The built-in `/name` or the `!` that makes typed text a command, or else nothing."""
    name, _, rest = text.rstrip().partition(" ")
    if name in COMMANDS:
        return "" if name in _MOST_WORDS and len(rest.split()) > _MOST_WORDS[name] else name
    return "!" if text[:1] == "!" and text[1:].strip() else ""


def split_call(text: str) -> tuple[str, str] | None:
    """The `/name` and the arguments of text that has a command's form. `/etc/hosts` has not."""
    found = _CALL.fullmatch(text)
    return (found[1], (found[2] or "").strip()) if found else None
