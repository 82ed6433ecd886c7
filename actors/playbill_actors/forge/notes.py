"""Adds one attestation to the forge's git notes, and keeps all that is there."""

import os
from pathlib import Path

import trio

from playbill_actors.attesting.notes import NOTES, is_about
from playbill_actors.attesting.statement import Attestation
from playbill_actors.forge.location import Passing
from playbill_actors.forge.transfer import Behind, Transfer
from playbill_actors.workspace.git import NOBODY, ask_git, git, output_line

TRIES = 20
"""The runs of a batch may all push their notes at once, and one wins each round."""


async def push_note(transfer: Transfer, commit: str, made: Attestation, theirs: str | None) -> None:
    """`theirs` is where the forge has its notes, which must be here. No other note is pushed."""
    for _ in range(TRIES):
        ours = await trio.to_thread.run_sync(_on_top, transfer.folder, theirs, commit, made)
        try:
            return await transfer.push(ours, NOTES)
        except (Behind, Passing):
            if (now := (await transfer.tips(NOTES))[0].get(NOTES)) in (None, theirs):
                raise
        await transfer.fetch({NOTES: (theirs := now or "")})
    raise Passing(f"Others kept pushing {NOTES}. Try again.")


def _on_top(folder: Path, theirs: str | None, commit: str, made: Attestation) -> str:
    ref = f"{NOTES}-outgoing-{os.urandom(6).hex()}"
    try:
        if theirs:
            git(folder, "update-ref", ref, theirs)
        there = (ask_git(folder, "notes", f"--ref={ref}", "show", commit) or "").split("\n")
        lines = [line for line in there if not is_about(line, made.predicate.log.uid)]
        text = os.fsencode("\n".join([*lines, made.envelope.text]))
        asked = ("notes", f"--ref={ref}", "add", "--force", "--file=-", commit)
        git(folder, *asked, stdin=text, config=NOBODY)
        return output_line(git(folder, "rev-parse", ref))
    finally:
        ask_git(folder, "update-ref", "-d", ref)
