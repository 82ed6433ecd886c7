"""Refuses a typed `/NAME` before it is logged, so that its sender hears what is wrong."""

from collections.abc import Mapping
from pathlib import Path

from playbill_actors.commands.names import split_call
from playbill_actors.config.home import Home
from playbill_actors.protocol.port import Refused
from playbill_events.errors import UsageError
from playbill_events.settings import Settings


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
        raise Refused(f"{problem} To send this as a message, start with a space.")
    return False
