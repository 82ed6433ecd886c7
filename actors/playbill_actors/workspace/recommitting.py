"""Makes a run's commits again on top of another commit, as a rebase would. No ref moves."""

import re
from pathlib import Path

from playbill_actors.workspace.git import Repository, TreeEntry, git
from playbill_actors.workspace.indexes import tree_with
from playbill_events.errors import UsageError, quoted
from playbill_projections.patches import File, merge_files

MAX_COMMITS = 200
_KEPT_HEADERS = re.compile(rb"^(?:author|committer|encoding) .*\n", re.MULTILINE)


def recommit(repository: Repository, base: str, tip: str, onto: str) -> str:
    """Returns the new tip. Raises UsageError if the commits after `base` do not fit there."""
    top = repository.top
    rows = git(top, "rev-list", "--reverse", "--parents", f"{base}..{tip}", "--").decode()
    chain = [row.split() for row in rows.splitlines()]
    in_line = [row[1:] for row in chain] == [[each] for each in [base, *(r[0] for r in chain)][:-1]]
    if not in_line or len(chain) > MAX_COMMITS:
        raise UsageError(f"Only a straight line of up to {MAX_COMMITS} can move to a new head.")
    head, files = onto, repository.tree(onto, whole=True)[0]
    for commit, parent in chain:
        before, after = (repository.tree(each, whole=True) for each in (parent, commit))
        if before[1] != after[1]:
            raise UsageError("One of them moves a submodule.")
        changed = {path for path, _ in before[0].items() ^ after[0].items()}
        sides = before[0], after[0], files
        merged = {p: _merged(repository, p, [side.get(p) for side in sides]) for p in changed}
        if any(files.get(path) != entry for path, entry in merged.items()):
            head = _commit_like(top, commit, head, merged)
            files = repository.tree(head, whole=True)[0]
    return head


def _merged(repository: Repository, path: str, sides: list[TreeEntry | None]) -> TreeEntry | None:
    base, ours, theirs = sides
    if theirs in (base, ours):
        return ours
    contents = repository.contents(side[1] for side in sides if side)
    if not (found := merge_files(*(side and File(side[0], contents[side[1]]) for side in sides))):
        raise UsageError(f"One of them conflicts with the new head, in {quoted(path)}.")
    file = found[0]
    return file and (file.mode, _store(repository.top, "blob", file.content))


def _commit_like(top: Path, like: str, parent: str, files: dict[str, TreeEntry | None]) -> str:
    """It has the same message and people, and no signature."""
    tree = tree_with(top, parent, files)
    headers, _, message = git(top, "cat-file", "commit", like).partition(b"\n\n")
    people = b"".join(_KEPT_HEADERS.findall(headers + b"\n"))
    return _store(
        top, "commit", f"tree {tree}\nparent {parent}\n".encode() + people + b"\n" + message
    )


def _store(top: Path, kind: str, content: bytes) -> str:
    return git(top, "hash-object", "-w", "-t", kind, "--stdin", stdin=content).decode().strip()
