"""Lets a run, a batch or a file whose name starts with a hyphen be typed as hints show it."""

import os
from contextlib import suppress
from itertools import islice

import click

from playbill_events.errors import PlaybillError


def with_names_apart(command: click.Command, words: list[str]) -> list[str]:
    """The same line, with `--` before the arguments if one of them would pass for an option."""
    takes = {"-h": 0, "--help": 0} | {
        name: 0 if each.is_flag else each.nargs
        for each in command.params
        if isinstance(each, click.Option)
        for name in (*each.opts, *each.secondary_opts)
    }
    options: list[str] = []
    arguments: list[str] = []
    rest, is_needed = iter(words), False
    for word in rest:
        if word == "--":
            arguments += rest
        elif word.partition("=")[0] in takes:
            options += [word, *(values := [*islice(rest, takes.get(word, 0))])]
            if len(values) < takes.get(word, 0):
                return words
        elif word == "-" or not word.startswith("-"):
            arguments.append(word)
        elif _is_name(word):
            arguments.append(word)
            is_needed = True
        else:
            return words
    return [*options, "--", *arguments] if is_needed else words


def _is_name(word: str) -> bool:
    from playbill_events.store.opening import open_store
    from playbill_hosts.cli.context import home

    if os.path.exists(word):
        return True
    if word.isascii():
        with suppress(PlaybillError), open_store(home().store) as store:
            return store.is_taken(word) or bool(store.batch(word))
    return False
