"""The places beside the log that may have a text."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from attrs import Factory

from playbill_actors.config.home import Home
from playbill_actors.config.writing import replacing
from playbill_actors.hooks.running import scratch_of
from playbill_actors.processes.exports import exports_of
from playbill_actors.workspace.replacing import Rescue
from playbill_actors.workspace.spares import Spares
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.files import FileVersion
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.background.handover import LOG
from playbill_hosts.erasing.sought import Sought


@frozen
class Copies:
    """Each method erases, unless this is a dry run, and names what had the text."""

    store: Store
    home: Home
    sought: Sought
    dry_run: bool
    _batches: set[str] = Factory(set)

    def in_inbox(self, runs: Sequence[RunInfo]) -> Iterator[str]:
        ids = {info.uid: info.id for info in runs}
        for position, uid, body in self.store.query("SELECT position, uid, body FROM inbox"):
            if uid in ids and (clean := self._json_without_it(body)):
                self._update("UPDATE inbox SET body = ? WHERE position = ?", clean, position)
                yield f"a message that waits for run {ids[uid]}"

    def in_schedules(self) -> Iterator[str]:
        known = self.store.has_table("schedules")
        for name, plans in self.store.query("SELECT name, plans FROM schedules") if known else ():
            if clean := self._json_without_it(plans):
                statement = "UPDATE schedules SET plans = ? WHERE name = ? AND plans = ?"
                self._update(statement, clean, name, plans)
                yield f"the schedule {name}"

    def in_spares(self, info: RunInfo, versions: Iterable[FileVersion]) -> Iterator[str]:
        """A copy of a secret is encrypted, but the log has its key."""
        spares = Spares(self.home, info.uid)
        for version in {each.spare: each for each in versions}.values():
            if copies := [
                copy for copy in spares.every(version) if self._has(spares, version, copy)
            ]:
                for copy in () if self.dry_run else copies:
                    copy.unlink(missing_ok=True)
                yield f"a private copy of a file, kept for `undo` of run {info.id}"

    def _has(self, spares: Spares, version: FileVersion, copy: Path) -> bool:
        if version.withheld == "secret":
            return self.sought.is_in(spares.read_secret(version, copy) or b"")
        return not copy.is_symlink() and self.sought.is_in_file(copy)

    def in_reports(self, info: RunInfo) -> Iterator[str]:
        """The page of an eval quotes why each try failed."""
        places, batch = [self.home.data / "reports" / info.id], info.summary.get("batch")
        if batch and not info.imported and batch not in self._batches:
            self._batches.add(batch)
            places.append(self.home.data / "reports" / batch / "eval.html")
        for path in holding(self.sought, places):
            if not self.dry_run:
                clean = self.sought.replaced_in(path.read_bytes())
                with replacing(path, path.with_name(f".{path.name}.part")) as file:
                    file.write(clean)
            yield f"the report {path}"

    def _update(self, statement: str, *values: object) -> None:
        if not self.dry_run:
            self.store.change(lambda sql: sql(statement, *values))

    def _json_without_it(self, text: str) -> str | None:
        def clean(value: Json) -> Json:
            if isinstance(value, dict):
                return {clean(name): clean(each) for name, each in value.items()}
            if isinstance(value, list):
                return [*map(clean, value)]
            return self.sought.replaced(value) if isinstance(value, str) else value

        return None if (cleaned := clean(data := json.loads(text))) == data else json.dumps(cleaned)


def left_in_home(home: Home, sought: Sought, runs: Sequence[RunInfo]) -> list[Path]:
    """The files that may be someone's only copy, or are being written, and so stay as they are."""
    rescued = (home.data / "rescued").is_dir()
    places = [folder for info in runs if rescued for folder in Rescue.folders(home, info.id)]
    places += [place(home, info.uid) for info in runs for place in (scratch_of, exports_of)]
    places += [*home.data.glob(f"{LOG}*"), *home.data.glob("*.damaged-*")]
    return list(holding(sought, places))


def holding(sought: Sought, places: Iterable[Path]) -> Iterator[Path]:
    for place in places:
        for path in sorted(place.rglob("*")) if place.is_dir() else [place]:
            with suppress(OSError):
                if path.is_file() and not path.is_symlink() and sought.is_in_file(path):
                    yield path
