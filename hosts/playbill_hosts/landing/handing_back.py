"""Brings a run that cannot land onto the branch's head, and words what its agent is to do.

The log gets a new baseline, the merged files and the message in one commit, so that a worker on any
machine can go on, and the run cannot land before it has. Only then is its worktree moved.
"""

from collections.abc import Iterator

from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.runs.names import new_id, user_name
from playbill_actors.workspace.admission import holds_secret
from playbill_actors.workspace.committed import with_crlf
from playbill_actors.workspace.git import Repository, TreeEntry, ask_git, git, is_ancestor
from playbill_actors.workspace.survey import MAX_FILE
from playbill_actors.workspace.worktrees import without_filters
from playbill_events.base import HOST
from playbill_events.errors import PlaybillError
from playbill_events.files import (
    FileChange,
    FilesBased,
    FilesChanged,
    FileVersion,
    disk_name,
    logged_name,
)
from playbill_events.landing import LandingChecked, LandingHandedBack
from playbill_events.run import InputReceived, RunConfigured
from playbill_hosts.landing.checkout import Checkout
from playbill_hosts.landing.readiness import HANDER, is_handed_back
from playbill_hosts.landing.stopped import StoppedRun
from playbill_hosts.landing.trees import Merge, differing, loose_commit, merge, with_markers
from playbill_hosts.landing.work import Work, find_work
from playbill_hosts.landing.worktree import Worktree
from playbill_projections.landing import SHORT, describe_check
from playbill_projections.patches import object_id
from playbill_projections.text import fence_for, some_names

NAMED_FILES = 50


async def hand_back(held: StoppedRun, checkout: Checkout, home: Home) -> bool:
    """Returns whether the agent has a message to act on. It has none if nothing is left to mend."""
    journal, run, top, head = held.journal, held.run, checkout.top, checkout.head()
    if journal.info.imported:
        raise PlaybillError(
            "It came in a bundle, so its agent cannot go on unasked. In a clone of your own, "
            f"`playbill resume {run.id} --restore -C CLONE` goes on with it."
        )
    work = find_work(held, checkout, head, home)
    if is_handed_back(run):
        # An earlier command was stopped, perhaps before it had moved the worktree.
        onto = run.landing.onto
        if held.worktree and work and work.contents and not is_ancestor(top, onto, work.tip):
            _check_movable(held, held.worktree, work, late := merge(top, work.base, onto, work.tip))
            _move(held.worktree, onto, late.tree, home)
        return True
    if work is None:
        return False
    merged = merge(top, work.base, head, work.tip)
    marked = with_markers(checkout.repository, head, merged.tree) if run.landing.conflicts else []
    conflicts = tuple(dict.fromkeys((*merged.conflicts, *marked)))
    refusal = run.landing.refusal if run.landing.state == "refused" else None
    failed = held.history.last_check if refusal and refusal.obstacle in ("check", "setup") else None
    if merged.clean and not (conflicts or failed):
        return False
    worktree = held.worktree if work.contents else None
    if worktree:
        _check_movable(held, worktree, work, merged)
    elif held.worktree and held.worktree.exists:
        raise PlaybillError(
            f"Its worktree belongs to {held.worktree.repository.top}. Land it there."
        )
    own = work.tip if worktree else ""
    message = "\n\n".join(_message(checkout.branch, head, merged, conflicts, failed, own))
    if worktree:
        worktree.keep_commits_by_hand(held.history, head)
    journal.append(
        HOST,
        LandingHandedBack(head, checkout.branch, tuple(map(logged_name, conflicts)), user_name()),
        *_new_baseline(held, checkout.repository, head, merged.tree, home),
        InputReceived(new_id(), message, "inject", source=HANDER),
    )
    if not (worktree and worktree.exists):
        # With a folder that is not there, whoever goes on with the run rebuilds it from the log.
        prefix = disk_name(run.base.prefix) if run.base else ""
        folder, origin = home.worktrees / run.id / prefix, top / prefix
        settings = evolve(run.settings, workspace=str(folder), origin=str(origin))
        journal.append(HOST, RunConfigured(settings, user_name()))
    await journal.flush()
    if worktree:
        _move(worktree, head, merged.tree, home)
    return True


