"""Takes a run's commits into its log, and out of it into any clone. Everything here blocks."""

import os
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import cast, get_args

from playbill_actors.runtime.journal import Journal
from playbill_actors.secrets.known import Secrets
from playbill_actors.secrets.names import is_secret_file
from playbill_actors.workspace.admission import holds_secret
from playbill_actors.workspace.git import GitError, Repository, ask_git, git
from playbill_actors.workspace.ledger import FileLedger
from playbill_actors.workspace.survey import MAX_FILE, MAX_TOTAL
from playbill_events.commits import CommitsRecorded, GitObject, ObjectKind
from playbill_events.errors import UsageError
from playbill_events.files import logged_name
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_projections.changes import Load

MAX_OBJECTS = 10_000
AT_ONCE = 200


class _Withheld(Exception):
    """The rest of a sentence that starts with "because"."""


class CommitRecorder:
    """Tells a run's new commits from those that its repository had when this was made."""

    def __init__(
        self, repository: Repository, journal: Journal, ledger: FileLedger, secrets: Secrets
    ) -> None:
        self._repository, self._journal = repository, journal
        self._ledger, self._secrets = ledger, secrets
        refs = ask_git(repository.top, "for-each-ref", "--format=%(objectname)") or ""
        # A crash may have kept the commit at HEAD out of the log.
        self._others = set(refs.split()) - {repository.head()}

    def look(self, *, draft: bool = False) -> list[CommitsRecorded]:
        """The event to log, if HEAD is not where the log has it."""
        base, commits, repository = self._ledger.base, self._ledger.commits, self._repository
        if not (base and base.revision and (tip := repository.head())):
            return []
        branch = logged_name(repository.branch())
        last = commits[-1] if commits else CommitsRecorded(base.branch, base.revision)
        if (branch, tip) == (last.branch, last.tip):
            return []
        known = {base.revision, *self._others, *(c.tip for c in commits if not c.withheld)}
        try:
            return [CommitsRecorded(branch, tip, self._objects(tip, known), draft=draft)]
        except _Withheld as why:
            return [CommitsRecorded(branch, tip, withheld=str(why), draft=draft)]
        except GitError as error:
            return [CommitsRecorded(branch, tip, withheld=f"git said: {error.cause}", draft=draft)]

    def leak(self, tip: str, known: Iterable[str]) -> str:
        """Why the commits that `known` lack must not be shown to others, if they must not."""
        rows = self._rows(self._listing(tip, known))
        for at in range(0, len(rows), AT_ONCE):
            some = [row for row in rows[at : at + AT_ONCE] if int(row[2]) <= MAX_FILE]
            contents = self._repository.contents(digest for _, digest, _, _ in some)
            try:
                for kind, digest, _, path in some:
                    self._check(kind, digest, path, contents.get(digest, b""))
            except _Withheld as why:
                return str(why)
        return ""

    def _listing(self, tip: str, known: Iterable[str | None]) -> bytes:
        # Those from a log may be anything, and git takes options here too.
        asked = "".join(f"^{each}\n" for each in known if each and each.isalnum()) + f"{tip}\n"
        listed = ("rev-list", "--objects", "--ignore-missing", "--stdin")
        return git(self._repository.top, *listed, stdin=asked.encode())

    def _rows(self, listing: bytes) -> list[list[str]]:
        """Each object's kind, id, size and path."""
        shape = "--batch-check=%(objecttype) %(objectname) %(objectsize) %(rest)"
        lines = os.fsdecode(git(self._repository.top, "cat-file", shape, stdin=listing))
        return [line.split(" ", 3) for line in lines.split("\n")[:-1]]

    def _objects(self, tip: str, known: Iterable[str | None]) -> tuple[GitObject, ...]:
        listing = self._listing(tip, known)
        if listing.count(b"\n") > MAX_OBJECTS:
            raise _Withheld(f"they have over {MAX_OBJECTS:,} files and folders")
        rows = self._rows(listing)
        sizes = [int(size) for _, _, size, _ in rows]
        if max(sizes, default=0) > MAX_FILE or sum(sizes) > MAX_TOTAL:
            limits = f"{MAX_FILE >> 20} MiB a file and {MAX_TOTAL >> 20} MiB in all"
            raise _Withheld(f"they are over the limits of {limits}")
        contents = self._repository.contents(digest for _, digest, _, _ in rows)
        if len(contents) < len(rows):
            raise _Withheld("git could not read them")
        for kind, digest, _, path in rows:
            self._check(kind, digest, path, contents[digest])
        return tuple(
            GitObject(cast(ObjectKind, kind), digest, self._journal.put_blob(contents[digest]))
            for kind, digest, _, _ in rows
        )

    def _check(self, kind: str, digest: str, path: str, content: bytes) -> None:
        """All go or none, since even a tree's id for a file would help to guess its secret."""
        if kind != "blob":
            if self._secrets.found_in(content):
                raise _Withheld("a message or a file's name in them holds a secret")
            return
        prefix = self._repository.prefix
        logged = self._ledger.files.get(path[len(prefix) :]) if path.startswith(prefix) else None
        if logged and logged.content and logged.digest == digest:
            doubted = False
        else:
            # This process may never have seen the values in such a file.
            doubted = is_secret_file(path) or bool(logged and logged.withheld == "secret")
        if doubted or holds_secret(path, content, self._secrets):
            raise _Withheld(f"{logged_name(path)} in them may hold a secret")


def ledger_of(store: Store, info: RunInfo) -> FileLedger:
    ledger = FileLedger()
    for record in store.records(info):
        ledger.evolve(record)
    return ledger


def put_commits(store: Store, info: RunInfo, folder: Path) -> str | None:
    """Write a run's commits into the repository at `folder` from the log alone; no ref moves.

    Returns the last, or None if the run made none. Raises UsageError if the log lacks them, or the
    repository lacks what they build on.
    """
    ledger = ledger_of(store, info)
    if not ledger.commits:
        return None
    if (last := ledger.commits[-1]).withheld:
        raise UsageError(f"The log of {info.id} lacks its last commits, because {last.withheld}.")
    if (repository := Repository.around(folder)) is None:
        raise UsageError(f"{folder} is in no git repository, so it cannot take commits.")
    write_commits(repository, ledger.commits, store.blob)
    return last.tip


def write_commits(repository: Repository, commits: Sequence[CommitsRecorded], load: Load) -> None:
    """Afterwards the repository has the last one's tip, and all its history. Else UsageError."""
    top, tip = repository.top, commits[-1].tip
    objects = {each.digest: each for event in commits for each in event.objects}
    had = repository.sizes(objects)
    try:
        for kind in get_args(ObjectKind):
            wanted = [o for o in objects.values() if o.kind == kind and o.digest not in had]
            _write(top, kind, [load(each.content.id) for each in wanted])
    except GitError as error:
        raise UsageError(f"Git refuses the run's commits: {error.cause}") from None
    whole = ("rev-list", "--quiet", "--objects", tip, "--not", "--all", "--")
    if not repository.has(tip) or ask_git(top, *whole) is None:
        raise UsageError(
            f"The run's commits build on others that {top} does not have. Fetch those first."
        )


def _write(top: Path, kind: str, contents: Sequence[bytes]) -> None:
    if not contents:
        return
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, str(number)) for number in range(len(contents))]
        for file, content in zip(files, contents, strict=True):
            file.write_bytes(content)
        listing = os.fsencode("".join(f"{file}\n" for file in files))
        git(top, "hash-object", "-w", "-t", kind, "--no-filters", "--stdin-paths", stdin=listing)
