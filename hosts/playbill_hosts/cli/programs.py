"""`playbill programs`"""

import json
from contextlib import suppress
from itertools import chain
from pathlib import Path

import click

from playbill_actors.config.reading import read_text
from playbill_actors.programs.find import FoundProgram, ProgramFinder
from playbill_actors.programs.language.keys import MAX_FILE_BYTES
from playbill_actors.programs.language.model import Program
from playbill_actors.programs.language.parse import parse
from playbill_actors.programs.language.uses import reads_message
from playbill_actors.programs.language.values import TemplateError, as_text
from playbill_actors.runner.kinds.table import KINDS
from playbill_events.base import Json
from playbill_events.errors import UsageError
from playbill_events.program import ProgramSource
from playbill_hosts.cli.context import dir_option, home
from playbill_hosts.cli.saying import say_next
from playbill_hosts.terminal.hints import Hint, hint
from playbill_projections.text import one_line

workspace_option = dir_option(
    "The workspace.", ".", exists=True, file_okay=False, resolve_path=True
)
trust_option = click.option("--trust", is_flag=True, help="Accept the workspace's own programs.")


@click.command("programs")
@click.argument("name", required=False)
@workspace_option
@trust_option
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def command(name: str | None, folder: Path, trust: bool, as_json: bool) -> None:
    """List the programs, or with a NAME describe one and its inputs.

    They come from the workspace's .playbill/programs/, your own programs/ folder, Playbill
    itself and installed packages, in that order.

    \b
    Examples:
      playbill programs
      playbill programs review
    """
    finder = ProgramFinder.of(folder, home(), trust)
    if name is not None:
        path = finder.locate(name)
        program = _read(path)
        click.echo(json.dumps(_describe(program), indent=2) if as_json else _sheet(program))
        say_next(run_hint(name, program, folder, trust))
        return
    rows: list[dict[str, Json]] = []
    for found in finder.all():
        hidden = any(row["name"] == found.name and row["status"] != "untrusted" for row in rows)
        untrusted = found.origin == "project" and not finder.trusted
        rows.append(_row(found, "untrusted" if untrusted else "hidden" if hidden else "ready"))
    if as_json:
        click.echo(json.dumps(rows, indent=2))
    else:
        _list(rows)
    ready = next((row["name"] for row in rows if row["status"] == "ready"), "NAME")
    say_next(hint("programs", ready, *_as_here(folder, trust), does="shows a program's inputs"))


def run_hint(name: str, program: Program, folder: Path, trust: bool) -> Hint:
    required = [key for key, each in program.inputs.items() if each.default is None]
    inputs = (("-m", "TEXT") if key == "message" else ("--set", f"{key}=VALUE") for key in required)
    return hint("run", name, *chain(*inputs), *_as_here(folder, trust), does="runs it")


def _as_here(folder: Path, trust: bool) -> list[str]:
    return ["-C", str(folder)] * (folder != Path.cwd()) + ["--trust"] * trust


def _list(rows: list[dict[str, Json]]) -> None:
    width = max(len(one_line(row["name"], 40)) for row in rows)
    for row in rows:
        note = "" if row["status"] == "ready" else f"({row['status']}) "
        about = one_line(row["error"] or row["description"], 300)
        click.echo(
            f"{one_line(row['name'], 40):{width}}  {row['origin']:8}  {note}{about}".rstrip()
        )


def _read(path: Path) -> Program:
    return parse(ProgramSource(path.stem, str(path), read_text(path, MAX_FILE_BYTES)), {}, KINDS)


def _row(found: FoundProgram, status: str) -> dict[str, Json]:
    row = {"name": found.name, "origin": found.origin, "status": status, "error": ""}
    try:
        if found.path is None:
            raise UsageError(found.error)
        return row | _describe(_read(found.path)) | {"name": found.name}
    except UsageError as error:
        return row | {"status": "invalid", "error": str(error), "description": ""}


def _describe(program: Program) -> dict[str, Json]:
    inputs = {
        name: {
            "type": each.type,
            "description": each.description,
            "required": each.default is None,
            "default": each.default,
            "choices": list(each.choices),
        }
        for name, each in program.inputs.items()
    }
    return {
        "name": program.name,
        "file": program.file,
        "description": program.description,
        "tags": list(program.tags),
        "inputs": inputs,
        "outputs": list(program.outputs),
    }


def _sheet(program: Program) -> str:
    lines = [f"{program.name}: {program.description}".rstrip(": "), program.file]
    lines = [*(one_line(line, 300) for line in lines), ""]
    for name, each in program.inputs.items():
        with suppress(TemplateError):
            if name == "message" and each.default == "" and not reads_message(program):
                continue
        value = "|".join(map(as_text, each.choices)) or each.type.upper()
        lines.append("  " + one_line("-m TEXT" if name == "message" else f"--set {name}={value}"))
        default = as_text(each.default) if each.default not in ("", []) else ""
        need = "(required)" if each.default is None else default and f"(default: {default})"
        if about := one_line(f"{each.description} {need}", 400):
            lines.append(f"      {about}")
    return "\n".join(lines)
