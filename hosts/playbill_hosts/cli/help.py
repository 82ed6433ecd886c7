"""Sorts a long list of options into sections, with the common ones first."""

import re

import click

COLUMN = 24
COMMON = {
    "run": "--message --dir --model --until --yes --allow --max-cost --worktree --detach --set",
    "resume": "--message --model --yes --allow --max-cost --detach --batch --status",
    "fork": "--at --message --dir --model --program --yes --detach",
    "submit": "--tasks --batch --until --batch-cost --wait --message --dir --model --yes --allow",
}
SECTIONS = {
    "The task": "--message --message-file --typed --image --set --flag --until --best-of --skill",
    "The workspace": "--dir --worktree --setup --trust --trust-hooks",
    "The model": "--model --effort --base-url --context-window --fallback --patience",
    "Permissions": "--yes --accept-edits --plan --allow --deny --sandbox --network",
    "Budgets": "--max-cost --max-calls --max-tokens --timeout --batch-cost",
    "When nobody is there": "--detach --notify --answers --when-asked",
    "Names": "--run-id --tag",
    "Frontends": "--ci --no-tui --json --serve --frontend --partial-control --full-control "
    "--control-socket --control-timeout",
}


def write_options(
    command: click.Command, context: click.Context, page: click.HelpFormatter
) -> None:
    """An option that no section names is the command's own, and follows the common ones."""
    rows = {
        max(parameter.opts, key=len): row
        for parameter in command.get_params(context)
        if isinstance(parameter, click.Option) and (row := parameter.get_help_record(context))
    }
    common = COMMON.get(command.name or "", "").split()
    listed = {title: flags.split() for title, flags in SECTIONS.items()}
    own = [flag for flag in rows if not any(flag in flags for flags in listed.values())]
    if own == ["--help"]:
        sections = {"Common options": common, **listed, "Help": own}
    else:
        sections = {
            "Common options": common,
            "More options" if common else "Options": own,
            **listed,
        }
    for title, flags in sections.items():
        if shown := [rows.pop(flag) for flag in flags if flag in rows]:
            with page.section(title):
                page.write_dl([_tidy(*row) for row in shown], col_max=COLUMN)


def _tidy(name: str, about: str) -> tuple[str, str]:
    """In one column for all sections, and without click's note of a range, such as [x>=0]."""
    return name.ljust(COLUMN), re.sub(r"  \[[^]]*x[<>]=[^]]*]$", "", about)
