"""Where a fork starts, and what its agent and the person are told of it."""

from collections.abc import Iterable
from itertools import islice, tee

from playbill_actors.runs.options import ProgramInput
from playbill_events.base import HOST, Record
from playbill_events.errors import UsageError, quoted
from playbill_events.program import ProgramLoaded
from playbill_events.run import RunNoted
from playbill_events.store.rows import RunInfo
from playbill_projections.open_writes import quiet_point
from playbill_projections.steps import seq_before

MOVED = (
    "This run is a fork, and its files have moved to {own}. Use that folder wherever you see "
    "{before}, which belongs to another run: any call that names it needs a person's permission."
)


def fork_point(
    records: Iterable[Record], parent: RunInfo, at: int | str, notes: list[RunNoted]
) -> int:
    """The last event that a fork inherits."""
    for_step, for_first, for_quiet = tee(records, 3)
    if isinstance(at, int) or (at.isascii() and at.isdigit()):
        seq: int | None = int(at)
    else:
        seq = seq_before(for_step, at)
    if seq is None:
        raise UsageError(
            f"Run {parent.id} never reached a step {quoted(at)}. `playbill show` lists its steps."
        )
    if not 1 <= seq <= parent.head:
        raise UsageError(
            f"Run {parent.id} has events 1 to {parent.head}, so none at {seq}. Give one of those."
        )
    # A run is nothing without its program or its first prompt.
    first = next((r.seq for r in for_first if r.actor != HOST), parent.head)
    wanted = max(seq, first)
    quiet = quiet_point(islice(for_quiet, wanted), wanted)
    if quiet != wanted:
        text = f"Files were being changed at event {wanted}, so the fork starts from event {quiet}."
        notes.append(RunNoted(text))
    return quiet


def standing_prompt(options: ProgramInput, loaded: ProgramLoaded | None) -> list[RunNoted]:
    """Someone who forks before a step, with a message, may think that it replaces the prompt."""
    if not (loaded and options.message) or "message" in options.values:
        return []
    if str(options.fork_at).isdigit():
        return []
    way = "edit a copy of the program and give that with --program FILE"
    if loaded.inputs.get("message"):
        way = "give --set message=TEXT in place of -m"
    text = f"The old prompt still stands, and -m is added to it. To replace it, {way}."
    return [RunNoted(text, "warning")]
