"""Commits what a run did in a worktree or a task's clone to the run's own branch."""

from collections.abc import Collection
from pathlib import Path

from playbill_actors.config.home import Home
from playbill_actors.runtime.journal import Journal
from playbill_actors.secrets.known import Secrets
from playbill_actors.workspace.admission import holds_secret, learn_secret_files
from playbill_actors.workspace.commits import CommitRecorder
from playbill_actors.workspace.disk import read_file
from playbill_actors.workspace.git import NOBODY, Repository, ask_git, git, git_names, nul_ended
from playbill_actors.workspace.ledger import FileLedger
from playbill_actors.workspace.margins import within
from playbill_actors.workspace.survey import MAX_FILE
from playbill_actors.workspace.worktrees import without_filters, worktree_of
from playbill_events.commits import CommitsRecorded
from playbill_events.errors import PlaybillError
from playbill_events.files import disk_name, logged_name
from playbill_projections.commit_message import commit_message
from playbill_projections.run_state import BRANCHES, RunState
from playbill_projections.text import some_names

_GENERATED = [f":(exclude,glob)**/{name}/**" for name in ("__pycache__", "node_modules")]


def leave_branch(
    workspace: Path,
    home: Home,
    secrets: Secrets,
    journal: Journal,
    ledger: FileLedger,
    *,
    draft: bool = False,
    message: str = "",
) -> tuple[str | None, list[CommitsRecorded]]:
    """Commit the files. Returns a note on where they are, and what to log of the commit. It blocks.

    There is no note for a folder that has no branch of ours. A `draft` is replaced at the next
    stop, so that a task ends as one commit.
    """
    run, workspace = journal.run, workspace.resolve()
    if worktree := worktree_of(workspace, home):
        folder, branch, kind = worktree, BRANCHES + worktree.name, "worktree"
    elif run.branch and home.clones in workspace.parents and (own := Repository.around(workspace)):
        folder, branch, kind = own.top, run.branch, "clone"
    else:
        return None, []
    repository = Repository.around(workspace)
    if repository is None or repository.branch() != branch:
        return f"The {kind} {folder} is no longer on {branch}, so nothing was committed.", []
    try:
        made, left, recorded = commit_files(repository, secrets, journal, ledger, draft, message)
    except (PlaybillError, OSError) as error:
        return f"The changes are in {folder}, but could not be committed. {error}", []
    start = run.base.revision if run.base else None
    if left or made or (start and repository.head() != start):
        note = f"The changes are on the branch {branch}. Its {kind} is {folder}."
    elif draft and run.queued:
        # It stops at every wait, which is no news.
        return None, recorded
    else:
        nothing = "has changed nothing so far" if draft else "changed nothing"
        note = f"The run {nothing}, so the branch {branch} has no commit of its own."
    if left:
        note += (
            f" These are only in the {kind}, because they hold a secret, are too large or are in "
            f"another repository: {some_names([*map(logged_name, left)])}."
        )
    return note, recorded


def commit_files(
    repository: Repository,
    secrets: Secrets,
    journal: Journal,
    ledger: FileLedger,
    draft: bool = False,
    message: str = "",
) -> tuple[bool, list[str], list[CommitsRecorded]]:
    """Returns whether it took a commit, the files that were left out, and what to log."""
    run, withheld = journal.run, {repository.prefix + path for path in ledger.withheld()}
    paths, left = uncommitted(repository.top, secrets, withheld, run)
    parent = "HEAD^" if (paths or not draft) and _is_draft(repository, ledger) else "HEAD"
    _stage(repository, paths, left, run)
    _unstage_setup(repository, run, ledger)
    made = _commit(repository.top, message or commit_message(run), parent)
    recorded = CommitRecorder(repository, journal, ledger, secrets).look(draft=draft and made)
    return made, left, recorded


def uncommitted(
    top: Path, secrets: Secrets, withheld: Collection[str], run: RunState
) -> tuple[list[str], list[str]]:
    """What a checkout's HEAD lacks: the files that a commit may hold, and what it may not.

    What only the run's setup command changed is in neither list. All paths start at `top`.
    """
    paths = sorted(set(changed := _changed(top)) - _installed(changed, run))
    left = [p for p in paths if p in withheld or p.endswith("/") or _is_private(top, p, secrets)]
    return sorted(set(paths) - set(left)), left + _changed_submodules(top)


def _installed(paths: Collection[str], run: RunState) -> set[str]:
    prefix = run.base.prefix if run.base else ""
    installed = {disk_name(prefix + path) for path in run.setup.installed}
    own = {disk_name(prefix + path) for path in run.changes}
    return {path for path in paths if installed and within(path, installed)} - own


