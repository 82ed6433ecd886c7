"""The action `pull_request`: commit, attest, push, and open or update the pull request."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path

import trio

from playbill_actors.attesting.notes import NOTES, attach_note
from playbill_actors.attesting.statement import Predicate
from playbill_actors.forge.client import Pull
from playbill_actors.forge.errand import Errand, Sender
from playbill_actors.forge.location import ForgeError, Passing, remote_name
from playbill_actors.forge.notes import push_note
from playbill_actors.forge.transfer import Behind
from playbill_actors.workspace.branches import commit_files
from playbill_actors.workspace.commits import CommitRecorder, ledger_of
from playbill_actors.workspace.git import Repository, ask_git, git, git_names, is_ancestor
from playbill_events.base import HOST, Json
from playbill_events.files import logged_name
from playbill_projections.forge_texts import DRAFT, Verdict, pull_body
from playbill_projections.run_state import BRANCHES, RunState
from playbill_projections.text import count, one_line, some_names


async def pull_request(
    errand: Errand,
    title: str = "",
    base: str = "",
    closes: int = 0,
    draft: bool = False,
    commit: str = "",
) -> dict[str, Json]:
    """With no `commit`, the workspace's files are committed first."""
    commit = commit or await commit_work(errand.sender, errand.forge.session.say)
    branch, forge, run = BRANCHES + errand.run.id, errand.forge, errand.run
    pull = await forge.pull(run.forge.pull) if run.forge.pull else None
    # A bundle's word for which pull request is the run's does not count.
    if pull is None or (pull.state == "open" and pull.branch != branch):
        pull = await forge.open_pull_of(branch)
    is_told = commit == run.forge.pushed and all(
        check.seq < run.forge.pushed_at for check in run.checks.all()
    )
    if pull and is_told and not (pull.state == "open" and pull.body.startswith(DRAFT)):
        return _value(pull, commit, "unchanged", pull.draft)
    if pull and pull.state != "open":
        way = "Reopen it" if pull.state == "closed" else "`playbill land` takes them"
        raise ForgeError(f"{pull.url} is {pull.state}, so the changes stay on {branch}. {way}.")
    base, tips = await _survey(errand, pull.base if pull else base, branch, commit)
    remote = tips.get(f"refs/heads/{branch}")
    if pull and remote and remote != commit and _is_ancestor(errand, commit, remote):
        return _value(pull, commit, "unchanged", pull.draft)
    await trio.to_thread.run_sync(_hold_against, errand, base, tips, commit, pull is None)
    predicate = await _attest(errand, commit, tips.get(NOTES))
    if remote != commit:
        await _push(errand, branch, commit, remote)
    verdicts, why = judge(predicate, run)
    why = why or "the run did not finish its work" * draft
    body = pull_body(run, commit, verdicts, why, closes or run.forge.issue)
    if pull is None:
        try:
            title = one_line(title, 200) or run.title
            pull = await forge.create_pull(branch, base, title, body, bool(why))
        except ForgeError as error:
            # A request that was cut off may have got through since we looked.
            raise Passing(str(error)) if "already exists" in str(error) else error from None
        outcome, draft = "opened", bool(why)
    else:
        outcome, draft = "updated", bool(why) or (pull.draft and not pull.body.startswith(DRAFT))
        await forge.update_pull(pull, body, draft)
    errand.warnings.extend([f"{pull.url} is a draft, because {why}."] if why else [])
    return _value(pull, commit, outcome, draft)


def _value(pull: Pull, commit: str, outcome: str, draft: bool) -> dict[str, Json]:
    fields = {"number": pull.number, "url": pull.url, "base": pull.base}
    return fields | {"commit": commit, "outcome": outcome, "draft": draft}


async def commit_work(sender: Sender, say: Callable[[str], object]) -> str:
    """Commit the files of a folder that is on a branch of ours, and log that. Returns HEAD."""
    journal, repository = sender.journal, Repository.around(sender.folder)
    if repository is None or not repository.branch().startswith(BRANCHES):
        raise ForgeError(
            f"A pull request needs the run's own branch, and {sender.folder} is not on it. Run "
            f"`git switch -c {BRANCHES}{sender.run.id}` there, and go on."
        )
    if git(repository.top, "ls-files", "--unmerged") or ask_git(
        repository.top, "rev-parse", "--verify", "--quiet", "MERGE_HEAD"
    ):
        raise ForgeError(f"{sender.folder} is in the middle of a merge. Commit that first.")
    await journal.flush()
    ledger = await trio.to_thread.run_sync(ledger_of, journal.store, journal.info)
    parts = repository, sender.secrets, journal, ledger
    _, left, recorded = await trio.to_thread.run_sync(commit_files, *parts)
    journal.append(HOST, *recorded)
    if left:
        say(
            "These are in no commit, because they hold a secret, are too large or are in another "
            f"repository: {some_names([*map(logged_name, left)])}."
        )
    return repository.head() or ""


def _is_ancestor(errand: Errand, older: str, newer: str) -> bool:
    return is_ancestor(errand.sender.folder, older, newer)


