"""Folds a log into who changed which file, at whose request and with whose permission."""

import re
from collections.abc import Iterable, Iterator

from attrs import Factory

from playbill_events.agent import AgentPrompted, InputTaken, ModelCalled, ModelReplied
from playbill_events.base import HOST, Event, Record
from playbill_events.classes import define
from playbill_events.effects import HOOK, MODEL, TOOL
from playbill_events.files import FileChange, FilesBased, FilesChanged, FilesNoted, FileVersion
from playbill_events.landing import LandingFinished, LandingHandedBack, RunDiscarded
from playbill_events.program import ProgramLoaded
from playbill_events.run import InputReceived, RunForked, RunResumed, RunStarted
from playbill_events.tools import PermissionDecided
from playbill_events.trials import TrialScored
from playbill_projections.effects import Began, Effects, Ended
from playbill_projections.folding import folds_of
from playbill_projections.text import one_line
from playbill_projections.times import seconds
from playbill_projections.unrecorded import Origins
from playbill_projections.writings import UNKNOWN, Act, Doubt, Fact, Passage, Writing

WORDS = 600
"""Characters of a request, or of what an agent said."""

_BRINGS_IN = re.compile(
    r"\bgit\s+(?:-[cC]\s+\S+\s+|--\S+\s+)*(?:merge|pull|rebase|cherry-pick|revert|restore|am|reset"
    r"|stash\s+(?:pop|apply)|(?:checkout|switch)(?!\s+(?:-q\s+)?-[bBcC]\s))(?![\w-])"
)


@define
class _Agent:
    """What an agent was last asked, and has said since."""

    request: str = ""
    model: str = ""
    said: str = ""
    allowed_by: dict[str, None] = Factory(dict)


