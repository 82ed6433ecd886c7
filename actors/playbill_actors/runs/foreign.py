"""Tells whether a review of a pull request must distrust its workspace, which may hold that."""

from contextlib import suppress
from pathlib import Path

from playbill_actors.programs.find import BUILT_IN, ProgramFinder
from playbill_actors.programs.language.parse import parse
from playbill_actors.programs.load import read_program
from playbill_actors.runner.kinds.table import KINDS
from playbill_actors.workspace.git import ask_git
from playbill_events.errors import UsageError
from playbill_projections.text import some_names

_DEFAULT_BRANCHES = ("origin/HEAD", "origin/main", "origin/master", "main", "master")
_NEED_TRUST = (":(icase).playbill", ":(icase).mcp.json", ":(icase).claude/agents")


def is_foreign(finder: ProgramFinder) -> bool:
    """For `review` with a `pr`. A person's own program of that name keeps the trust that it has.

    Raises UsageError in place of running another program than the one that may have been meant.
    """
    if (path := finder.locate("review")).parent == BUILT_IN:
        return True
    if not (finder.trusted and (changed := _changed_by_branch(finder.workspace))):
        return False
    if path.is_relative_to(finder.workspace / ".playbill") and _takes_pull(path, finder):
        raise UsageError(
            f"The branch that is checked out changes {some_names(changed)}, and it may be the pull "
            "request, so its programs are not trusted. Switch to the default branch; or if these "
            f"changes are your own, give the program by its path, {path}."
        )
    return True


def _changed_by_branch(workspace: Path) -> list[str]:
    """The files that need trust, and that HEAD has changed since it left the default branch."""
    asked = ("diff", "-z", "--name-only", "--relative", "--no-renames")
    listings = (
        ask_git(workspace, *asked, f"{b}...HEAD", "--", *_NEED_TRUST) for b in _DEFAULT_BRANCHES
    )
    found = (listing.split("\0")[:-1] for listing in listings if listing is not None)
    return min(found, key=len, default=[])


def _takes_pull(path: Path, finder: ProgramFinder) -> bool:
    with suppress(UsageError):
        return "pr" in parse(read_program(path, finder, {}, KINDS).sources[0], {}, KINDS).inputs
    return False
