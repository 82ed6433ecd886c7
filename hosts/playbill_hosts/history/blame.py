"""Says which run wrote each line of a file."""

import os
import stat
from collections.abc import Iterator
from functools import partial
from itertools import chain, pairwise
from pathlib import Path

from playbill_actors.workspace.git import Repository
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.errors import UsageError
from playbill_events.indexes.base import Place
from playbill_events.indexes.writes import WriteRow, Writes
from playbill_events.store.base import Store
from playbill_hosts.history.catching_up import Progress, catch_up
from playbill_hosts.history.committed import Commits
from playbill_hosts.history.recorded import Records
from playbill_hosts.history.tracing import Tracer
from playbill_projections.lineage import lines_in
from playbill_projections.lines import is_binary
from playbill_projections.writings import DOUBTS, UNKNOWN, Act, Doubt, Writing, fact_text

MAX_BYTES = 10 * 1024 * 1024


@frozen
class Line:
    """With a `doubt`, the act may have written the line, and is not credited with it."""

    number: int
    text: str
    act: Act | None = None
    doubt: Doubt = ""

    @property
    def credited(self) -> Act | None:
        return None if self.doubt else self.act


@frozen
class Blamed:
    """A file as it is on disk."""

    lines: list[Line]
    touched: bool
    """Whether any run has changed it."""
    notes: list[str]


def blame(store: Store, file: Path, progress: Progress | None = None) -> Blamed:
    """Raises UsageError for what is no text file."""
    real = Path(os.path.realpath(file))
    lines = lines_in(_content(file))
    index = Writes(store)
    notes = catch_up(index, partial(_read, store), progress)
    texts = [line.decode(errors="replace") for line in lines]
    if (since := index.earliest()) is None:
        return Blamed([Line(*pair) for pair in enumerate(texts, 1)], False, notes)
    repository = Repository.around(real.parent)
    top = repository.top if repository else real.parent
    tracer = Tracer(Records(index), Commits(repository, since) if repository else None, top)
    path = real.relative_to(top).as_posix()
    marks = tracer.now(path, lines, real.stat().st_mtime).marks
    own = [w for track, _ in tracer.tracks(path) for _, w in track.writings if w.by == "run"]
    if runs := sorted({each.run for each in own if UNKNOWN in (each.before, each.after)}):
        notes.append(
            f"The log lacks what {', '.join(runs[:10])} wrote to this file, as it does for a file "
            "that holds a secret or is very large. No run is credited with those lines."
        )
    found = [
        Line(number, text, mark.act, mark.doubt) if mark else Line(number, text)
        for number, (text, mark) in enumerate(zip(texts, marks, strict=True), 1)
    ]
    return Blamed(found, bool(own) or any(marks), notes)


def _content(file: Path) -> bytes:
    try:
        found = file.stat()
        if not stat.S_ISREG(found.st_mode):
            raise UsageError(f"{file} is not a file. Name one file.")
        if found.st_size > MAX_BYTES:
            raise UsageError(
                f"{file} is over {MAX_BYTES >> 20} MiB, which is too large to blame. "
                "Use `git blame`."
            )
        content = file.read_bytes()
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"Cannot read {file}: {cause}. Name a file that is on disk.") from None
    if is_binary(content):
        raise UsageError(f"{file} is binary, or in UTF-16, so it has no lines to blame.")
    return content


def _read(store: Store, place: Place) -> Iterator[tuple[int, list[WriteRow], int]]:
    """The fold needs the whole log, however little of it is new."""
    from playbill_projections.times import seconds
    from playbill_projections.writers import Writers

    writers = Writers(place.info.imported)
    records = store.records(place.info, upto=place.info.head)
    for record, following in pairwise(chain(records, [None])):
        assert record
        facts = writers.evolve(record, following.event if following else None)
        if record.seq > place.seq:
            rows = [
                WriteRow(fact.path, fact.folder or "imported", fact.time, fact_text(fact))
                if isinstance(fact, Writing)
                else WriteRow(
                    "",
                    "",
                    seconds(fact.time) if isinstance(fact, Act) else fact.time,
                    fact_text(fact),
                )
                for fact in facts
            ]
            yield record.seq, rows, sum(len(row.fact) for row in rows)


def line_data(line: Line) -> dict[str, Json]:
    """As `blame --json` gives it."""
    act = line.credited
    data = {"line": line.number, "text": line.text}
    data |= {name: (getattr(act, name) or None) if act else None for name in Act._fields}
    maybe = line.act and line.doubt and {"run": line.act.run, "seq": line.act.seq}
    return data | {"maybe": maybe | {"doubt": DOUBTS[line.doubt]} if maybe else None}


def place_of(line: Line) -> str:
    """The run and the event, with a question mark if there is a doubt; or else a dash."""
    return f"{line.act.run}:{line.act.seq}{'?' * bool(line.doubt)}" if line.act else "-"


def act_facts(act: Act, doubt: Doubt = "") -> list[tuple[str, str]]:
    """What every frontend tells of an act, as labels and words."""
    allowed = f"rule {act.rule}" if act.allowed_by == "rule" and act.rule else act.allowed_by
    facts = [
        ("Unsure", doubt and f"This may not be the run's: {DOUBTS[doubt]}."),
        ("Request", act.request),
        ("Model", act.model),
        ("Said", act.said),
        ("Call", act.call),
        ("Allowed by", allowed),
    ]
    return [(label, words) for label, words in facts if words]
