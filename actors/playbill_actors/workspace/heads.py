"""Moves a restored folder's HEAD to where the run had it. Everything here blocks."""

from collections.abc import Collection, Sequence

from attrs import evolve

from playbill_actors.workspace.commits import write_commits
from playbill_actors.workspace.disk import stamp_inside
from playbill_actors.workspace.git import GitError, Repository, ask_git, git, git_names, nul_ended
from playbill_actors.workspace.recommitting import recommit
from playbill_actors.workspace.worktrees import without_filters
from playbill_events.commits import CommitsRecorded
from playbill_events.errors import UsageError, quoted
from playbill_events.files import FilesBased, disk_name
from playbill_projections.changes import Load
from playbill_projections.run_state import BRANCHES
from playbill_projections.unrecorded import place_of

UNCOMMITTED = "What they changed arrives uncommitted."


def restore_head(
    repository: Repository | None,
    base: FilesBased,
    commits: Sequence[CommitsRecorded],
    logged: Collection[str],
    load: Load,
) -> list[str]:
    """Call once the `logged` files are in place. Returns notes, and never fails a restore."""
    if not commits or (repository and repository.head() == commits[-1].tip):
        return []
    if repository is None or repository.prefix != base.prefix or not repository.head():
        return [f"The run's commits are not here, as the folder has no repository. {UNCOMMITTED}"]
    why = commits[-1].withheld
    notes = [f"The log lacks the run's last commits, because {why}. {UNCOMMITTED}"] if why else []
    if whole := [each for each in commits if not each.withheld]:
        try:
            write_commits(repository, whole, load)
            _move(repository, base, whole, {base.prefix + path for path in logged})
        except (UsageError, GitError) as error:
            return [f"The run's commits are not checked out. {error} {UNCOMMITTED}"]
        place = place_of((repository.branch(), whole[-1].tip))
        notes.insert(0, f"Restored the run's commits, up to {whole[-1].tip[:12]}, on {place}.")
    return notes


def rebase_head(
    repository: Repository,
    base: FilesBased,
    commits: Sequence[CommitsRecorded],
    logged: Collection[str],
    load: Load,
) -> list[str]:
    """As `restore_head`, for a repository whose HEAD is a commit that the run has not seen."""
    commits = [each for each in commits if not each.draft]
    if not commits or not (base.revision and (head := repository.head())):
        return []
    last, behind = commits[-1], "The run's commits stay behind."
    if (
        repository.has(last.tip)
        and ask_git(repository.top, "merge-base", last.tip, head) == last.tip
    ):
        return []
    if last.withheld:
        return [f"{behind} The log lacks them, because {last.withheld}. {UNCOMMITTED}"]
    if not repository.has(base.revision):
        return [f"{behind} They need a clone that is not shallow. {UNCOMMITTED}"]
    try:
        write_commits(repository, commits, load)
        if (tip := recommit(repository, base.revision, last.tip, head)) == head:
            return []
        moved = [*commits, evolve(last, tip=tip)]
        _move(repository, base, moved, {base.prefix + path for path in logged})
    except (UsageError, GitError) as error:
        return [f"{behind} {error} {UNCOMMITTED}"]
    place = place_of((repository.branch(), tip))
    return [f"Made the run's commits again on the new head, up to {tip[:12]}, on {place}."]


def _move(
    repository: Repository, base: FilesBased, commits: Sequence[CommitsRecorded], logged: set[str]
) -> None:
    top, old, tip = repository.top, repository.head() or "", commits[-1].tip
    branch, config = disk_name(commits[-1].branch), without_filters(top)
    # Commits on the branch where the run began go on whatever is checked out here.
    switches = commits[-1].branch != base.branch or branch.startswith(BRANCHES)
    if switches and branch and branch != repository.branch():
        _check_free(repository, branch, {base.revision, *(each.tip for each in commits)})

    def names(*command: str) -> set[str]:
        return set(git_names(top, *command, config=config))

    # The log has no files from outside the workspace, nor ignored ones, but a commit may.
    others = names("diff-tree", "-r", "-z", "--name-only", "--ignore-submodules", old, tip) - logged
    if others:
        others -= names("diff", "-z", "--name-only", "--no-renames", "--ignore-submodules", "HEAD")
        before, after = (repository.tree(each, whole=True)[0] for each in (old, tip))
        others = {path for path in others if path in before or not stamp_inside(top, path)}
    git(top, "read-tree", "-i", "-m", old, tip, config=config)
    if switches and branch:
        git(top, "update-ref", "-m", "playbill: restore", f"refs/heads/{branch}", tip)
        git(top, "symbolic-ref", "HEAD", f"refs/heads/{branch}")
    else:
        git(top, "update-ref", "-m", "playbill: restore", *["--no-deref"] * switches, "HEAD", tip)
    for path in others:
        if path not in after and stamp_inside(top, path):
            (top / path).unlink()
    if wanted := [path for path in others if path in after]:
        git(
            top,
            "checkout-index",
            "--force",
            "-z",
            "--stdin",
            stdin=nul_ended(wanted),
            config=config,
        )
    git(top, "update-index", "-q", "--unmerged", "--refresh", config=config)


def _check_free(repository: Repository, branch: str, ours: Collection[str | None]) -> None:
    """A branch that is here already moves only if it holds nothing but the run's."""
    top, ref = repository.top, f"refs/heads/{branch}"
    if ask_git(top, "check-ref-format", ref) is None:
        raise UsageError(f"Git allows no branch named {quoted(branch)}.")
    found = ask_git(top, "for-each-ref", "--format=%(objectname) %(worktreepath)", ref)
    tip, _, worktree = (found or "").partition(" ")
    if worktree:
        raise UsageError(f"The branch {branch} is checked out in {worktree}.")
    if tip and tip not in ours:
        raise UsageError(f"A branch {branch} is here already, with other commits.")
