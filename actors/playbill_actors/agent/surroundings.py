"""What an agent finds as it starts: the branch, what is uncommitted, and the test command."""

import os
from pathlib import Path

from playbill_actors.config.roots import is_checkout
from playbill_actors.permissions.judging import judge
from playbill_actors.tools.paths import access_to
from playbill_actors.tools.protocol import ToolContext
from playbill_actors.workspace.detect import detect
from playbill_actors.workspace.git import GitError, git
from playbill_actors.workspace.worktrees import without_filters
from playbill_events.behaviour import BEHAVIOUR
from playbill_events.errors import UsageError
from playbill_events.settings import Rules
from playbill_projections.text import one_line

MAX_NAMED = 12
TIMEOUT = 3.0


def surroundings(context: ToolContext, test_command: str) -> list[str]:
    """Lines for the system prompt. `test_command` is the program's, if it has one. Blocks."""
    directory = context.directory.resolve()
    top = next(filter(is_checkout, (directory, *directory.parents)), None)
    lines = _git_lines(context, top, directory) if top else ["This is not a git repository."]
    if test_command:
        lines.append(f"The tests run with: `{test_command}`")
    elif guess := detect(directory).test_command:
        lines.append(f"Going by the project's files, the tests run with: `{guess}`")
    return lines


def _git_lines(context: ToolContext, top: Path, directory: Path) -> list[str]:
    options = ["--porcelain", "-z", "--branch", "--no-renames", "--ignore-submodules=dirty"]
    options += ["--no-ahead-behind", "--untracked-files=normal"]
    try:
        status = git(top, "status", *options, config=without_filters(top), timeout=TIMEOUT)
    except (GitError, UsageError):
        return []
    head, *rows = status.decode(errors="replace").split("\0")[:-1]
    branch = head.removeprefix("## ").partition("...")[0]
    if branch.startswith("No commits yet on "):
        branch = f"{branch.split()[-1]}, which has no commit yet"
    where = "on no branch" if branch == "HEAD (no branch)" else f"on the branch {one_line(branch)}"
    if not rows:
        return [f"Git is {where}, and nothing is uncommitted."]
    named = [
        f"{row[:2]} {one_line(os.path.relpath(path, directory), 200)}{'/' * row.endswith('/')}"
        for row in rows[:MAX_NAMED]
        if not _denied(context, path := str(top / row[3:]))
    ]
    more = [f"… and {left:,} more"] if (left := len(rows) - len(named)) else []
    return [f"Git is {where}. Already uncommitted, so take care not to lose it:", *named, *more]


def _denied(context: ToolContext, path: str) -> bool:
    access, rules = access_to(context, "glob", "read", path, path), Rules(deny=context.rules.deny)
    return judge("glob", [access], rules, BEHAVIOUR).outcome == "deny"
