"""Says what click finds wrong with a command line, in the voice of our own errors."""

import re

import click

from playbill_events.errors import quoted


def in_our_words(error: click.ClickException) -> str:
    context = error.ctx if isinstance(error, click.UsageError) else None
    return f"{_cause(error)} See `{context.command_path if context else 'playbill'} --help`."


def _cause(error: click.ClickException) -> str:
    match error:
        case click.NoSuchOption(option_name=name, possibilities=close):
            guess = f" Did you mean {close[0]}?" if close else ""
            return f"There is no option {name}.{guess}"
        case click.MissingParameter(param=click.Parameter() as parameter):
            return f"{_name(parameter)} is missing."
        case click.BadParameter(param=click.Parameter() as parameter):
            return _bad_value(parameter, error.message)
        case click.BadOptionUsage(option_name=name):
            return f"{name} {'needs a' if 'requires' in error.message else 'takes no'} value."
    if extra := re.fullmatch(r"Got unexpected extra arguments? \((.*)\)", error.message, re.S):
        return f"There is no place for {quoted(extra[1])}. Put a text of several words in quotes."
    return error.format_message()


def _name(parameter: click.Parameter) -> str:
    if isinstance(parameter, click.Option):
        return max(parameter.opts, key=len)
    return parameter.human_readable_name.strip("[].")


def _bad_value(parameter: click.Parameter, message: str) -> str:
    if not (wanted := _wanted(parameter.type)):
        cause = _requoted(message).replace("Directory", "The folder", 1)
        return f"{_name(parameter)} is wrong. {cause}"
    given = message.rpartition(" is not ")[0]
    return f"{_name(parameter)} takes {wanted}, not {_requoted(given)}."


def _requoted(text: str) -> str:
    return re.sub(r"(?<!\w)'(.*?)'(?!\w)", r'"\1"', text)


def _wanted(kind: object) -> str:
    if isinstance(kind, click.Choice):
        return f"one of {', '.join(kind.choices)}"
    if isinstance(kind, click.IntRange | click.FloatRange):
        number = "a whole number" if isinstance(kind, click.IntRange) else "a number"
        span = f"of {kind.min} or more" if kind.max is None else f"from {kind.min} to {kind.max}"
        return f"{number} {span}"
    return "a whole number" if kind is click.INT else ""
