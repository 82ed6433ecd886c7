"""The formats, and writing runs in one of them."""

import os
from collections.abc import Callable, Iterable, Iterator
from importlib import import_module
from pathlib import Path

from playbill_actors.config.home import Home
from playbill_events.bundle.writing import write_bundle
from playbill_events.classes import frozen
from playbill_events.evidence import History, StoredHistory
from playbill_events.signing import signing_key
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.export.output import assemble, destination
from playbill_hosts.export.verdict import Examination, key_of
from playbill_projections.exports import csv
from playbill_projections.exports.subject import Subject, Verification
from playbill_projections.exports.withholding import without_content


@frozen
class _Format:
    """All but `bundle` and `attestation` are the module of that name in `projections.exports`."""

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
    "attestation": _Format(".intoto.json"),
}


def export_run(home: Home, store: Store, info: RunInfo, format: str, path: Path) -> None:
    """Write a stored run to a file, as the command does. Blocks, and raises PlaybillError."""
    write(home, stored(store, [info]), path, format, content=format != "otlp")


def file_name(run_id: str, format: str) -> str:
    # The id in a bundle is a stranger's text.
    stem = "".join(c if c.isalnum() or c in "._-" else "_" for c in run_id[:128])
    return stem + FORMATS[format].suffix


def stored(store: Store, runs: list[RunInfo]) -> Iterator[History]:
    # A live run may have moved on while those before it were written.
    for info in filter(None, (store.run(listed.uid) for listed in runs)):
        yield StoredHistory(store, info)


def subject_of(home: Home, history: History, format: str, content: bool) -> Subject:
    verifies = FORMATS[format].verifies
    examination = Examination(history, key_of(home) if verifies else None)

    def verification() -> Verification:
        verdict = examination.verdict()
        return Verification(verdict.damage is None, tuple(verdict.lines()))

    records = examination.records() if verifies else history.records()
    shown = records if content else map(without_content, records)
    return Subject(
        history.id, history.uid, shown, history.blob, verification, content, history.unfinished
    )


def write(
    home: Home,
    histories: Iterable[History],
    path: Path | None,
    format: str,
    content: bool,
    folder: Path | None = None,
    say: Callable[[str], object] = lambda text: None,
) -> int:
    """Write to stdout if there is no path. Returns a bundle's unpacked size, or else 0.

    An attestation looks for its repository at `folder` first, and `say` hears what it lacks.
    """
    size = 0
    with destination(path) as file:
        file.write(FORMATS[format].header.encode())
        for history in histories:
            if format == "bundle":
                key = signing_key(home.data, os.environ)
                size = write_bundle(history, file, key, content=content)
            elif format == "attestation":
                file.write(_attestation(history, home, folder, say).encode())
            else:
                render = import_module(f"playbill_projections.exports.{format}").render
                assemble(render(subject_of(home, history, format, content)), file)
    return size


def _attestation(
    history: History, home: Home, folder: Path | None, say: Callable[[str], object]
) -> str:
    from playbill_actors.attesting.judging import check_lines
    from playbill_actors.attesting.making import attest

    made = attest(history, home, folder)
    if not made.predicate.passed:
        say(f"No check of run {history.id} passed on exactly its files, so `verify` will exit 1.")
        for line in check_lines(made.predicate):
            say(line)
    return made.envelope.text + "\n"
