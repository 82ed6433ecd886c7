"""Makes a program a command of its own name."""

import os
import re
import sys
from typing import TYPE_CHECKING, NoReturn

import click

from playbill_actors.config.version import VERSION
from playbill_events.errors import UsageError, quoted
from playbill_hosts.api.identity import Identity
from playbill_hosts.cli import entry

if TYPE_CHECKING:
    from playbill_actors.credentials.protocol import CredentialsProvider
    from playbill_events.settings import Binding

_LISTED = ("resume", "runs", "watch", "show", "answer", "cancel", "diff", "undo", "export")


def main(
    *,
    name: str,
    program: str | os.PathLike[str],
    credentials: "CredentialsProvider | None" = None,
    binding: "Binding | None" = None,
) -> NoReturn:
    """Be the command `name`, which runs `program`, and exit with the run's code.

    With no command it runs the program: in the dashboard, or headless under `--ci`. Every
    other command of Playbill works too, on a store of its own, which `NAME_HOME` can move.
    `binding` is the model to use when the person names none.
    """
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9._-]*", name):
        raise UsageError(
            f"{quoted(name)} cannot name a command. Start with a letter, and use only letters, "
            "digits, dots, underscores and hyphens."
        )
    identity, arguments = Identity(name, os.fspath(program), credentials, binding), sys.argv[1:]
    if arguments[:1] in (["-h"], ["--help"]):
        click.echo(_help(identity))
        sys.exit(0)
    if arguments[:1] == ["--version"]:
        click.echo(_version(name))
        sys.exit(0)
    if not arguments or arguments[0].startswith("-"):
        arguments = ["run", *arguments]
    if {"-h", "--help"} & {*arguments} and arguments[0] in entry.COMMANDS:
        command = _command(arguments[0])
        command.help = re.sub(r"\bplaybill (?=[a-z])", f"{name} ", command.help or "")
    entry.main(identity, arguments)


def _version(name: str) -> str:
    """That of the package which installed the command, if one did, and then Playbill's."""
    from importlib.metadata import entry_points

    scripts = entry_points(group="console_scripts", name=name)
    own = next((f" {script.dist.version}" for script in scripts if script.dist), "")
    return f"{name}{own} (playbill {VERSION})"


def _command(name: str) -> click.Command:
    command = entry.group.get_command(click.Context(entry.group), name)
    assert command
    return command


def _help(identity: Identity) -> str:
    name, run, page = identity.name, _command("run"), click.HelpFormatter(max_width=100)
    page.write_usage(name, "[OPTIONS]")
    page.write_usage(name, "COMMAND [ARGS]...", prefix="       ")
    about, inputs = _describe(identity)
    page.write_paragraph()
    with page.indentation():
        page.write_text(about)
    if inputs:
        with page.section("Inputs (--set NAME=VALUE)"):
            page.write_dl(inputs)
    with page.section("Commands"):
        page.write_dl([(command, entry.COMMANDS[command]) for command in _LISTED])
    run.format_options(click.Context(run, info_name=name), page)
    return page.getvalue().rstrip()


def _describe(identity: Identity) -> tuple[str, list[tuple[str, str]]]:
    """The program's description and inputs, in its author's words."""
    from pathlib import Path

    from playbill_actors.config.home import Home
    from playbill_actors.config.reading import parse_toml, read_text
    from playbill_actors.programs.find import ProgramFinder

    try:
        finder = ProgramFinder(Path.cwd(), Home.locate(os.environ, identity.name), trusted=False)
        path = finder.locate(identity.program or "")
        table = parse_toml(read_text(path), path)
    except UsageError as error:
        return str(error), []
    inputs = table.get("inputs")
    described = [
        (key, str(value.get("description", "")))
        for key, value in (inputs.items() if isinstance(inputs, dict) else ())
        if isinstance(value, dict)
    ]
    return str(table.get("description") or f"Run {path.stem}."), described
