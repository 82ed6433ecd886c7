"""Makes a run's attestation, from its log and a repository that has its commits."""

import os
from collections.abc import Iterator, Mapping
from functools import cache, partial
from pathlib import Path

from playbill_actors.attesting.logged_tree import LoggedTree, content_of, entries_of, tree_of
from playbill_actors.attesting.statement import (
    Approval,
    Attestation,
    Checked,
    Log,
    Predicate,
    Uncounted,
)
from playbill_actors.config.home import Home
from playbill_actors.workspace.git import Repository
from playbill_events.codec import decode
from playbill_events.errors import UsageError
from playbill_events.evidence import History
from playbill_events.files import disk_name
from playbill_events.signing import PublicKey, signing_key
from playbill_projections.testimony import Testimony, Trial
from playbill_projections.text import one_line


def attest(
    history: History,
    home: Home,
    folder: Path | None = None,
    commit: str = "",
    environ: Mapping[str, str] = os.environ,
) -> Attestation:
    """Sign what the log shows of a commit's tree; with no commit, of the run's last files.

    `folder` is tried for the repository first. It blocks, and raises UsageError or Damaged.
    """
    if history.withheld:
        raise UsageError(
            "This bundle was exported with --no-content, so it names no check. "
            "Export the run again with its content."
        )
    key, told = signing_key(home.data, environ), Testimony()
    for entry, _ in history.checked():
        told.evolve(decode(history.id, entry, history.blob))
    if (base := told.files.base) is None and not commit:
        raise UsageError(
            f"Run {history.id} ran no command and changed no file, so its log names no tree."
        )
    start = (base and base.revision) or ""
    wanted = [commit] if commit else [*filter(None, [told.landed]), start]
    repository = _repository(history, told, folder, wanted)
    known = base and (not start or repository.has(start))
    logged = LoggedTree(repository, told.files, history.blob) if known else None
    tree_in = cache(partial(tree_of, repository))
    commits = (commit, told.landed, told.tip if told.run.branch else "")
    if tree := next(filter(None, map(tree_in, commits)), None):
        content, entries = content_of(repository, tree), entries_of(repository, tree)
    else:
        assert logged
        tree, content, entries = logged.as_committed()

    @cache
    def unlike(around: str) -> str:
        lacking = "this repository lacks the commit that the run began at"
        return logged.unlike(entries, around) if logged else lacking

    foreign = _foreign(history, max(history.imported, told.imported), key.public)
    trials = told.trials(foreign, lambda other: tree_in(other) == tree, unlike)
    predicate = Predicate(
        tuple(_checked(each) for each in trials if each.passed and not each.doubt),
        tuple(_checked(each) for each in trials if not each.passed and not each.doubt),
        tuple(Uncounted(t.command, t.dir, t.seq, t.doubt) for t in trials if t.doubt),
        tuple(told.models),
        tuple(
            Approval(d.seq, d.time, d.kind, one_line(d.subject, 200), d.outcome, d.by, d.evidence)
            for d in told.approvals
        ),
        dict(told.allowed),
        Log(history.id, history.uid, history.events, history.head, foreign),
        key.public.text,
    )
    return Attestation.signed(tree, content, predicate, key)


def _checked(trial: Trial) -> Checked:
    where = "clone" if trial.landing else "workspace"
    return Checked(trial.command, trial.dir, trial.seq, trial.time, where)


def _foreign(history: History, imported: int, ours: PublicKey) -> int:
    """The last event that is a stranger's word. Our signature must not turn it into ours."""
    seals = [seal for seal in history.seals() if seal.seq <= imported]
    amenders = [key for key, first in history.erasures.signers.items() if first <= imported]
    keys = {*(seal.key for seal in seals), *amenders}
    own = seals and seals[-1].seq == imported and keys == {ours}
    return 0 if own else imported


def _repository(
    history: History, told: Testimony, folder: Path | None, wanted: list[str]
) -> Repository:
    """One that has the first of the commits that any has. An empty id asks for no commit."""

    def near() -> Iterator[Repository]:
        settings = told.run.settings
        # A bundle's word for where it worked does not count.
        own = (settings.workspace, settings.origin, disk_name(told.folder))
        logged = own if told.run.configured_at > history.imported else ()
        for place in filter(None, (folder, *logged, Path())):
            if os.path.isdir(place) and (found := Repository.around(Path(place).resolve())):
                yield Repository.at(found.top) or found

    for commit in wanted:
        if found := next((each for each in near() if not commit or each.has(commit)), None):
            return found
    which = f" that has the commit {one_line(wanted[-1], 64)[:12]}" if wanted[-1] else ""
    raise UsageError(
        f"An attestation is about a git tree, so run {history.id} needs a repository{which}. "
        "Name one with -C."
    )
