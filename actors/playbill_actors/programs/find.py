"""Where programs are found: the project, the user's folder, installed packages, and our own."""

import os
from collections.abc import Iterator
from pathlib import Path

from playbill_actors.config.home import Home
from playbill_actors.config.preferences import read_project
from playbill_events.classes import frozen
from playbill_events.errors import UsageError
from playbill_projections.text import suggestion

BUILT_IN = Path(__file__).parent / "builtin"
ENTRY_POINTS = "playbill.programs"
_BUILT_IN_FOLDERS = ("actors/program/builtin", "playbill_actors/programs/builtin")
"""How the path of a built-in program ends, in each release. Logs hold the whole path."""
_GIVE_WAY = ("issue",)
"""Built-in programs that are newer than the first release. A package's of that name still wins."""


def is_built_in(file: str) -> bool:
    """Whether a logged program is one of ours, wherever Playbill was installed at the time."""
    return any(map(Path(file).parent.match, _BUILT_IN_FOLDERS))


def folder_of(file: str) -> Path:
    """Where the modules that a logged program calls are now."""
    return BUILT_IN if is_built_in(file) else Path(file).parent


@frozen
class FoundProgram:
    """A program in one of the folders that are searched."""

    name: str
    origin: str
    """`project`, `user`, `built-in` or `package`."""
    path: Path | None
    error: str = ""
    """Why a package's program has no path."""


@frozen
class ProgramFinder:
    """The places to look, for one workspace."""

    workspace: Path
    home: Home
    trusted: bool

    @classmethod
    def of(cls, workspace: Path, home: Home, trust: bool) -> "ProgramFinder":
        """Trusted if `trust` says so now, or if the person has said so before."""
        return cls(workspace, home, trust or read_project(home, workspace).trusted)

    def _folders(self) -> list[tuple[str, Path]]:
        project, user = self.workspace / ".playbill" / "programs", self.home.config / "programs"
        return [("project", project), ("user", user), ("built-in", BUILT_IN)]

    def all(self) -> list[FoundProgram]:
        """Every program, also the hidden and the untrusted, with the one that wins first."""
        found = [
            FoundProgram(path.stem, origin, path)
            for origin, folder in self._folders()
            for path in sorted(folder.glob("*.toml"))
        ]
        late = [each for each in found if _gives_way(each.origin, each.name)]
        return [each for each in found if each not in late] + list(_installed()) + late

    def locate(self, name: str, beside: Path | None = None) -> Path:
        """The file of a program. One that another names is first sought in the folder `beside`."""
        if name.endswith(".toml") or "/" in name:
            return self._by_path(name, beside)
        folders = self._folders() if beside is None else [("beside", beside), *self._folders()]
        withheld = None
        for origin, folder in folders:
            if _gives_way(origin, name) and any(_installed(name)):
                break
            if os.path.isfile(path := folder / f"{name}.toml"):
                if origin != "project" or self.trusted:
                    return path
                withheld = path
        for found in _installed(name):
            if found.path is None:
                raise UsageError(found.error)
            return found.path
        if withheld:
            raise UsageError(
                f"{withheld} comes with this workspace, which is not trusted. Read it, then "
                "give --trust or run `playbill trust`."
            )
        known = list(dict.fromkeys(found.name for found in self.all()))
        raise UsageError(f'There is no program "{name}". {suggestion(name, known)}')

    def _by_path(self, name: str, beside: Path | None) -> Path:
        path = Path(name).expanduser()
        if beside is not None:
            return beside / path
        elsewhere = not os.path.isfile(path) and os.path.isfile(self.workspace / path)
        return self.workspace / path if elsewhere else path


def _gives_way(origin: str, name: str) -> bool:
    return origin == "built-in" and name in _GIVE_WAY


def _installed(name: str | None = None) -> Iterator[FoundProgram]:
    """An entry point names a path, or a function that returns one."""
    from importlib.metadata import entry_points

    for point in entry_points(group=ENTRY_POINTS):
        if name in (None, point.name):
            try:
                target = point.load()
                found = FoundProgram(
                    point.name, "package", Path(target() if callable(target) else target)
                )
            except Exception as error:
                why = f'The entry point {point.value} gives no path for "{point.name}": {error!r}.'
                found = FoundProgram(point.name, "package", None, why)
            yield found
