"""Looks at the rest of the repository, for a workspace that is only a subfolder of it."""

from pathlib import Path

from playbill_actors.workspace.git import Repository, git
from playbill_actors.workspace.worktrees import without_filters
from playbill_events.errors import PlaybillError

_CACHES = [f":(top,exclude,glob)**/{name}/**" for name in ("__pycache__", ".*_cache")]


def commit_around(workspace: Path) -> str:
    """HEAD, if every file outside the workspace is as that commit has it. It blocks."""
    if not ((repository := Repository.around(workspace)) and repository.prefix):
        return ""
    asked = ("status", "--porcelain", "-unormal", "--ignore-submodules=none", "--", ":/")
    others = (f":(top,exclude,literal){repository.prefix}", *_CACHES)
    try:
        differing = git(repository.top, *asked, *others, config=without_filters(repository.top))
    except PlaybillError:
        return ""
    return "" if differing else repository.head() or ""