def _check_movable(held: StoppedRun, worktree: Worktree, work: Work, merged: Merge) -> None:
    assert work.contents
    if not worktree.exists:
        return
    if ask_git(worktree.folder, "symbolic-ref", "HEAD") != f"refs/heads/{worktree.branch}":
        raise PlaybillError(
            f"Its worktree {worktree.folder} has left {worktree.branch}. Switch back."
        )
    files = worktree.repository.tree(merged.tree)[0].keys() | worktree.repository.tree(work.tip)[0]
    own = (*work.contents.apart, *worktree.ignored_by_hand(held.history))
    if lost := [path for path in own if path in files]:
        raise PlaybillError(
            f"Moving its worktree {worktree.folder} would overwrite {some_names(lost)}, which no "
            "commit holds. Merge the branch into it by hand."
        )


def _move(worktree: Worktree, head: str, tree: str, home: Home) -> None:
    """Leave the branch at `head`, and the merged files uncommitted. Each step is a sound state."""
    if not worktree.exists:
        worktree.remove(home)
        return
    folder, config = worktree.folder, without_filters(worktree.folder)
    git(folder, "reset", "--quiet", "--hard", loose_commit(folder, tree, head), config=config)
    git(folder, "reset", "--quiet", "--mixed", head, config=config)


def _new_baseline(
    held: StoppedRun, repository: Repository, head: str, tree: str, home: Home
) -> tuple[FilesBased, FilesChanged]:
    """The branch's head as the files that the run began with, and the merge as its change."""
    old, start = held.history.tree.base or FilesBased(), head
    # A fleet's worker can clone only what has been pushed, so the log brings it the rest.
    travels = held.run.queued and not home.is_local and repository.has(old.revision or "")
    if travels and not ask_git(repository.top, "branch", "--remotes", "--contains", head):
        start = old.revision or head
    prefix = disk_name(old.prefix)

    def changes(one: str, other: str) -> tuple[FileChange, ...]:
        sides = [repository.tree(each)[0] for each in (one, other)]
        paths = [path for path in differing(repository.top, one, other) if path.startswith(prefix)]
        digests = {side[path][1] for side in sides for path in paths if path in side}
        small = (digest for digest, size in repository.sizes(digests).items() if size <= MAX_FILE)
        contents = repository.contents(small)

        def version(name: str, file: TreeEntry | None) -> FileVersion | None:
            if file is None:
                return None
            if (content := contents.get(file[1])) is None:
                return FileVersion(file[0], "", withheld="size")
            if holds_secret(name, content, held.secrets):
                return FileVersion(file[0], "", withheld="secret")
            content = with_crlf(content) if name in old.crlf else content
            return FileVersion(file[0], object_id(content, head), held.journal.put_blob(content))

        named = ((logged_name(path.removeprefix(prefix)), path) for path in paths)
        found = (
            FileChange(name, *(version(name, side.get(path)) for side in sides))
            for name, path in named
        )
        return tuple(change for change in found if change.before or change.after)

    branch = held.run.branch or old.branch
    based = evolve(old, revision=start, uncommitted=changes(start, head), branch=branch)
    return based, FilesChanged(changes(head, tree))


def _message(
    branch: str,
    head: str,
    merged: Merge,
    conflicts: tuple[str, ...],
    failed: LandingChecked | None,
    own: str,
) -> Iterator[str]:
    yield logged_name(
        f"Your work could not be landed on the branch {branch}. Your folder now has that branch "
        f"as it is at {head[:SHORT]}, with your changes merged in and not committed. Any file may "
        "have changed, so read it again before you edit it."
    )
    if conflicts or not merged.clean:
        yield logged_name(
            f"These files conflict: {some_names(conflicts, NAMED_FILES) or 'see below'}. Between "
            f"the markers, the first part is {branch}'s and the second is yours. Resolve each "
            "conflict so that both sides get what they intended, and leave no marker behind."
        )
    if merged.remarks:
        yield logged_name("Git says:\n" + "\n".join(merged.remarks[:NAMED_FILES]))
        if own:
            yield f"`git show {own[:12]}:PATH` prints a file as you had it."
    if failed:
        fence = fence_for(failed.output)
        shown = (
            f" Its output:\n\n{fence}\n{failed.output.strip()}\n{fence}" if failed.output else ""
        )
        yield f"{describe_check(failed)}{shown}"
        yield "Find the cause and put it right."
