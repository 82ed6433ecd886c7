"""`playbill export`."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import IO

import click
from attrs import frozen

from playbill.actors.importing import check_readable
from playbill.events.bundle.reading import MAX_EXPANDED, MIB, open_bundle
from playbill.events.bundle.writing import write_bundle
from playbill.events.errors import UsageError
from playbill.events.evidence import History, StoredHistory
from playbill.events.signing import signing_key
from playbill.events.store.base import Store
from playbill.events.store.opening import find_run, open_store
from playbill.events.store.rows import RunInfo
from playbill.hosts.cli.context import folder_option, home
from playbill.hosts.cli.evidence import Examination, names_bundle
from playbill.hosts.cli.export_output import Collector, assemble, destination
from playbill.hosts.cli.filters import Filters, filter_options, select_runs
from playbill.projections.exports import csv
from playbill.projections.exports.subject import Subject, Verification
from playbill.projections.exports.withholding import without_content
from playbill.projections.text import count, one_line


@frozen
class _Format:
    """All but `bundle` are the module of that name in `projections.exports`."""

    suffix: str
    joins: bool = False
    """Whether several runs can share one file."""
    header: str = ""
    verifies: bool = False
    """Whether it states a verdict, and so may ask its subject for one."""


FORMATS = {
    "bundle": _Format(".zip"),
    "jsonl": _Format(".jsonl", joins=True),
    "html": _Format(".html", verifies=True),
    "md": _Format(".md", joins=True, verifies=True),
    "csv": _Format(".csv", joins=True, header=csv.HEADER),
    "atif": _Format(".atif.json"),
    "otlp": _Format(".otlp.json", joins=True),
    "script": _Format(".script.json"),
}


@frozen
class _Source:
    history: History
    unfinished: str


@click.command("export")
@click.argument("name", metavar="[RUN|BUNDLE]", required=False)
@click.option(
    "--format", "format", type=click.Choice(list(FORMATS)), help="Default: by -o's suffix."
)
@click.option("-o", "--output", metavar="FILE", help="Default: stdout. A folder gets a file a run.")
@click.option(
    "--content/--no-content",
    default=None,
    help="Prompts, replies, commands, output and files. Default: in, except for otlp.",
)
@click.option("--endpoint", metavar="URL", help="Send otlp to this collector.")
@click.option("--all", "everything", is_flag=True, help="Every run.")
@filter_options
@folder_option
def command(
    name: str | None,
    format: str | None,
    output: str | None,
    content: bool | None,
    endpoint: str | None,
    everything: bool,
    filters: Filters,
    folder: Path | None,
) -> None:
    """Write a run as signed evidence, a report, or data for other tools.

    In place of RUN, filters choose many runs.

    \b
    Examples:
      playbill export last --format html -o run.html
      playbill export last --format bundle -o run.zip
      playbill export --since 7d --format csv -o week.csv
    """
    format = format or ("otlp" if endpoint else _format_of(output))
    content = format != "otlp" if content is None else content
    if (name is None) != bool(everything or filters):
        raise UsageError("Give either one run, such as `last`, or filters or --all for many.")
    if format == "script" and not content:
        raise UsageError("A script is nothing but content. Leave out --no-content.")
    if endpoint is not None and (format != "otlp" or output):
        raise UsageError("--endpoint goes with --format otlp, and without -o.")
    if output == "":
        raise UsageError("-o needs a file or a folder. Leave it out to write to stdout.")
    path = Path(output) if output and output != "-" else None
    apart = path if path and (str(output).endswith("/") or os.path.isdir(path)) else None
    if name is None and not (apart or FORMATS[format].joins):
        raise UsageError(f"Each run needs its own {format} file. Give a folder: -o FOLDER/")
    if format == "bundle" and path is None and sys.stdout.isatty():
        raise UsageError("A bundle is a zip file, so it cannot go to a terminal. Add -o run.zip.")

    with _sources(name, filters, folder) as sources:
        if endpoint is not None:
            _send(sources, Collector(endpoint, os.environ), content)
        elif apart:
            for source in sources:
                target = apart / _file_name(source.history.id, format)
                _write(iter([source]), target, format, content)
        else:
            _write(sources, path, format, content)
    if path:
        click.echo(f"Wrote {one_line(str(output), 1000)}", err=True)


def export_run(store: Store, info: RunInfo, format: str, path: Path) -> None:
    """Write a stored run to a file, as the command does. Blocks, and raises PlaybillError."""
    _write(_stored(store, [info]), path, format, content=format != "otlp")


def _format_of(output: str | None) -> str:
    for name, format in FORMATS.items():
        if output and output.lower().endswith(format.suffix):
            return name
    raise UsageError(f"Choose a format: --format {'|'.join(FORMATS)}.")


def _file_name(run_id: str, format: str) -> str:
    # The id in a bundle is a stranger's text.
    stem = "".join(c if c.isalnum() or c in "._-" else "_" for c in run_id[:128])
    return stem + FORMATS[format].suffix


@contextmanager
def _sources(
    name: str | None, filters: Filters, folder: Path | None
) -> Iterator[Iterator[_Source]]:
    if name is not None and names_bundle(name):
        with open_bundle(Path(name)) as bundle:
            check_readable(bundle)
            yield iter([_Source(bundle, "unfinished")])
        return
    with open_store(home().store) as store:
        if name is not None:
            runs = [find_run(store, name, (folder or Path()).resolve(), anywhere=True)]
        elif not (runs := select_runs(store, filters)[::-1]):
            click.echo("No run matches.", err=True)
        yield _stored(store, runs)


def _stored(store: Store, runs: list[RunInfo]) -> Iterator[_Source]:
    # A live run may have moved on while those before it were written.
    for info in filter(None, (store.run(listed.uid) for listed in runs)):
        yield _Source(
            StoredHistory(store, info), "running" if store.is_held(info.uid) else "crashed"
        )


def _subject(source: _Source, format: str, content: bool) -> Subject:
    history, examination = source.history, Examination(source.history)

    def verification() -> Verification:
        verdict = examination.verdict()
        return Verification(verdict.damage is None, tuple(verdict.lines()))

    records = examination.records() if FORMATS[format].verifies else history.records()
    shown = records if content else map(without_content, records)
    return Subject(
        history.id, history.uid, shown, history.blob, verification, content, source.unfinished
    )


def _write(sources: Iterator[_Source], path: Path | None, format: str, content: bool) -> None:
    with destination(path) as file:
        file.write(FORMATS[format].header.encode())
        for source in sources:
            if format == "bundle":
                _write_bundle(source.history, file, content)
            else:
                render = import_module(f"playbill.projections.exports.{format}").render
                assemble(render(_subject(source, format, content)), file)


def _write_bundle(history: History, file: IO[bytes], content: bool) -> None:
    size = write_bundle(history, file, signing_key(home().data, os.environ), content=content)
    if size > MAX_EXPANDED:
        needed = size // MIB + 1
        click.echo(f"This bundle is large: verify and import need --max-size {needed}.", err=True)


def _send(sources: Iterator[_Source], collector: Collector, content: bool) -> None:
    from playbill.projections.exports.otlp import requests

    subjects = (_subject(source, "otlp", content) for source in sources)
    sent = collector.send(request for subject in subjects for request in requests(subject))
    click.echo(f"Sent {count(sent, 'span')} to {collector.name}", err=True)
