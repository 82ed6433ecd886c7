"""Fills in the template of a shell command, so that each value stays text."""

from playbill_actors.processes.quoting import Unquotable, splice
from playbill_actors.programs.language.templates import render
from playbill_actors.programs.language.values import Context, TemplateError


def render_command(source: str, context: Context) -> str:
    pieces = render(source, context, shell=True).split("\0")
    try:
        values = [bytes.fromhex(piece).decode() for piece in pieces[1::2]]
        return splice(pieces[::2], values) if values else pieces[0]
    except Unquotable as error:
        raise TemplateError(str(error)) from None
    except ValueError:
        raise TemplateError("a command cannot hold a NUL character") from None