def _changed(folder: Path) -> list[str]:
    """The files that differ from HEAD, or are new."""
    config, shallow = without_filters(folder), "--ignore-submodules"
    git(folder, "update-index", "-q", "--unmerged", shallow, "--refresh", config=config)
    tracked = git_names(folder, "diff-index", "-z", "--name-only", shallow, "HEAD", config=config)
    new = git_names(folder, "ls-files", "-zo", "--exclude-standard", "--", ".", *_GENERATED)
    return sorted({*tracked, *new})


def _is_private(folder: Path, path: str, secrets: Secrets) -> bool:
    learn_secret_files(secrets, folder, [path])
    file = read_file(folder, path, MAX_FILE + 1)
    return file is not None and (
        len(file.content) > MAX_FILE or holds_secret(path, file.content, secrets)
    )


def _changed_submodules(folder: Path) -> list[str]:
    repository = Repository.at(folder)
    paths = repository.submodules("HEAD") if repository else {}
    return [f"{p}/" for p in paths if Repository.at(folder / p) and _changed(folder / p)]


def _is_draft(repository: Repository, ledger: FileLedger) -> bool:
    """Whether HEAD is a draft of ours that no other branch or tag has taken up."""
    last = ledger.commits[-1] if ledger.commits else None
    if not (last and last.draft and last.tip == repository.head()):
        return False
    holders = ask_git(repository.top, "for-each-ref", "--contains=HEAD", "--format=%(refname)")
    return holders == f"refs/heads/{repository.branch()}"


def _stage(repository: Repository, paths: list[str], left: list[str], run: RunState) -> None:
    top = repository.top

    def update(*options: str, paths: Collection[str]) -> None:
        if paths:
            asked = ("update-index", *options, "-z", "--stdin")
            git(top, *asked, stdin=nul_ended(paths), config=without_filters(top))

    # An agent may have staged what must stay out.
    staged = git_names(top, "diff-index", "-z", "--name-only", "--cached", "HEAD")
    _reset(top, "HEAD", _installed(staged, run) | set(left).intersection(staged))
    # Only these are added, since even an unused object would leave a secret in the repository.
    moved = [
        path for path in repository.submodules("HEAD", whole=True) if Repository.at(top / path)
    ]
    gone = {path for path in paths if read_file(top, path, 0) is None}
    update("--force-remove", paths=gone)
    update("--add", "--replace", paths=[*(path for path in paths if path not in gone), *moved])


def _unstage_setup(repository: Repository, run: RunState, ledger: FileLedger) -> None:
    """Take out again what the setup did, if the agent has swept it into a commit."""
    start = (ledger.base and ledger.base.revision) or ""
    if not (run.setup.installed and repository.has(start)):
        return
    before, now = (repository.tree(each, whole=True)[0] for each in (start, "HEAD"))

    def is_setups(path: str) -> bool:
        """A file that git had may since have been changed by a merge."""
        version = ledger.files.get(path.removeprefix(repository.prefix))
        return path not in before or now.get(path) == (version and (version.mode, version.digest))

    differing = {path for path, _ in before.items() ^ now.items()}
    _reset(repository.top, start, [*filter(is_setups, _installed(differing, run))])


def _reset(top: Path, commit: str, paths: Collection[str]) -> None:
    if paths:
        listing = nul_ended(f":(literal){path}" for path in paths)
        asked = ("reset", "--quiet", commit, "--pathspec-from-file=-", "--pathspec-file-nul")
        git(top, *asked, stdin=listing, config=without_filters(top))


def _commit(folder: Path, message: str, parent: str) -> bool:
    """Put the index on top of `parent`. Returns whether that took a commit."""
    config = without_filters(folder)
    tree = git(folder, "write-tree", config=config).decode().strip()
    if tree == ask_git(folder, "rev-parse", f"{parent}^{{tree}}"):
        if parent != "HEAD":
            git(folder, "update-ref", "-m", "playbill: drop a draft", "HEAD", parent)
        return False
    if ask_git(folder, "var", "GIT_COMMITTER_IDENT") is None:
        config += NOBODY
    asked = ("commit-tree", "--no-gpg-sign", "-p", parent, tree)
    config += ["i18n.commitEncoding=UTF-8"]
    made = git(folder, *asked, stdin=message.encode(), config=config).decode().strip()
    git(folder, "update-ref", "-m", message.partition("\n")[0], "HEAD", made)
    return True
