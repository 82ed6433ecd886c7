"""The actions of a review: get a pull request's files, and comment on their lines."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import trio

from playbill_actors.forge import marks
from playbill_actors.forge.client import LineComment
from playbill_actors.forge.errand import Errand
from playbill_actors.forge.location import ForgeError
from playbill_actors.forge.pull_folders import check_out
from playbill_actors.workspace.git import ask_git, git
from playbill_events.base import Json
from playbill_projections.forge_texts import finding_text, review_body

_HUNK = re.compile(rb"^@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@", re.MULTILINE)


async def read_pull(errand: Errand, number: int) -> dict[str, Json]:
    """Its files go into a folder apart, so that none of them is ever read as a setting."""
    pull = await errand.forge.pull(number)
    refs = f"refs/pull/{number}/head", f"refs/heads/{pull.base}"
    tips = (await errand.transfer.tips(*refs))[0]
    for ref in refs:
        if ref not in tips:
            raise ForgeError(f"The forge has no {ref} for #{number}, so it cannot be read.")
    await errand.transfer.fetch({ref: tips[ref] for ref in refs})
    commit, onto = (tips[ref] for ref in refs)
    if (base := ask_git(errand.sender.folder, "merge-base", commit, onto)) is None:
        raise ForgeError(
            f"This clone lacks the commit at which #{number} began. If it is shallow, run "
            "`git fetch --unshallow`."
        )
    folder = await trio.to_thread.run_sync(check_out, errand.sender, number, commit)
    fields = {"title": pull.title, "body": pull.body, "author": pull.author, "url": pull.url}
    return {"number": number, **fields, "commit": commit, "base": base, "folder": str(folder)}


async def review(
    errand: Errand,
    number: int,
    commit: str,
    base: str,
    summary: str = "",
    findings: Sequence[dict[str, Json]] = (),
) -> dict[str, Json]:
    forge, marked = errand.forge, marks.mark("review", *errand.identity())

    def body(apart: Sequence[dict[str, Json]]) -> str:
        return f"{review_body(summary, apart)}\n\n{marked}"

    if not (posted := marks.find(await forge.reviews(number), marked)):
        place = errand.sender.folder, base, commit
        comments, apart = await trio.to_thread.run_sync(_placed, *place, findings, marked)
        try:
            posted = await forge.post_review(number, commit, body(apart), comments)
        except ForgeError as error:
            if error.status != 422 or not comments:
                raise
            forge.session.say(f"The findings are in the review's text, not at their lines. {error}")
            posted = await forge.post_review(number, commit, body(findings), ())
    return {"url": posted.url}


def _placed(
    folder: Path, base: str, commit: str, findings: Sequence[dict[str, Json]], marked: str
) -> tuple[list[LineComment], list[dict[str, Json]]]:
    """A forge takes a comment only at a line that its diff shows. The other findings are apart."""
    listing = git(folder, "diff-tree", "-r", "-z", "-M", "--end-of-options", base, commit)
    changes = re.findall(
        r":\d+ \d+ (\w+) (\w+) (?:R\d+\0[^\0]*|\w)\0([^\0]*)\0", os.fsdecode(listing)
    )
    blobs = {path: (before, after) for before, after, path in changes}
    comments, apart = [], []
    for finding in findings:
        path, line = finding["file"].removeprefix("./"), int(finding["line"])
        if path in blobs and _is_shown(folder, *blobs[path], line):
            text = f"{finding_text(finding)}\n\n{marked}"
            comments.append(LineComment(path, line, text, old=not blobs[path][1].strip("0")))
        else:
            apart.append(finding)
    return comments, apart


def _is_shown(folder: Path, before: str, after: str, line: int) -> bool:
    present = [blob for blob in (before, after) if blob.strip("0")]
    if any(ask_git(folder, "cat-file", "-t", blob) != "blob" for blob in present):
        return False
    if len(present) == 1:
        content = git(folder, "cat-file", "blob", present[0])
        return b"\0" not in content[:8000] and 0 < line <= len(content.splitlines())
    plain = ("-U3", "--inter-hunk-context=0", "--no-color", "--no-ext-diff", "--no-textconv")
    hunks = _HUNK.findall(git(folder, "diff", *plain, "--diff-algorithm=myers", before, after))
    return any(0 <= line - int(start) < int(length or 1) for _, _, start, length in hunks)