async def _survey(
    errand: Errand, base: str, branch: str, commit: str
) -> tuple[str, dict[str, str]]:
    """The branch to merge into, and the forge's refs, whose commits are then here.

    Unless one is named, it is the branch that the person's checkout is on, or else the default.
    """
    run, transfer = errand.run, errand.transfer
    checkout = run.settings.origin if os.path.isdir(run.settings.origin) else errand.sender.folder
    here = ask_git(Path(checkout), "symbolic-ref", "--quiet", "--short", "HEAD")
    names = [base] if base else [here] if here and not here.startswith(BRANCHES) else []
    tips, default = await transfer.tips(NOTES, *(f"refs/heads/{n}" for n in (*names, branch)))
    if (head := tips.pop("HEAD", None)) and default and not base:
        names, tips[f"refs/heads/{default}"] = [*names, default], head
    await transfer.fetch(tips)
    repository = errand.forge.location.repository
    if not (names := [name for name in names if f"refs/heads/{name}" in tips]):
        raise ForgeError(
            f"{repository} has no branch {base or 'yet'} to merge into. Push one. "
            f"The work stays on {branch}."
        )
    start = (run.base and run.base.revision) or (run.queued and run.queued.branch_from) or ""
    for name in names:
        if _is_ancestor(errand, start, tips[f"refs/heads/{name}"]):
            return name, tips
    if not _is_ancestor(errand, start, commit):
        # Someone has rebased the branch, so where the run began no longer matters.
        return names[0], tips
    onto = tips[f"refs/heads/{names[0]}"][:12]
    raise ForgeError(
        f"The run began at {start[:12]}, which {names[0]} in {repository} does not have: it was "
        f"never pushed, or the base has moved. Push it, or run `git rebase --onto {onto} "
        f"{start[:12]}` on {branch}, where the work stays. Then `playbill land {run.id} --pr`."
    )


def _hold_against(
    errand: Errand, base: str, tips: Mapping[str, str], commit: str, is_new: bool
) -> None:
    """Refuse what must not be pushed, or could not be merged."""
    sender, run, onto = errand.sender, errand.run, tips[f"refs/heads/{base}"]
    repository, branch = Repository.around(sender.folder), BRANCHES + run.id
    assert repository
    ledger = ledger_of(sender.journal.store, sender.journal.info)
    recorder = CommitRecorder(repository, sender.journal, ledger, sender.secrets)
    if why := recorder.leak(commit, tips.values()):
        raise ForgeError(f"The commits on {branch} are not pushed, because {why}. Take that out.")
    if is_new and _is_ancestor(errand, commit, onto):
        raise ForgeError(f"{base} has all that {branch} has, so there is no pull request to open.")
    if _is_ancestor(errand, onto, commit):
        return
    asked = ("merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", onto, commit)
    listing = git_names(repository.top, *asked, accept=(0, 1))
    conflicts = some_names([*map(logged_name, listing[1:])])
    ahead = int(git(repository.top, "rev-list", "--count", f"{commit}..{onto}"))
    moved = f"The base has moved: {base} has {count(ahead, 'commit')} that {branch} lacks"
    if conflicts and is_new:
        raise ForgeError(
            f"{moved}, and they conflict in {conflicts}. The work stays on {branch}. "
            f"Run `git merge {onto[:12]}` on it, and then `playbill land {run.id} --pr`."
        )
    more = f"They conflict in {conflicts}." if conflicts else "No check has run with them."
    errand.warnings.append(f"{moved}. {more}")


async def _attest(errand: Errand, commit: str, theirs: str | None) -> Predicate:
    """The note goes first, so that whatever the push sets off finds it."""
    sender, journal = errand.sender, errand.sender.journal
    await journal.flush()
    place = sender.home, sender.folder, commit, sender.environ
    made = await trio.to_thread.run_sync(attach_note, journal.store, journal.info, *place)
    try:
        await push_note(errand.transfer, commit, made, theirs)
    except Passing:
        raise
    except ForgeError as error:
        errand.warnings.append(f"The attestation is only here, in {NOTES}. {error}")
    return made.predicate


async def _push(errand: Errand, branch: str, commit: str, remote: str | None) -> None:
    folder = errand.sender.folder
    try:
        await errand.transfer.push(commit, f"refs/heads/{branch}")
    except Behind as error:
        if remote is None or _is_ancestor(errand, remote, commit):
            raise Passing(str(error)) from None
        raise ForgeError(
            f"{error} Nothing is overwritten. Run `git merge {remote[:12]}` on that branch, where "
            f"the work stays, and then `playbill land {errand.run.id} --pr`."
        ) from None
    except ForgeError as error:
        raise type(error)(f"{error} The work stays on {branch}.") from None
    # This also keeps a later stop of the run from replacing a commit that others have seen.
    ask_git(folder, "update-ref", f"refs/remotes/{remote_name(folder)}/{branch}", commit)


def judge(predicate: Predicate, run: RunState) -> tuple[list[Verdict], str]:
    """What to say of each check, and why that makes a draft, if it does."""
    failed_earlier = {check.seq for check in run.checks.all() if not check.passed}
    verdicts = [Verdict(each.command, True, "Passed") for each in predicate.passed]
    verdicts += [Verdict(each.command, False, "**Failed**") for each in predicate.failed]
    for each in predicate.uncounted:
        words = "**Failed** earlier" if each.seq in failed_earlier else "Not counted"
        verdicts.append(Verdict(each.command, False, words, each.because))
    failed = predicate.failed or any(each.seq in failed_earlier for each in predicate.uncounted)
    doubted = failed or (verdicts and not predicate.passed)
    return verdicts, "its checks have not passed on these files" if doubted else ""
