"""Keeps attestations in a commit's git note: an envelope a line, and one for each run."""

import fcntl
import os
from collections.abc import Mapping
from pathlib import Path

from playbill_actors.attesting.making import attest
from playbill_actors.attesting.statement import Attestation
from playbill_actors.config.home import Home
from playbill_actors.workspace.git import Repository, ask_git, git, stand_in_committer
from playbill_events.errors import UsageError
from playbill_events.evidence import StoredHistory
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo

NOTES = "refs/notes/playbill"


def attach_note(
    store: Store,
    info: RunInfo,
    home: Home,
    folder: Path,
    commit: str,
    environ: Mapping[str, str] = os.environ,
) -> Attestation:
    """Attest the tree of a commit of the repository at `folder`, in its note under `NOTES`.

    It reads what is durable of the log, needs no lease, and is safe to repeat. `commit` is a full
    id. It blocks, and raises PlaybillError.
    """
    if (repository := Repository.around(folder.resolve())) is None or not repository.has(commit):
        raise UsageError(f"{folder} is in no git repository that has the commit {commit[:12]}.")
    made = attest(StoredHistory(store, store.run(info.uid) or info), home, folder, commit, environ)
    # Git moves a notes ref without looking at where it was, so one writer could undo another.
    lock = os.open(repository.object_folder, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        others = [line for line in note_on(repository, commit) if not is_about(line, info.uid)]
        text = os.fsencode("\n".join([*others, made.envelope.text]))
        config = stand_in_committer(repository.top)
        asked = ("notes", f"--ref={NOTES}", "add", "--force", "--file=-", commit)
        git(repository.top, *asked, stdin=text, config=config)
    finally:
        os.close(lock)
    return made


def note_on(repository: Repository, commit: str) -> list[str]:
    """Its lines, or none if the commit has no note."""
    note = ask_git(repository.top, "notes", f"--ref={NOTES}", "show", commit) or ""
    return [line for line in note.split("\n") if line.strip()]


def is_about(line: str, uid: str) -> bool:
    found = Attestation.parse(line)
    return found is not None and found.predicate.log.uid == uid