@define
class Writers:
    """Takes a run's whole history, a fork's inherited events included."""

    imported: int = 0
    """Events up to this one came from a bundle."""
    _run: str = ""
    _request: str = ""
    _workspace: str = ""
    _temporary: bool = False
    _base: FilesBased = FilesBased()
    _effects: Effects = Factory(Effects)
    _latest: dict[str, Began] = Factory(dict)
    """By owner, or by call id: the last effect to begin."""
    _origins: Origins = Factory(Origins)
    _agents: dict[str, _Agent] = Factory(dict)
    _inputs: dict[str, str] = Factory(dict)
    _permissions: dict[str, PermissionDecided] = Factory(dict)
    _facts: list[Fact] = Factory(list)
    _carried: int = 0
    """Where the facts about the present folder start."""
    _forked: bool = False
    _merging: bool = False
    """Whether `land --fix` has handed the run back, and the merged files are yet to follow."""

    def evolve(self, record: Record, following: Event | None) -> list[Fact]:
        """The facts that a record adds. What git did in an effect is noted `following` it."""
        start, event, unsure = len(self._facts), record.event, self._origins.unsure(record)
        match self._effects.evolve(record):
            case Began() as began:
                self._latest[getattr(event, "call_id", began.key[0])] = began
            case Ended(kind, key, began=Began() as began) if kind.goes_on(event):
                self._effects.open[key] = began
        if type(event) is FilesChanged:
            self._change(record, event, unsure, _moves_head(following))
        elif fold := _FOLDS.get(type(event)):
            fold(self, record, event)
        return self._facts[start:]

    def _on_start(self, record: Record, event: RunStarted) -> None:
        self._run = event.id
        self._enter(record, event)

    def _on_fork(self, record: Record, event: RunForked) -> None:
        self._run, self._forked = event.id, True

    def _on_resume(self, record: Record, event: RunResumed) -> None:
        before = self._folder()
        self._enter(record, event)
        if self._folder() != before or self._forked:
            # The files came along, and with them who wrote them.
            place = self._folder(), self._temporary
            facts, self._carried = self._facts[self._carried :], len(self._facts)
            self._facts += (
                fact._replace(folder=place[0], temporary=place[1])
                if isinstance(fact, Writing)
                else fact
                for fact in facts
                if not (self._forked and isinstance(fact, Passage))
            )
        self._forked = False

    def _enter(self, record: Record, event: RunStarted | RunResumed) -> None:
        workspace = event.settings.workspace if record.seq > self.imported else ""
        made = event.fresh or self._forked or bool(event.settings.origin)
        self._temporary = made or (self._temporary and workspace == self._workspace)
        self._workspace = workspace

    def _folder(self) -> str:
        return self._workspace.removesuffix(f"/{self._base.prefix}".rstrip("/"))

    def _on_load(self, record: Record, event: ProgramLoaded) -> None:
        self._request = event.message or event.description or event.name

    def _on_prompt(self, record: Record, event: AgentPrompted) -> None:
        agent = self._agents.setdefault(record.actor, _Agent())
        parent = self._agents.get(event.spec.parent)
        # A subagent's prompt is another agent's words, and the request is still the person's.
        agent.request = parent.request if parent else agent.request or event.text
        agent.said = ""

    def _on_receive(self, record: Record, event: InputReceived) -> None:
        asks = bool(event.source) and not event.id.startswith("job-")
        if asks and event.mode in ("submit", "inject"):
            self._inputs[event.id] = event.as_typed

    def _on_take(self, record: Record, event: InputTaken) -> None:
        if text := self._inputs.pop(event.id, ""):
            agent = self._agents.setdefault(record.actor, _Agent())
            agent.request, agent.said = text, ""

    def _on_call(self, record: Record, event: ModelCalled) -> None:
        self._agents.setdefault(record.actor, _Agent()).model = event.model

    def _on_reply(self, record: Record, event: ModelReplied) -> None:
        agent, message = self._agents.setdefault(record.actor, _Agent()), event.message
        if message.calls or event.stop == "partial" or not agent.said:
            agent.said = message.text.strip() or agent.said

    def _on_permit(self, record: Record, event: PermissionDecided) -> None:
        self._permissions[event.call_id] = event
        if event.granted and event.by != "free":
            self._agents.setdefault(record.actor, _Agent()).allowed_by[event.by] = None

    def _on_hand_back(self, record: Record, event: LandingHandedBack) -> None:
        self._merging = True

    def _on_base(self, record: Record, event: FilesBased) -> None:
        self._base = event
        if not self._merging:
            self._facts += self._writings(record, record, event.uncommitted, "other", "")

    def _on_note(self, record: Record, event: FilesNoted) -> None:
        began = self._effect_of(record.actor, "")
        if began and record.actor != HOST and _moves_head(event):
            times = seconds(began.record.time), seconds(record.time)
            self._facts.append(Passage(self._run, "committed", *times))

    def _on_end(self, record: Record, event: LandingFinished | RunDiscarded | TrialScored) -> None:
        """The try of an eval is thrown away once it is scored."""
        time, landed = seconds(record.time), isinstance(event, LandingFinished)
        self._facts.append(Passage(self._run, "landed" if landed else "discarded", time, time))

    def _change(self, record: Record, event: FilesChanged, doubt: Doubt, moved: bool) -> None:
        if self._merging:
            # The log has them as changes to the branch, but they were made from the run's files.
            merged, self._merging = (
                self._writings(record, record, event.changes, "other", ""),
                False,
            )
            self._facts += (each._replace(before=UNKNOWN) for each in merged)
            return
        # The host's effects are the commands that a person types after `!`, and its hooks.
        typed = record.actor == HOST and HOOK.key(HOST, event) not in self._effects.open
        if event.cause != "effect" or typed:
            by = "undo" if event.cause == "undo" else "other"
            self._facts += self._writings(record, record, event.changes, by, "")
            return
        began = self._effect_of(record.actor, event.call_id)
        act = self._act(record, began)
        command = _command_of(began)
        if _BRINGS_IN.search(command) or (moved and "commit" not in command):
            doubt = doubt or "git"
        if event.shared and any(owner == HOST for owner, _ in self._effects.open):
            doubt = doubt or "person"
        intent = began.record if began else record
        self._facts += [act, *self._writings(intent, record, event.changes, "run", doubt)]

    def _effect_of(self, actor: str, call_id: str) -> Began | None:
        if call_id:
            return self._latest.get(call_id)
        running = [began for (owner, _), began in self._effects.open.items() if owner == actor]
        return running[-1] if running else self._latest.get(actor)

    def _act(self, record: Record, began: Began | None) -> Act:
        intent, actor = began.record if began else record, record.actor
        agent = self._agents.get(actor) or _Agent()
        permission = self._permissions.get(getattr(intent.event, "call_id", ""))
        by, rule = (permission.by, permission.reason) if permission else ("", "")
        if began and began.kind.name == "merge":
            # What an item does in its own copy is known only as a whole.
            inside = (each for path, each in self._agents.items() if path.startswith(f"{actor}/"))
            agent = next(inside, agent)
            by = ", ".join(agent.allowed_by)
        elif began and began.kind not in (TOOL, MODEL) and not permission:
            by = "a hook" if began.kind is HOOK else "the program"
        words = (_call_of(began), agent.request or self._request, agent.model, agent.said, by, rule)
        return Act(self._run, intent.seq, intent.time, actor, *(one_line(w, WORDS) for w in words))

    def _writings(
        self, intent: Record, record: Record, changes: Iterable[FileChange], by: str, doubt: Doubt
    ) -> Iterator[Writing]:
        base, times = self._base, (seconds(intent.time), seconds(record.time))
        who = self._run, intent.seq, *times, by, doubt
        where = self._folder(), self._temporary, base.branch, base.revision or ""
        for change in changes:
            before = UNKNOWN if record.event is base else _blob(change.before)
            digest = change.after.digest if change.after else ""
            what = base.prefix + change.path, before, _blob(change.after), digest
            yield Writing._make((*who, *what, *where))


_FOLDS = folds_of(Writers)


def _blob(version: FileVersion | None) -> str:
    if version is None or version.mode == "link":
        return ""
    return version.content.id if version.content else UNKNOWN


def _moves_head(event: Event | None) -> bool:
    heads = event.heads if isinstance(event, FilesNoted) else ()
    return any(head.before[1] != head.after[1] for head in heads)


def _command_of(began: Began | None) -> str:
    aimed = began.aim[1] if began and began.kind is not MODEL else ""
    return str(aimed.get("command", "")) if isinstance(aimed, dict) else aimed


def _call_of(began: Began | None) -> str:
    if began is None:
        return ""
    if began.kind is MODEL:
        return "a turn of the vendor's CLI"
    if began.kind.name == "merge":
        return f"the merge of {began.key[0]}"
    name, aimed = began.aim
    path = aimed.get("path") if isinstance(aimed, dict) else None
    return f"{name or began.kind.name} {_command_of(began) or path or ''}"
