"""Says whether an attestation vouches for a commit. It needs no log, no home and no network."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from playbill_actors.attesting.logged_tree import tree_of
from playbill_actors.attesting.notes import NOTES, note_on
from playbill_actors.attesting.statement import Attestation, Checked, Predicate, Uncounted
from playbill_actors.config.reading import read_text
from playbill_actors.workspace.git import Repository, ask_git
from playbill_events.base import Json
from playbill_events.classes import frozen
from playbill_events.codec import to_data
from playbill_events.errors import UsageError, quoted
from playbill_events.signing import PublicKey
from playbill_projections.landing import SHORT
from playbill_projections.text import count, one_line

_WHERE = {"clone": "in a clone of the commit", "workspace": "in the run's workspace"}


@frozen
class Judgement:
    """What an attestation shows of a commit. Its words may quote a stranger."""

    commit: str
    tree: str
    problem: str = ""
    """Empty if the commit is verified."""
    signer: PublicKey | None = None
    pinned: bool = False
    ours: bool = False
    predicate: Predicate | None = None
    """Only if it is signed, by a pinned key if there are any, and about this tree."""

    def lines(self) -> Iterator[str]:
        told, commit = self.predicate, self.commit[:SHORT]
        if told and not self.problem:
            but = f", and {len(told.failed):,} did not" if told.failed else ""
            yield (
                f"Commit {commit} is verified: {count(len(told.passed), 'check')} passed on "
                f"exactly its files{but}."
            )
        else:
            yield f"Commit {commit} is not verified: {self.problem}."
        yield f"Tree: {self.tree}"
        if self.signer:
            whose = "this home's key" if self.ours else "not this home's key"
            pin = "pinned" if self.pinned else "not pinned"
            yield f"Signed by {self.signer.fingerprint} ({whose}; {pin})"
        if told:
            if not (self.pinned or self.ours):
                yield "Anyone can sign such a claim with a key of their own. Pin one with --key."
            yield from _told(told)

    def data(self) -> dict[str, Json]:
        signer = self.signer and {
            "fingerprint": self.signer.fingerprint,
            "pinned": self.pinned,
            "ours": self.ours,
        }
        verdict = {"verified": not self.problem, "problem": self.problem or None, "signer": signer}
        told = to_data(self.predicate) if self.predicate else None
        return {"commit": self.commit, "tree": self.tree, **verdict, "predicate": told}


def check_lines(told: Predicate) -> Iterator[str]:
    def named(check: Checked | Uncounted) -> str:
        return one_line(check.command, 200) + (f" (in {one_line(check.dir)})" if check.dir else "")

    for word, checks in (("Passed", told.passed), ("Failed", told.failed)):
        for check in checks:
            yield f"{word} {_WHERE.get(check.where, 'elsewhere')}: {named(check)}"
    for other in told.uncounted:
        yield f"Not counted, because {one_line(other.because, 300)}: {named(other)}"


def _told(told: Predicate) -> Iterator[str]:
    yield from check_lines(told)
    yield f"Models: {', '.join(told.models) or 'none'}"
    for each in told.approvals:
        given = f"{each.outcome.capitalize()} by {one_line(each.by, 80) or 'an unnamed answerer'}"
        evidence = f" [{one_line(each.evidence, 300)}]" if each.evidence else ""
        yield f"{given}{evidence}, at event {each.seq}: {each.kind}: {each.subject}"
    for by, calls in told.allowed.items():
        yield f"Allowed by {by}: {count(calls, 'call')}"
    yield f"Log: run {told.log.run}, {count(told.log.events, 'event')}, head {told.log.head}"
    if told.log.foreign:
        yield f"Its first {count(told.log.foreign, 'event')} came in a bundle of another signer."


def judge(
    folder: Path,
    revision: str,
    file: Path | None,
    pinned: Sequence[PublicKey],
    ours: PublicKey | None,
) -> Judgement:
    """By the file, or else by the commit's note. Of several attestations, the best one counts."""
    if not (os.path.isdir(folder) and (repository := Repository.around(folder))):
        raise UsageError(f"{folder} is in no git repository. Name the repository with -C.")
    asked = ("rev-parse", "--verify", "--quiet", "--end-of-options")
    named = ask_git(folder, *asked, revision)
    commit = named and ask_git(folder, *asked, f"{named}^{{commit}}")
    if not (commit and (tree := tree_of(repository, commit))):
        raise UsageError(
            f"{repository.top} has no commit {quoted(one_line(revision))}. Fetch it first."
        )
    if file:
        found = _read(file)
    elif not (lines := note_on(repository, commit)):
        fetch = f"`git fetch origin {NOTES}:{NOTES}` gets the notes of a remote"
        return Judgement(commit, tree, f"it has no attestation. {fetch}")
    elif not (found := [*filter(None, map(Attestation.parse, lines))]):
        return Judgement(commit, tree, "its note is no attestation, or was altered")
    judged = (_judge(each, commit, tree, pinned, ours) for each in reversed(found))
    return max(judged, key=lambda j: (not j.problem, bool(j.predicate), j.ours))


def _read(file: Path) -> list[Attestation]:
    text = read_text(file)
    whole = Attestation.parse(text)
    if found := [whole] if whole else [*filter(None, map(Attestation.parse, text.split("\n")))]:
        return found
    raise UsageError(
        f"{file} is not an attestation of Playbill's. "
        "`playbill export RUN --format attestation` makes one."
    )


def _judge(
    made: Attestation, commit: str, tree: str, pinned: Sequence[PublicKey], ours: PublicKey | None
) -> Judgement:
    if not made.genuine:
        return Judgement(commit, tree, "the attestation does not match its signature")
    signer = made.signer, made.signer in pinned, made.signer == ours
    if pinned and made.signer not in pinned:
        return Judgement(commit, tree, "the attestation's signer is not a pinned key", *signer)
    if made.tree != tree:
        problem = f"its files differ from those of the attested tree {made.tree[:SHORT]}"
        return Judgement(commit, tree, problem, *signer)
    problem = "" if made.predicate.passed else "no check passed on exactly its files"
    return Judgement(commit, tree, problem, *signer, made.predicate)
