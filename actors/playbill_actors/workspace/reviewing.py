"""All that differs between a folder and a run's base, whoever changed it. It blocks."""

from collections.abc import Collection, Mapping
from pathlib import Path

from playbill_actors.config.home import Home
from playbill_actors.secrets.known import Secrets
from playbill_actors.workspace.admission import holds_secret, learn_secret_files
from playbill_actors.workspace.margins import within
from playbill_actors.workspace.survey import Difference, Survey
from playbill_events.files import (
    FileChange,
    FilesBased,
    FileVersion,
    disk_name,
    logged_name,
    same_version,
)
from playbill_projections.changes import Load, edit_of, file_of
from playbill_projections.patches import Edit, File


def edits_since_base(
    root: Path,
    home: Home,
    secrets: Secrets,
    base: FilesBased | None,
    own: Mapping[str, FileChange],
    load: Load,
    installed: Collection[str] = (),
) -> tuple[list[Edit], list[str]]:
    """The edits, and the paths of those that are not just the run's `own` changes.

    The base is the commit that the run began on. Outside git, it is the files that the run found.
    """
    survey = Survey(root, home, base, installed=installed)
    found_there = base.uncommitted if base and base.revision is None else ()
    found = survey.compare({disk_name(change.path): change.after for change in found_there})
    learn_secret_files(secrets, root, (each.path for each in found))
    edits = {logged_name(each.path): _edit(each, secrets, load) for each in found}
    others = [
        logged_name(each.path)
        for each in found
        if not _is_only(own.get(logged_name(each.path)), each)
    ]
    for path, change in own.items():
        if path not in edits and within(disk_name(path), survey.scanner.ignored):
            edits[path] = edit_of(change, load)
    shown = {path: e for path, e in sorted(edits.items()) if e.withheld or e.before != e.after}
    return list(shown.values()), [path for path in others if path in shown]


def _is_only(change: FileChange | None, found: Difference) -> bool:
    if change is None:
        return False
    pairs = ((change.before, found.before), (change.after, found.after))
    # The log has no digest of withheld content to compare with.
    return all((logged and logged.withheld) or same_version(logged, now) for logged, now in pairs)


def _edit(found: Difference, secrets: Secrets, load: Load) -> Edit:
    def file(version: FileVersion | None, content: bytes | None) -> File | None:
        if version and content is not None:
            return File(version.mode, content)
        return file_of(version, load)

    path = logged_name(found.path)
    for version in (found.before, found.after):
        if version and version.withheld:
            return Edit(path, None, None, version.withheld)
    sides = file(found.before, found.old), file(found.after, found.new)
    if any(side and holds_secret(found.path, side.content, secrets) for side in sides):
        return Edit(path, None, None, "secret")
    return Edit(path, *sides)
