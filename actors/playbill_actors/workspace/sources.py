"""Finds the content of a logged version: in the log, or wherever else a withheld one survives."""

import filecmp
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from playbill_actors.workspace.committed import Committed, with_crlf
from playbill_actors.workspace.disk import read_inside, stamp_inside
from playbill_actors.workspace.replacing import NewFile
from playbill_actors.workspace.spares import Spares
from playbill_actors.workspace.stamps import mode_of, stamp_digest, stamp_of
from playbill_events.classes import define
from playbill_events.files import FilesBased, FileVersion, logged_name
from playbill_projections.changes import Load


@define
class Sources:
    """The places to look, for one run. Whatever it gives has been checked against the version."""

    load: Load
    base: FilesBased | None
    spares: Spares | None
    folders: Sequence[Path]
    """Where a file may still lie as it was. The first is the workspace, whose git is asked too."""

    def find(self, path: str, version: FileVersion, also_at: Iterable[str] = ()) -> NewFile | None:
        """`also_at` names other paths that a withheld file may have been moved to."""
        if version.content:
            return NewFile(version.mode, self.load(version.content.id), version.permissions)
        places = [self.folders[0] / other for other in also_at] if self.folders else []
        places += [folder / path for folder in self.folders if stamp_inside(folder, path)]
        if self.spares and (copy := self.spares.find(version)):
            if version.withheld != "secret":
                places.insert(0, copy)
            elif (content := self.spares.read_secret(version, copy)) is not None:
                return NewFile(version.mode, content, version.permissions, copy.stat().st_mtime_ns)
        for place in places:
            stamp = stamp_of(str(place))
            if stamp and (stamp_digest(stamp), mode_of(stamp[3])) == (version.digest, version.mode):
                return NewFile(version.mode, place, version.permissions, stamp[1])
        committed = self._committed if len(version.digest) >= 40 else None
        if committed and (found := committed.contents([version.digest])):
            content = found[version.digest]
            if self.base and logged_name(path) in self.base.crlf:
                content = with_crlf(content)
            return NewFile(version.mode, content, version.permissions)
        return None

    @cached_property
    def _committed(self) -> Committed | None:
        return Committed(self.folders[0], self.base) if self.folders else None

    def holds(self, root: Path, path: str, version: FileVersion | None) -> bool:
        """Whether the file at the path is that version, its permissions aside."""
        stamp = stamp_inside(root, path)
        if stamp is None or version is None:
            return stamp is None and version is None
        if mode_of(stamp[3]) != version.mode:
            return False
        if version.withheld and stamp_digest(stamp) == version.digest:
            return True
        if (wanted := self.find(path, version)) is None:
            return False
        if isinstance(wanted.content, Path):
            return filecmp.cmp(wanted.content, root / path, shallow=False)
        present = read_inside(root, path) if stamp[2] == len(wanted.content) else None
        return present is not None and present.content == wanted.content
