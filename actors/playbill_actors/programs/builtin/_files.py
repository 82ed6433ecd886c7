"""The functions that the built-in programs call. Each runs in the workspace."""

import os
import re
from pathlib import Path

from playbill_actors.config.reading import read_text
from playbill_actors.config.task_lists import checks_in
from playbill_actors.permissions.rules import path_matches
from playbill_actors.workspace.git import listed_files
from playbill_events.errors import UsageError, quoted


def matching(patterns: list[str]) -> list[str]:
    """The files that the globs cover, less those that git ignores. `!GLOB` leaves some out."""

    def covered(name: str) -> bool:
        hits = (p for p in reversed(patterns) if path_matches(p.lstrip("!"), name, denying=False))
        return not next(hits, "!").startswith("!")

    if found := sorted(name for name in set(_files()) if covered(name) and os.path.isfile(name)):
        return found
    raise UsageError(f"No file matches {', '.join(patterns)}. Give globs from the workspace's top.")


def _files() -> list[str]:
    if (listed := listed_files(Path())) is not None:
        return listed
    foreign = {".git", ".venv", "node_modules", "__pycache__"}
    return [str(path) for path in Path().rglob("*") if not foreign & set(path.parts)]


def checklist(path: str) -> list[str]:
    text = read_text(Path(path).expanduser())
    try:
        items = checks_in(text)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None
    if items:
        return items
    raise UsageError(f"{path} holds no items. Write one a line.")


def skill(path: str) -> dict[str, str]:
    given = Path(path).expanduser()
    file = given / "SKILL.md" if given.is_dir() else given
    if not (text := read_text(file).strip()):
        raise UsageError(f"{file} is empty. Write the skill in it, or name another.")
    return {"file": str(file), "folder": str(file.resolve().parent), "text": text}


def unset(names: list[str]) -> list[str]:
    """Those of the variables that .env does not give a value."""
    from io import StringIO

    from dotenv import dotenv_values

    for name in names:
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise UsageError(
                f"{quoted(name)} is no name for a variable. Use letters, digits and underscores."
            )
    text = read_text(Path(".env")) if os.path.isfile(".env") else ""
    known = dotenv_values(stream=StringIO(text), interpolate=False)
    return [name for name in dict.fromkeys(names) if not known.get(name)]
