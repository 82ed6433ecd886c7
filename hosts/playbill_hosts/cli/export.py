"""`playbill export`."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import click

from playbill_events.bundle.reading import MAX_EXPANDED, MIB
from playbill_events.errors import UsageError
from playbill_events.evidence import History
from playbill_events.store.opening import open_store
from playbill_hosts.cli.context import dir_option, home
from playbill_hosts.cli.evidence import open_history
from playbill_hosts.cli.filters import Filters, filter_options, select_runs
from playbill_hosts.cli.saying import LIST_RUNS, say, say_next
from playbill_hosts.export.collector import Collector
from playbill_hosts.export.writing import FORMATS, file_name, stored, subject_of, write
from playbill_hosts.terminal.hints import Hint, hint
from playbill_projections.text import count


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
@dir_option("The workspace whose latest run is `last`, and an attestation's repository.")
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
    if format == "attestation" and not content:
        raise UsageError("An attestation must name its checks. Leave out --no-content.")
    if endpoint is not None and (format != "otlp" or output):
        raise UsageError("--endpoint goes with --format otlp, and without -o.")
    if output == "":
        raise UsageError("-o needs a file or a folder. Leave it out to write to stdout.")
    path = Path(output) if output and output != "-" else None
    apart = path if path and (str(output).endswith("/") or os.path.isdir(path)) else None
    if name is None and not (apart or FORMATS[format].joins):
        raise UsageError(f"Each run needs its own {format} file. Give a folder with -o FOLDER/.")
    if format == "bundle" and path is None and sys.stdout.isatty():
        raise UsageError("A bundle is a zip file, so it cannot go to a terminal. Add -o run.zip.")

    with _sources(name, filters, folder) as sources:
        if endpoint is not None:
            _send(sources, Collector(endpoint, os.environ), content)
        elif apart:
            for source in sources:
                _write([source], apart / file_name(source.id, format), format, content, folder)
        else:
            _write(sources, path, format, content, folder)
    if path:
        say(f"Wrote {output}.")
    say_next(_what_next(format, None if apart else path))


def _what_next(format: str, file: Path | None) -> Hint:
    if file and format == "bundle":
        return hint("verify", file.absolute() if str(file)[0] == "-" else file, does="checks it")
    if file and format == "attestation":
        return hint("verify", file, "--commit", "REV", does="holds a commit against it")
    if file and format == "script":
        model = f"script/{file.resolve()}"
        return hint("run", "PROGRAM", "-C", "DIR", "--model", model, does="plays its turns again")
    if file and format == "html":
        return Hint("", f"Open {file.resolve().as_uri()} in a browser.")
    return LIST_RUNS


def _format_of(output: str | None) -> str:
    for name, format in FORMATS.items():
        if output and output.lower().endswith(format.suffix):
            return name
    raise UsageError(f"Choose a format: --format {'|'.join(FORMATS)}.")


@contextmanager
def _sources(
    name: str | None, filters: Filters, folder: Path | None
) -> Iterator[Iterable[History]]:
    if name is not None:
        with open_history(name, folder, to_read=True) as history:
            yield [history]
        return
    with open_store(home().store) as store:
        if not (runs := select_runs(store, filters)[::-1]):
            say("No run matches.")
        yield stored(store, runs)


def _write(
    sources: Iterable[History], path: Path | None, format: str, content: bool, folder: Path | None
) -> None:
    if (size := write(home(), sources, path, format, content, folder, say)) > MAX_EXPANDED:
        needed = size // MIB + 1
        say(f"This bundle is large: verify and import need --max-size {needed}.")


def _send(sources: Iterable[History], collector: Collector, content: bool) -> None:
    from playbill_projections.exports.otlp import requests

    subjects = (subject_of(home(), source, "otlp", content) for source in sources)
    sent = collector.send(request for subject in subjects for request in requests(subject))
    say(f"Sent {count(sent, 'span')} to {collector.name}.")
