"""Works out what an undo does to each file, before it touches any."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.workspace.disk import check_path, is_folder, stamp_inside
from playbill_actors.workspace.git import Repository
from playbill_actors.workspace.replacing import (
    NewFile,
    Rescue,
    make_folders,
    prune_folders,
    replace_files,
)
from playbill_actors.workspace.sources import Sources
from playbill_actors.workspace.spares import Spares
from playbill_actors.workspace.stamps import folders_of, permissions_of, stamp_digest, usual_folder
from playbill_events.base import Event
from playbill_events.errors import PlaybillError
from playbill_events.files import (
    FileChange,
    FilesChanged,
    FilesNoted,
    FileVersion,
    FolderChange,
    Move,
    Unsure,
    disk_name,
    logged_name,
)
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_projections.changes import Changes, Trail, why_withheld
from playbill_projections.patches import WHY_WITHHELD
from playbill_projections.text import some_names
from playbill_projections.unrecorded import FileCaveat, unsure_notes


class UndoPlan:
    """One undo: `make` it, `carry_out`, and then log its `events`. Everything here blocks."""

    def __init__(
        self,
        store: Store,
        info: RunInfo,
        root: Path,
        home: Home,
        changes: Changes,
        point: int,
        force: bool,
    ) -> None:
        self._info, self._root, self._changes = info, root, changes
        self._point, self._force = point, force
        self._unrecorded = changes.unrecorded(after=point)
        self._rescue = Rescue(home, info.id)
        folders = [root, *Rescue.folders(home, info.id)]
        self._sources = Sources(store.blob, changes.base, Spares(home, info.uid), folders)
        self._caveats: list[FileCaveat] = []
        self._doubted: list[tuple[str, Unsure]] = []
        self._files: dict[str, NewFile | None] = {}
        self._undone: list[FileChange] = []
        self._moves: dict[str, str] = {}
        self._folders: list[FolderChange] = []

    def say(self, text: str, *, loss: bool = False) -> None:
        self._caveats.append(FileCaveat(text, loss))

    @property
    def whole(self) -> bool:
        return not self._doubted and not any(caveat.loss for caveat in self._caveats)

    @property
    def put_back(self) -> list[str]:
        """What was changed on disk."""
        paths = {*self._files, *self._moves.values()}
        return sorted(map(logged_name, paths)) or [folder.path for folder in self._folders]

    @property
    def touched(self) -> list[str]:
        return sorted({*self.put_back, *(change.path for change in self._undone)})

    @property
    def found_some_done(self) -> bool:
        """Files that were already as before have the first event. To undo the undo spares them."""
        return any(disk_name(each.path) not in self._files for each in self._undone)

    def notes(self) -> Iterator[str]:
        yield from self._rescue.notes()
        yield from (caveat.text for caveat in self._caveats)
        yield from unsure_notes(self._doubted)
        if self._doubted:
            yield (
                f"Those were left as they are. `playbill diff {self._info.id}` shows them, and "
                "`undo` with --force puts them back too."
            )

    def make(self) -> None:
        """Raises PlaybillError if that would overwrite a change that is not the run's."""
        self._caveats += self._unrecorded.caveats(with_moves=False)
        trails = [trail for trail in self._changes.trails(after=self._point) if trail.differs]
        wanted = self._find_earlier(trails)
        foreign = [
            trail.path
            for trail in self._without_heirs(
                [each for each in trails if each.path in wanted], trails
            )
            if self._is_allowed(trail.path, trail.unsure)
            and not self._add(trail, wanted[trail.path])
        ]
        if foreign:
            raise PlaybillError(
                "Nothing was undone: that would overwrite changes that are not the run's, in "
                f"{some_names(foreign)}. {self._other_branch()}Put those aside first, or take out "
                f"only the run's lines with `playbill diff {self._info.id} | git apply --reverse`."
            )
        if self._undone and (other := self._other_branch()):
            self.say(f"{other}The run's files were put back on this one.")
        for now, (first, unsure) in self._unrecorded.moves.items():
            if self._is_allowed(now, unsure):
                self._moves[disk_name(now)] = disk_name(first)

    def _is_allowed(self, path: str, unsure: Unsure) -> bool:
        if unsure and not self._force:
            self._doubted.append((path, unsure))
        return self._force or not unsure

    def _find_earlier(self, trails: list[Trail]) -> dict[str, NewFile | None]:
        """What to put at each path, where that can be had. The others are named."""
        moved_to: dict[str, list[str]] = {}
        for trail in trails:
            if (after := trail.net.after) and stamp_inside(self._root, disk_name(trail.path)):
                moved_to.setdefault(after.digest, []).append(disk_name(trail.path))
        wanted: dict[str, NewFile | None] = {}
        missing: dict[str, list[str]] = {}
        for trail in trails:
            if (before := trail.net.before) is None:
                wanted[trail.path] = None
            elif file := self._sources.find(
                disk_name(trail.path), before, moved_to.get(before.digest, ())
            ):
                wanted[trail.path] = file
            else:
                missing.setdefault(WHY_WITHHELD[why_withheld(before)], []).append(trail.path)
        for why, paths in missing.items():
            self.say(
                f"Cannot put back {some_names(paths)}: {why}, and there is no copy.", loss=True
            )
        return wanted

    def _without_heirs(self, possible: list[Trail], trails: list[Trail]) -> list[Trail]:
        """Less the new files that came as something went for good, as `gzip` makes them."""
        lost = {t.path for t in trails if t.net.after is None} - {each.path for each in possible}
        heirs = set() if self._force else self._changes.made_beside_losses(lost, self._point)
        left = [t.path for t in possible if t.path in heirs and t.net.before is None]
        if left:
            self.say(
                f"Left {some_names(left)}, which may hold what was removed. With --force they go.",
                loss=True,
            )
        return [trail for trail in possible if trail.path not in left] if left else possible

    def _add(self, trail: Trail, file: NewFile | None) -> bool:
        """False if someone else has changed the file."""
        path, before, after = disk_name(trail.path), trail.net.before, trail.net.after
        stamp = stamp_inside(self._root, path)
        if file and after and stamp and file.permissions == after.permissions:
            # The run left them alone, so they stay as whoever last set them wanted.
            file = evolve(file, permissions=permissions_of(stamp))
        is_back = self._sources.holds(self._root, path, before)
        if not is_back and not (trail.unbroken and self._sources.holds(self._root, path, after)):
            return False
        if not is_back or (
            file and stamp and file.permissions not in (None, permissions_of(stamp))
        ):
            # A build that compares times must see the file as new. A moved file was never old.
            self._files[path] = evolve(file, mtime=None) if file and after else file
            present = before if is_back else after
            if stamp and present and present.content:
                self._sources.load(present.content.id)
                self._rescue.recoverable[path] = stamp
        self._undone.append(FileChange(trail.path, after, before))
        return True

    def _other_branch(self) -> str:
        """A sentence, if a person has switched branch since the run was last here."""
        base, switched = self._changes.base, self._changes.unrecorded().heads.get("")
        branch = switched.after[0] if switched else base.branch if base else ""
        repository = Repository.around(self._root) if branch else None
        now = repository.branch() if repository else branch
        if now == branch or (base and now == base.branch):
            return ""
        return f"The run worked on the branch {branch}, and this folder is on {now or 'none'}. "

    def carry_out(self) -> None:
        planned = self._moves
        for folder in self._unrecorded.folders:
            check_path(disk_name(folder).removesuffix("/"))
        try:
            self._moves = replace_files(self._root, self._files, rescue=self._rescue, moves=planned)
        except PlaybillError as error:
            raise type(error)(" ".join([str(error), *self._rescue.notes()])) from None
        for now, first in planned.items():
            if now not in self._moves and os.path.lexists(self._root / now):
                way = f"{logged_name(now)} back to {logged_name(first)}"
                self.say(f"Cannot move {way}, because something is in the way.", loss=True)
            elif now not in self._moves and not os.path.lexists(self._root / first):
                self.say(f"Cannot move {logged_name(now)} back, because it is gone.", loss=True)
        for change in sorted(self._unrecorded.folders.values(), key=lambda c: c.path, reverse=True):
            with suppress(OSError):
                self._put_folder_back(change)

    def _put_folder_back(self, change: FolderChange) -> None:
        path = disk_name(change.path)
        location = self._root / path
        if change.before is not None:
            make_folders(self._root, path)
            location.chmod(change.before & 0o777)
        elif all(is_folder(self._root / folder) for folder in folders_of(path)):
            location.chmod(usual_folder())
            prune_folders(self._root, path)
        self._folders.append(FolderChange(change.path, change.after, change.before))

    def events(self) -> list[Event]:
        # A turn of which something waits for --force is still the last turn.
        point = self._info.head if self._doubted else self._point
        changes = tuple(evolve(each, after=self._as_written(each)) for each in self._undone)
        moves = tuple(Move(logged_name(s), logged_name(t)) for s, t in self._moves.items())
        found = tuple(each for each in changes if disk_name(each.path) not in self._files)
        made = tuple(each for each in changes if disk_name(each.path) in self._files)
        events: list[Event] = [
            FilesChanged(some, "undo", undone_to=point) for some in (found, made) if some
        ]
        # Even with nothing to put back, the next `--turn` must get past this one.
        if moves or self._folders or (not changes and self._point and not self.whole):
            events.append(FilesNoted((), moves, tuple(self._folders), undone_to=point))
        return events

    def _as_written(self, change: FileChange) -> FileVersion | None:
        """A withheld file is known by its stamp, and it has a new one."""
        version, stamp = change.after, stamp_inside(self._root, disk_name(change.path))
        if version and stamp and version.spare:
            return evolve(version, digest=stamp_digest(stamp))
        return version
