"""What the web client draws: the projections of one run, sent as they change."""

from functools import cache
from itertools import pairwise

from markdown_it import MarkdownIt

from playbill_actors.runs.listing import LIVE, UpToDamage, status_of
from playbill_actors.runtime import clock
from playbill_events.agent import ModelWaiting
from playbill_events.base import Json
from playbill_events.codec import to_data
from playbill_events.requests import RequestOpened
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_projections.activity import Activity
from playbill_projections.changes import Changes
from playbill_projections.checks import Check, check_lines
from playbill_projections.entries import (
    AssistantEntry,
    Entry,
    NoticeEntry,
    RequestEntry,
    ToolEntry,
    call_subject,
    describe_answer,
)
from playbill_projections.patches import render
from playbill_projections.run_state import describe
from playbill_projections.text import count, head_and_tail, printable
from playbill_projections.transcript import Transcript
from playbill_projections.unmet import unmet_lines
from playbill_projections.view_fold import ViewFold
from playbill_projections.waits import seconds_left

ENTRIES = 400
TEXT = 60_000
"""Characters shown of any one text, but for a request: what is approved is shown whole."""
FILES = 300
UNMET = 100


class BrowserView:
    """One browser's view of a run. Its methods block."""

    def __init__(self, store: Store, info: RunInfo) -> None:
        self._store, self._info = store, info
        self._activity, self._view_fold = Activity(), ViewFold()
        self._transcript = Transcript(ENTRIES)
        self._changed_at, self._sound = 0, UpToDamage()
        self._shown: dict[str, Entry] = {}
        self._last: object = None

    def update(self, live: bool) -> dict[str, Json] | None:
        """The view at the head of the log, with only the entries that are new or changed.

        None if the browser has all of it.
        """
        run = self._activity.run
        info = self._store.run(self._info.uid) or self._info
        status = status_of(self._store, info)
        for record in self._sound(self._store.records(info, run.seq, info.head)):
            for fold in (self._activity, self._view_fold, self._transcript):
                fold.evolve(record)
            if record.event.TYPE in ("files.changed", "files.noted"):
                self._changed_at = record.seq
        if self._last == (now := (run.seq, status, live)):
            return None
        self._last, snapshot = now, self._view_fold.snapshot()
        stopped = status not in LIVE
        return {
            "state": describe(run) | {"status": status},
            "live": live,
            "steps": _safe(to_data(list(snapshot.outline))),
            "tasks": _safe(to_data(list(snapshot.tasks))),
            "pending": [_request(each.request) for each in run.pending.values()],
            "wait": _wait(snapshot.wait) if status == "running" else None,
            "checks": _checks(snapshot.checks),
            "unmet": unmet_lines(run.unmet.all, UNMET) if stopped else [],
            "changed_at": self._changed_at,
            "in_turn": status == "running" and bool(snapshot.working),
            "wants_message": self._activity.wants_message,
            "takes_input": self._activity.converses or (run.calls > 0 and status != "waiting"),
            "resumable": stopped
            and not self._sound.damage
            and status != "success"
            and not (status == "waiting" and run.pending),
            **self._entries(),
        }

    def _entries(self) -> dict[str, Json]:
        entries = self._transcript.entries
        if damage := self._sound.damage:
            notice = NoticeEntry(damage.seq or 0, "", "host", str(damage), "run", "error")
            entries = [*entries, notice]
        before, self._shown = self._shown, {_key(entry): entry for entry in entries}
        # A name goes above an entry only where one agent's work gives way to another's.
        turns = {_key(two) for one, two in pairwise(entries) if _interleaved(one, two)}
        changed = {
            key: _entry(entry) | {"speaker": entry.actor if key in turns else ""}
            for key, entry in self._shown.items()
            if before.get(key) is not entry
        }
        return {"keys": list(self._shown), "entries": changed}


def changed_files(store: Store, info: RunInfo) -> dict[str, Json]:
    """The run's net change to each file. It blocks."""
    changes = Changes()
    for record in store.records(info):
        changes.evolve(record)
    edits = changes.net(store.blob)
    files, notes = [], list(changes.caveats())
    for edit in edits[:FILES]:
        patch = render([edit])
        notes += patch.notes
        # The heading names the file already.
        body = patch.text[patch.text.find("\n@@") + 1 :]
        files += [to_data(stat) | {"text": body} for stat in patch.files]
    if len(edits) > FILES:
        notes.append(f"{count(len(edits) - FILES, 'more file')} changed: see `playbill diff`.")
    return {"files": _safe(files), "notes": _safe(notes)}


def _key(entry: Entry) -> str:
    return f"{entry.seq}:{entry.kind}:{entry.call_id if isinstance(entry, ToolEntry) else ''}"


def _interleaved(one: Entry, two: Entry) -> bool:
    own = isinstance(two, AssistantEntry | ToolEntry)
    return own and one.actor != two.actor and one.kind in ("user", "assistant", "tool")


def _entry(entry: Entry) -> dict[str, Json]:
    if isinstance(entry, RequestEntry):
        prompts = [question.prompt for question in entry.request.questions]
        answer = describe_answer(entry) if entry.settlement else ""
        return {"kind": entry.kind, "prompts": _safe(prompts), "answer": answer}
    data: dict[str, Json] = _safe(to_data(entry))
    if isinstance(entry, ToolEntry):
        data |= {"arguments": None, "subject": call_subject(entry.arguments, 200)}
    elif isinstance(entry, AssistantEntry):
        data |= {"text": None, "html": _markdown().render(data["text"])}
    return data


def _wait(wait: ModelWaiting | None) -> Json:
    return wait and {"model": printable(wait.model), "seconds": seconds_left(wait, clock.now())}


def _checks(checks: tuple[Check, ...]) -> Json:
    doubted = any(not (check.passed and check.current) for check in checks)
    return {"lines": check_lines(checks, 3), "doubted": doubted}


def _request(request: RequestOpened) -> dict[str, Json]:
    data: dict[str, Json] = to_data(request)
    for question in data["questions"]:
        question["prompt"] = printable(question["prompt"])
        question["labels"] = [printable(option) for option in question["options"]]
    return data | {"detail": printable(request.detail)}


def _safe(data: Json) -> Json:
    if isinstance(data, dict):
        return {key: _safe(value) for key, value in data.items()}
    if isinstance(data, list):
        return [_safe(value) for value in data]
    return printable(head_and_tail(data, TEXT)) if isinstance(data, str) else data


@cache
def _markdown() -> MarkdownIt:
    # An image would have the browser fetch an address of the model's choosing.
    return MarkdownIt("js-default", {"html": False}).disable("image")
