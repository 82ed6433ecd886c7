"""The actions that read what people want: an issue, and the feedback on a pull request."""

import trio
from attrs import asdict

from playbill_actors.forge.client import Forge, Post
from playbill_actors.forge.errand import Errand
from playbill_actors.forge.location import ForgeError
from playbill_actors.forge.marks import by_writers
from playbill_actors.workspace.git import GitError, ask_git, git, is_ancestor
from playbill_actors.workspace.worktrees import without_filters
from playbill_events.base import Json
from playbill_projections.forge import ForgeState


async def read_issue(errand: Errand, number: int) -> dict[str, Json]:
    issue = await errand.forge.issue(number)
    comments = await by_writers(errand.forge, await errand.forge.comments(number))
    fields = {"title": issue.title, "body": issue.body, "author": issue.author, "url": issue.url}
    return {"number": number, **fields, "comments": [asdict(each) for each in comments]}


async def read_feedback(errand: Errand) -> dict[str, Json]:
    """What is new on the run's own pull request. If there is any, the branch catches up too."""
    forge, state = errand.forge, errand.run.forge
    if not state.pull:
        return {"number": 0, "state": "", "entries": []}
    pull, entries = await forge.pull(state.pull), []
    if pull.state == "open":
        failed = [each for each in await forge.failures(pull.commit) if each.id not in state.seen]
        entries = await new_comments(forge, state) + failed
    if entries and pull.branch:
        ref = f"refs/heads/{pull.branch}"
        if tip := (await errand.transfer.tips(ref))[0].get(ref):
            await errand.transfer.fetch({ref: tip})
            await trio.to_thread.run_sync(_catch_up, errand, pull.branch, tip)
    return {"number": pull.number, "state": pull.state, "entries": [asdict(e) for e in entries]}


async def new_comments(forge: Forge, state: ForgeState) -> list[Post]:
    posts = await forge.reviews(state.pull) + await forge.line_comments(state.pull)
    posts += await forge.comments(state.pull)
    unread = (each for each in posts if not {each.id, each.url} & state.seen)
    return await by_writers(forge, unread)


def _catch_up(errand: Errand, branch: str, tip: str) -> None:
    """A reviewer may have pushed to the branch, as by accepting a suggestion."""
    folder = errand.sender.folder
    if ask_git(folder, "symbolic-ref", "--short", "HEAD") != branch:
        return
    if is_ancestor(folder, tip, "HEAD"):
        return
    try:
        git(folder, "merge", "--ff-only", "--quiet", tip, config=without_filters(folder))
    except GitError as error:
        raise ForgeError(
            f"{branch} has other changes on the forge than here ({error.cause.rstrip('.:')}). "
            f"Run `git merge {tip[:12]}` in {folder}, and resume."
        ) from None
