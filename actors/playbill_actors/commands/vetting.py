"""Refuses a typed `/NAME` before it is logged, so that its sender hears what is wrong."""

import os
from collections.abc import Mapping
from pathlib import Path

from playbill_actors.commands.names import COMMANDS, command_in, split_call
from playbill_actors.config.home import Home
from playbill_actors.protocol.port import Refused
from playbill_events.errors import UsageError
from playbill_events.settings import Settings

_WAY_OUT = "To send this as a message, start with a space."


def is_defined(
    text: str, settings: Settings, home: Home, environ: Mapping[str, str], *, strict: bool = False
) -> bool:
    """Whether the text calls a command that a file defines. It blocks.

    Raises Refused if that file is wrong; with `strict`, also if the text names no command.
    """
    if split_call(text) is None:
        return False
    from playbill_actors.commands.expanding import Expander

    expander = Expander(settings, home, environ)
    try:
        if expander.expand(text, Path(settings.workspace)):
            return True
    except UsageError as error:
        raise Refused(str(error)) from None
    if strict and (problem := expander.unknown(text)):
        raise Refused(f"{problem} {_WAY_OUT}")
    return False


def vet_scripted(text: str, settings: Settings, home: Home, environ: Mapping[str, str]) -> str:
    """For text from no terminal: a warning if its `/word` is no command. It blocks.

    Raises Refused only for a near miss, since `/users is broken` is a fair message for a script.
    Where the run's files are on another machine, only its writer knows its commands.
    """
    if command_in(text) or not (call := split_call(text)) or not os.path.isdir(settings.workspace):
        return ""
    from playbill_actors.commands.expanding import AS_TEXT, Expander

    expander = Expander(settings, home, environ)
    if expander.catalogue.find(call[0]) or not (problem := expander.unknown(text)):
        return ""
    if call[0] not in COMMANDS and expander.is_near_miss(text):
        raise Refused(f"{problem} {_WAY_OUT}")
    return f"{problem} {AS_TEXT}"
