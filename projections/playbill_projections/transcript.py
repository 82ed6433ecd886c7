"""The conversation of a run, as a person reads it."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any, Literal

from attrs import evolve

from playbill_events import agent, files, program, requests, run, tools, trials, tries, triggers
from playbill_events.base import Event, Json, Record
from playbill_events.classes import define
from playbill_events.effects import COMMAND, STEP_INTENTS, STEP_RESULTS, WENT_WELL
from playbill_events.erasure import TextErased
from playbill_events.hooks import HookFinished, HookStarted
from playbill_events.messages import ToolCall
from playbill_events.repairs import RequestRepaired
from playbill_projections.commands import CLEARED, describe_expansion
from playbill_projections.entries import (
    AssistantEntry,
    CallStatus,
    Entry,
    NoticeEntry,
    RequestEntry,
    StepEntry,
    ToolEntry,
    UserEntry,
    stopped_status,
)
from playbill_projections.erasure import describe_erasure
from playbill_projections.folding import folds_of
from playbill_projections.landing import LANDING_TOLD, describe_landing, is_setback
from playbill_projections.repairs import describe_repair, describe_trim
from playbill_projections.scores import describe_trial
from playbill_projections.text import count, some_names
from playbill_projections.waits import describe_outage

PRINTED = 8000
"""Characters kept of what a running call prints."""


@define
class _Slot:
    """Holds an entry, which is replaced as later events change it."""

    entry: Any
    sources: list[int]
    """The events that make the entry. A reply and its calls share one list."""
    passing: tuple[tuple[int, int], ...] = ()
    """Printed pieces that are still in view, with their lengths."""
    halted: CallStatus | None = None
    """While the run is stopped, the status that a call had before."""


class Transcript:
    """Folds events into frozen entries, oldest first, of every actor.

    With a `limit`, only that many of the latest are kept, so memory stays flat.
    """

    def __init__(self, limit: int | None = None) -> None:
        self._slots: deque[_Slot] = deque(maxlen=limit)
        self._inputs: dict[str, Record] = {}
        self._streams: dict[str, _Slot] = {}
        self._calls: dict[str, _Slot] = {}
        self._commands: dict[str, _Slot] = {}
        self._requests: dict[str, _Slot] = {}
        self.ended: tuple[ToolEntry, ...] = ()
        """The calls that the last event ended or cut short, even if their start was not folded."""

    def evolve(self, record: Record) -> None:
        self.ended = ()
        if (fold := _FOLDS.get(type(record.event))) is not None:
            fold(self, record, record.event)

    @property
    def entries(self) -> list[Entry]:
        return [slot.entry for slot in self._slots]

    def recent(self, n: int) -> list[Entry]:
        return [slot.entry for slot in islice(reversed(self._slots), n)][::-1]

    @property
    def unsettled(self) -> list[Entry]:
        """The entries that may still change, however long ago they began."""
        return [slot.entry for slot in self._unsettled()]

    def lift_limit(self) -> None:
        self._slots = deque(self._slots)

    def conclude(self, after: int, later: Iterable[Record]) -> list[Entry]:
        """The entries that began after an event, as they ended. It reads no more than it must.

        The transcript is of no use afterwards.
        """
        slots = [slot for slot in self._slots if slot.entry.seq > after]
        self._slots, wanted, records = deque(maxlen=0), set(map(id, slots)), iter(later)
        while not wanted.isdisjoint(map(id, self._unsettled())) and (record := next(records, None)):
            self.evolve(record)
        return [slot.entry for slot in slots]

    def drain(self, patience: int = 500) -> list[Entry]:
        """Remove and return the leading entries that can no longer change, so exports can stream.

        When more than `patience` wait behind an unsettled entry, the settled ones go ahead of it.
        """
        unsettled = {id(slot) for slot in self._unsettled()}
        settled = []
        while self._slots and id(self._slots[0]) not in unsettled:
            settled.append(self._slots.popleft().entry)
        if len(self._slots) > patience:
            settled += [slot.entry for slot in self._slots if id(slot) not in unsettled]
            kept = [slot for slot in self._slots if id(slot) in unsettled]
            self._slots = deque(kept, self._slots.maxlen)
        return settled

    def sources(self) -> set[int]:
        """The events whose fold, alone, gives this same transcript. A checkpoint stores these."""
        found = {record.seq for record in self._inputs.values()}
        for slot in chain(self._slots, self._unsettled()):
            found.update(slot.sources, (seq for seq, _ in slot.passing))
        return found

    def _unsettled(self) -> Iterator[_Slot]:
        for slots in (self._streams, self._calls, self._commands, self._requests):
            yield from slots.values()

    def _add(self, entry: Entry, sources: list[int] | None = None) -> _Slot:
        slot = _Slot(entry, sources or [entry.seq])
        self._slots.append(slot)
        return slot

    def _notice(self, record: Record, text: str, *more: Any, detail: str = "") -> None:
        self._add(evolve(NoticeEntry(*_place(record), text, *more), detail=detail))

    def _on_receive(self, record: Record, event: run.InputReceived) -> None:
        if event.mode != "note":
            self._inputs[event.id] = record

    def _on_take(self, record: Record, event: agent.InputTaken) -> None:
        received = self._inputs.pop(event.id, None)
        given = received.event if received else None
        if received and isinstance(given, run.InputReceived) and given.is_message:
            # Only timers and background work address an agent by its path.
            origin: Literal["person", "prompt"] = "prompt" if given.to else "person"
            entry = UserEntry(*_place(record), given.text, origin, given.source, len(given.images))
            if given.attached:
                entry = evolve(entry, typed=given.as_typed, attached=given.attached)
            self._add(entry, [received.seq, record.seq])

    def _on_prompt(self, record: Record, event: agent.AgentPrompted) -> None:
        if event.text:
            source = event.step or event.spec.parent
            self._add(UserEntry(*_place(record), event.text, "prompt", source, len(event.images)))

    def _on_stream(self, record: Record, event: agent.ModelStreamed) -> None:
        if (slot := self._streams.get(record.actor)) is None:
            begun = AssistantEntry(*_place(record), event.text, event.thinking, "streaming")
            self._streams[record.actor] = self._add(begun)
        else:
            text, thinking = slot.entry.text + event.text, slot.entry.thinking + event.thinking
            _change(slot, record, text=text, thinking=thinking)

    def _cut(self, record: Record, actor: str) -> None:
        if slot := self._streams.pop(actor, None):
            _change(slot, record, state="cut")

    def _cut_all(self, record: Record) -> None:
        for actor in list(self._streams):
            self._cut(record, actor)

    def _on_reply(self, record: Record, event: agent.ModelReplied) -> None:
        message, sources = event.message, [record.seq]
        if slot := self._streams.pop(record.actor, None):
            sources.append(slot.entry.seq)
            slot.entry = evolve(
                slot.entry, text=message.text, thinking=message.thinking, state="done"
            )
            slot.sources = sources
        elif message.text.strip() or message.thinking:
            self._add(AssistantEntry(*_place(record), message.text, message.thinking), sources)
        self._add_calls(record, message.calls, sources)

    def _on_expand(self, record: Record, event: agent.PromptExpanded) -> None:
        if not event.error:
            told = NoticeEntry(*_place(record), describe_expansion(event))
            slot = self._add(evolve(told, detail=event.outline))
            self._add_calls(record, event.calls, slot.sources)

    def _on_clear(self, record: Record, event: agent.ContextCleared) -> None:
        self._notice(record, CLEARED, "compaction")

    def _add_calls(self, record: Record, calls: Iterable[ToolCall], sources: list[int]) -> None:
        for call in calls:
            entry = ToolEntry(
                *_place(record), call.id, call.name, call.arguments, category=call.category
            )
            self._calls[call.id] = self._add(entry, sources)

    def _on_call_model(self, record: Record, event: agent.ModelCalled) -> None:
        self._cut(record, record.actor)
        if event.attempt > 1:
            wait = f" in {event.delay:.0f} s" if event.delay >= 1 else ""
            self._notice(record, f"Trying again{wait} (attempt {event.attempt}).", "retry")
        elif event.purpose == "compact":
            self._notice(record, "Summarising the conversation to free context.")

    def _on_fail(self, record: Record, event: agent.ModelFailed) -> None:
        self._cut(record, record.actor)
        if event.kind != "cancelled":
            text = f"The model call failed ({event.kind}): {event.message}"
            self._notice(record, text, "retry", "warning")

    def _on_outlast(self, record: Record, event: Event) -> None:
        if text := describe_outage(event):
            self._notice(
                record, text, "note" if isinstance(event, agent.ModelSwitched) else "retry"
            )

    def _on_tell(self, record: Record, event: agent.AgentTold) -> None:
        if event.why == "loop":
            self._notice(record, f"Told the model: {event.text}", "turn", "warning")

    def _on_hook(self, record: Record, event: HookStarted | HookFinished) -> None:
        from playbill_projections.hooks import describe_hook, is_trouble

        rewritten = event.arguments if isinstance(event, HookFinished) else None
        if rewritten is not None and (slot := self._calls.get(event.subject)):
            _change(slot, record, arguments=rewritten)
        if text := describe_hook(event):
            self._notice(record, text, "note", "warning" if is_trouble(event) else "info")

    def _on_compact(self, record: Record, event: agent.ContextCompacted) -> None:
        kept = f" and {count(event.kept, 'message')}" if event.kept else ""
        what = "an excerpt, for want of a summary" if event.excerpt else "a summary"
        text = f"Compacted the conversation to {what}{kept}."
        self._notice(record, text, "compaction", detail=event.summary)

    def _on_trim(self, record: Record, event: agent.ContextTrimmed) -> None:
        self._notice(record, describe_trim(event), "compaction")

    def _on_repair(self, record: Record, event: RequestRepaired) -> None:
        how = ("note", "warning") if event.kept else ("retry", "info")
        self._notice(record, describe_repair(event), *how)

    def _on_end_turn(self, record: Record, event: agent.TurnFinished) -> None:
        self._cut(record, record.actor)
        if event.status == "cancelled":
            self._notice(record, "Interrupted.", "turn", "warning")
        elif event.status == "aborted":
            # Its reason is the marked line of the reply, just above.
            self._notice(record, "The agent gave up.", "turn", "error")
        elif event.status == "failed":
            last = self._slots[-1].entry if self._slots else None
            if isinstance(last, NoticeEntry) and last.text == event.error:
                # A hook that ended the turn has just said so.
                return
            self._notice(record, event.error or "The turn failed.", "turn", "error")

    def _on_inspect(self, record: Record, event: tools.ToolInspected) -> None:
        if slot := self._calls.get(event.call_id):
            _change(slot, record, preview=event.preview)

    def _on_permit(self, record: Record, event: tools.PermissionDecided) -> None:
        if slot := self._calls.get(event.call_id):
            status = "pending" if slot.entry.status == "asking" else slot.entry.status
            _change(slot, record, permission=event, status=status)

    def _on_start(self, record: Record, event: tools.ToolStarted) -> None:
        if slot := self._calls.get(event.call_id):
            slot.passing = ()
            _change(slot, record, status="running", output="")
        else:
            entry = ToolEntry(
                *_place(record), event.call_id, event.name, event.arguments, "running"
            )
            self._calls[event.call_id] = self._add(evolve(entry, category="run"))

    def _on_print(self, record: Record, event: tools.ToolPrinted) -> None:
        if slot := self._calls.get(event.call_id):
            _print_to(slot, record, event.text)

    def _on_finish(self, record: Record, event: tools.ToolFinished | tools.ToolRefused) -> None:
        slot = self._calls.pop(event.call_id, None)
        slot = slot or _Slot(ToolEntry(*_place(record), event.call_id, event.name), [])
        if isinstance(event, tools.ToolFinished):
            slot.entry = evolve(slot.entry, exit_code=event.exit_code, found=event.found)
        self._end_call(slot, record, event.status, event.output)
        if isinstance(event, tools.ToolFinished) and event.guides:
            names = some_names([guide.path for guide in event.guides])
            texts = "\n\n".join(guide.text for guide in event.guides)
            self._notice(record, f"Gave the agent {names}.", detail=texts)

    def _end_call(self, slot: _Slot, record: Record, status: str, output: str) -> None:
        slot.passing = ()
        failed = status == "ok" and slot.entry.exit_code
        _change(slot, record, status="error" if failed else status, output=output)
        self.ended = (slot.entry,)

    def _on_begin_step(self, record: Record, event: program.StepStarted) -> None:
        self._add(StepEntry(*_place(record), "started", event.title))

    def _on_repeat_step(self, record: Record, event: program.StepRetried) -> None:
        self._add(StepEntry(*_place(record), "repeated", f"attempt {event.attempt}"))

    def _on_end_step(self, record: Record, event: program.StepFinished) -> None:
        self._add(StepEntry(*_place(record), event.status, event.reason))

    def _on_measure(self, record: Record, event: tries.TryMeasured) -> None:
        size = f"{count(event.lines, 'line')} in {some_names(event.files)}"
        if not event.error:
            text = f"{record.actor} changed {size if event.files else 'no file'}."
            self._notice(record, text, "files", detail=event.patch)

    def _on_keep(self, record: Record, event: tries.TryKept) -> None:
        self._notice(record, f"Keeping {event.item}. {event.reason}")

    def _on_trial(self, record: Record, event: trials.TrialPlanned | trials.TrialScored) -> None:
        self._notice(record, describe_trial(event), "run")

    def _begin_work(self, record: Record, event: Event) -> None:
        kind = STEP_INTENTS[type(event)]
        name, detail = kind.aim(event)
        arguments = {"command": detail} if kind is COMMAND else {"name": name, "with": detail}
        name = name if kind is COMMAND else kind.name
        entry = ToolEntry(*_place(record), f"step-{record.seq}", name, arguments, "running")
        self._commands[record.actor] = self._add(entry)

    def _on_print_command(self, record: Record, event: program.CommandPrinted) -> None:
        if slot := self._commands.get(record.actor):
            _print_to(slot, record, event.text)

    def _end_work(self, record: Record, event: Any) -> None:
        kind, slot = STEP_RESULTS[type(event)], self._commands.pop(record.actor, None)
        slot = slot or _Slot(ToolEntry(*_place(record), "", kind.name), [])
        slot.entry = evolve(slot.entry, exit_code=getattr(event, "exit_code", None))
        status = "ok" if event.status in WENT_WELL else event.status
        self._end_call(slot, record, status, kind.output(event))

    def _on_ask(self, record: Record, event: requests.RequestOpened) -> None:
        if event.kind == "permission" and (slot := self._calls.get(event.call_id)):
            _change(slot, record, status="asking", preview=slot.entry.preview or event.detail)
        else:
            self._requests[event.id] = self._add(RequestEntry(*_place(record), event))

    def _on_settle(self, record: Record, event: requests.Settlement) -> None:
        if slot := self._requests.pop(event.id, None):
            _change(slot, record, settlement=event)

    def _on_note(self, record: Record, event: run.RunNoted) -> None:
        text = event.text.partition("\n")[2] if event.restates else event.text
        if text:
            self._notice(record, text, "note", event.level)

    def _on_erase(self, record: Record, event: TextErased) -> None:
        self._notice(record, describe_erasure(event.by, event.events, event.files), "run", "info")

    def _on_crash(self, record: Record, event: run.ActorCrashed) -> None:
        self._notice(record, f"Crashed: {event.error}", "run", "error", detail=event.traceback)

    def _on_undo(self, record: Record, event: files.FilesChanged) -> None:
        if event.cause == "undo":
            paths = [change.path for change in event.changes]
            text = f"Put back {count(len(paths), 'file')}: {some_names(paths)}."
            self._notice(record, text, "files", detail="\n".join(paths[10:]))

    def _tell_of_landing(self, record: Record, event: Event) -> None:
        level = "warning" if is_setback(event) else "info"
        output = getattr(event, "output", "")
        self._notice(record, describe_landing(event), "files", level, detail=output)

    def _on_end_job(self, record: Record, event: triggers.JobEnded) -> None:
        how = f"exit {event.exit_code}" if event.exit_code else event.status
        level = "info" if how == "ok" else "warning"
        self._notice(record, f"The background work of {event.call_id} ended: {how}.", "note", level)

    def _on_cancel_timer(self, record: Record, event: triggers.TimerCancelled) -> None:
        self._notice(record, f"Cancelled {event.id}.")

    def _on_resume(self, record: Record, event: run.RunResumed | run.RunForked) -> None:
        self._cut_all(record)
        for slot in chain(self._calls.values(), self._commands.values()):
            call = evolve(slot.entry, status=slot.halted or slot.entry.status)
            lost = stopped_status(call, "unknown") == "unknown"
            slot.halted = None
            _change(slot, record, status="unknown" if lost else call.status)
        if isinstance(event, run.RunForked):
            self._notice(record, f"Forked from {event.parent} at event {event.parent_seq}.", "run")
        elif not event.by_worker:
            self._notice(record, "Resumed.", "run")

    def _on_queue(self, record: Record, event: run.RunQueued) -> None:
        self._cut_all(record)

    def _on_conclude(self, record: Record, event: run.ProgramFinished) -> None:
        if event.outro:
            self._notice(record, event.outro, "outro")

    def _on_stop(self, record: Record, event: run.RunFinished) -> None:
        self._cut_all(record)
        parks = event.outcome == run.RunOutcome.WAITING
        for slot in chain(self._calls.values(), self._commands.values()):
            call, slot.halted = slot.entry, slot.halted or slot.entry.status
            status = stopped_status(call, "cancelled") if parks else "cancelled"
            _change(slot, record, status="unknown" if call.status == "unknown" else status)
            if call.status == "running" and status == "cancelled":
                self.ended += (slot.entry,)
        why = event.failure.message if event.failure else event.reason
        words, level = _ENDINGS[event.outcome]
        self._notice(record, f"{words}: {why}" if why else f"{words}.", "run", level)


_ENDINGS = {
    run.RunOutcome.SUCCESS: ("Finished", "info"),
    run.RunOutcome.FAILED: ("Failed", "error"),
    run.RunOutcome.ABORTED: ("Aborted", "warning"),
    run.RunOutcome.WAITING: ("Waiting", "warning"),
}


def _place(record: Record) -> tuple[int, str, str]:
    return record.seq, record.time, record.actor


def _change(slot: _Slot, record: Record, **changes: Json) -> None:
    slot.entry = evolve(slot.entry, **changes)
    slot.sources.append(record.seq)


def _print_to(slot: _Slot, record: Record, text: str) -> None:
    slot.entry = evolve(slot.entry, output=(slot.entry.output + text)[-PRINTED:])
    passing = (*slot.passing, (record.seq, len(text)))
    excess = sum(length for _, length in passing) - PRINTED
    while excess >= passing[0][1]:
        excess, passing = excess - passing[0][1], passing[1:]
    slot.passing = passing


_FOLDS = (
    folds_of(Transcript)
    | dict.fromkeys(LANDING_TOLD, Transcript._tell_of_landing)
    | dict.fromkeys(STEP_INTENTS, Transcript._begin_work)
    | dict.fromkeys(STEP_RESULTS, Transcript._end_work)
)
