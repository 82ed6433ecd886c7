"""The runner's state, as a fold of the run's events. It fills in no template."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from attrs import asdict, evolve

from playbill_actors.programs.language.model import Program, Step, StepForms
from playbill_actors.programs.language.parse import parse_all
from playbill_actors.programs.prelude import with_preludes
from playbill_actors.runner.node import BAD, GAVE_UP, Frame, Node, StepOutcome, Tree
from playbill_actors.runner.results import command_fields, result_of
from playbill_actors.runner.secrecy import Secrecy, names_in, tokens_in
from playbill_events import program as events
from playbill_events.agent import AgentFinished, AgentPrompted, ModelFailed, ModelReplied
from playbill_events.base import Event, Record
from playbill_events.behaviour import Change
from playbill_events.effects import STEP_INTENTS, STEP_RESULTS
from playbill_events.errors import UsageError
from playbill_events.files import FileChange, FilesChanged, MergeFinished
from playbill_events.program import PROGRAM
from playbill_events.requests import (
    ANSWERS_FILE,
    RequestAnswered,
    RequestClosed,
    RequestOpened,
    Settlement,
)
from playbill_events.run import (
    InputReceived,
    ProgramFinished,
    RunConfigured,
    RunForked,
    RunResumed,
    RunStarted,
)
from playbill_events.tries import AgentReplaced, TryKept, TryMeasured
from playbill_projections.checks import FEEDBACK, last_words
from playbill_projections.run_state import RunState
from playbill_projections.text import head_and_tail

_WORK = (*STEP_INTENTS, events.ReportStarted, events.StepMerging)


class ProgramState:
    """Where a program stands: its tree of steps, and what each awaits.

    Folds in place. Until a `ProgramLoaded` there is nothing to decide.
    """

    def __init__(self, run: RunState, kinds: StepForms) -> None:
        self.run, self._kinds = run, kinds
        self.loaded: events.ProgramLoaded | None = None
        self.programs: tuple[Program, ...] = ()
        nothing = Frame(Program("", "", ()), {})
        self.tree = Tree(Node(Step(PROGRAM, "program"), PROGRAM, None, nothing, started=True))
        self.entered = False
        self.project: dict[str, str] | None = None
        self.secrecy = Secrecy()
        self.finished = False
        self.flying: dict[str, Node] = {}
        """The nodes that await a result, by path."""
        self.reports: list[events.ReportFinished] = []
        self.last_prompt: tuple[str, AgentPrompted] | None = None
        """The agent to which a follow-up goes."""
        self.followed: set[str] = set()
        self.until = ""
        """The run's `--until` when an agent last finished. A new one calls for a follow-up."""
        self.abandoned: list[str] = []
        """Requests of steps that a replaced program no longer has."""
        self.generated: set[str] = set()
        """Files that the program's own commands made, such as a test run's caches."""
        self.consents: dict[str, str | None] = {}
        """By path, the effect that a person has just allowed a fork to start; None for a no."""
        self.agents_by_step: dict[str, str] = {}
        """The agent that each step last had. That of a try counts once it is kept."""
        self.kept: set[str] = set()
        """The agents of the tries that were kept."""
        self._tries: Counter[str] = Counter()
        self._agents: dict[str, Node] = {}
        self._guards: dict[str, Node] = {}
        self._asking: dict[str, str] = {}

    @property
    def working(self) -> bool:
        """Whether an effect of the runner's own is in flight."""
        return any(isinstance(node.open_effect, _WORK) for node in self.flying.values())

    @property
    def messages(self) -> list[InputReceived]:
        """Those of a person's that wait for an agent."""
        return [m for m in self.run.inputs.values() if m.mode in ("submit", "inject") and not m.to]

    @property
    def held_to(self) -> Node | None:
        """The step whose `until` and `protect` hold for a follow-up."""
        node = self.node_at(self.last_prompt[1].step) if self.last_prompt else None
        if node is None or "[" in node.path or not self.run.has(Change.FOLLOW_UP_HELD_TO_STEP):
            return None
        return node.follows or node

    def follow_up(self, name: str) -> Step:
        step = Step(name, "follow-up", self._kinds["agent"], title="Follow-up")
        if (held_to := self.held_to) is None:
            return step
        own, attempts = held_to.step, held_to.attempts if held_to.step.until else 1
        return evolve(
            step, until=own.until, attempts=attempts, timeout=own.timeout, protect=own.protect
        )

    def node_at(self, path: str) -> Node | None:
        return self.tree.root if path == PROGRAM else self.tree.nodes.get(path)

    def evolve(self, record: Record) -> None:
        kind = type(record.event)
        if fold := _RUN_FOLDS.get(kind):
            fold(self, record, record.event)
        elif (step_fold := _STEP_FOLDS.get(kind)) and (node := self._node_for(record)):
            node.seq = node.seq if kind is events.StepFinished else record.seq
            step_fold(self, node, record.event)

    def _node_for(self, record: Record) -> Node | None:
        if isinstance(record.event, Settlement) and (path := self._asking.pop(record.event.id, "")):
            return self.node_at(path)
        if isinstance(record.event, RequestOpened) and self.node_at(record.actor):
            self._asking[record.event.id] = record.actor
        follows_up = record.actor.startswith(events.FOLLOW_UP) and "[" not in record.actor
        if follows_up and type(record.event) is events.StepStarted:
            root, step = self.tree.root, self.follow_up(record.actor)
            node = root.active[record.actor] = self.tree.adopt(root, step)
            node.step, node.follows = step, self.held_to
            root.outcome = None
            self.followed.update(self.run.inputs)
            self.until = self.run.settings.until
            return node
        return self.node_at(record.actor)

    def _load(self, record: Record, event: events.ProgramLoaded) -> None:
        try:
            self.loaded, self.programs = event, with_preludes(parse_all(event, self._kinds))
        except UsageError as error:
            # The file was checked as it is on disk, but runs as the log has it.
            for name in names_in([each.text for each in event.sources]):
                hint = f"The value of the secret {name} is a word in the file. Change one of them."
                raise UsageError(f"{error} {hint}") from None
            raise
        self.entered = self.finished = False
        self.secrecy.grant([event.inputs, event.overlay, [each.text for each in event.sources]])
        self._revive()
        self.reports = []
        if self.tree.root.called:
            self.tree.rebind(self.tree.root, self.programs)
            self.tree.doubt_gates(self.tree.root)
        for path, node in list(self.flying.items()):
            if self.node_at(path) is not node:
                self.abandoned += (
                    [node.open_effect.id] if isinstance(node.open_effect, RequestOpened) else []
                )
                self._close_effect(node)

    def _configure(self, record: Record, event: RunStarted | RunResumed | RunConfigured) -> None:
        self.secrecy.grant(event.settings.flags)

    def _resume(self, record: Record, event: RunResumed) -> None:
        self._configure(record, event)
        self.secrecy.forget()
        if self.finished:
            self._repeat()
            self._revive()
            self.reports = [] if any(each.error for each in self.reports) else self.reports
        self.finished = False
        stack = [self.tree.root]
        while stack:
            node = stack.pop()
            node.stale = node.inspected is not None
            stack += node.active.values()
        if event.merged_onto:
            self._take_again()

    def _repeat(self) -> None:
        if self.tree.repeat():
            self.reports = []

    def _take_again(self) -> None:
        """The files have been merged with another commit, so no verdict on them stands."""
        self.until = ""
        self.tree.doubt_gates(self.tree.root)
        for node in list(self.flying.values()):
            if isinstance(request := node.open_effect, RequestOpened) and request.kind == "gate":
                self.abandoned.append(request.id)
                self._close_effect(node)
        self.tree.doubt_checks(self.tree.root)

    def _fork(self, record: Record, event: RunForked) -> None:
        self.consents.clear()

    def _revive(self) -> None:
        root = self.tree.root
        if root.outcome and root.outcome.status in BAD:
            if self.run.has(Change.LAST_FAILED_CHECK_IS_SHOWN):
                self._remember_last_attempts()
            self.tree.revive(root)
            self.reports = []

    def _remember_last_attempts(self) -> None:
        """A step that ran out of attempts starts again from its last one, as a retry would."""
        for node in self.tree.nodes.values():
            if (end := node.ended) and end.step == node.path and end.reason.startswith(GAVE_UP):
                reason = end.reason.partition(". ")[2]
                last_line = last_words(node.check) if node.check else ""
                self._remember(node, reason.removesuffix(last_line))
                node.gave_up_on = node.complaint

    def _conclude(self, record: Record, event: ProgramFinished) -> None:
        self.finished = True
        self.consents.clear()

    def _detect(self, record: Record, event: events.ProjectDetected) -> None:
        self.project = asdict(event)

    def _prompt(self, record: Record, event: AgentPrompted) -> None:
        if not (event.step and (node := self.node_at(event.step))):
            return
        self._agents[record.actor] = node
        self._open_effect(node, event)
        if event.spec.contest == "judge":
            node.judge = record.actor
        else:
            self._assign(node, record.actor, event)

    def _assign(self, node: Node, agent: str, event: AgentPrompted) -> None:
        node.agent, node.prompted, self.agents_by_step[node.path] = agent, event, agent
        node.gave_up_on, node.messages, node.replaced = "", (), False
        if node.step.protect:
            self._guards[node.path] = node
        # A reviewer is no one to follow up with, if there is an agent that can act.
        acts = not event.spec.rules.read_only
        alone = "[" not in node.path if agent in self.kept else "[" not in agent
        if alone and (acts or not self.last_prompt or self.last_prompt[1].spec.rules.read_only):
            self.last_prompt = agent, event

    def _replace(self, record: Record, event: AgentReplaced) -> None:
        node = self._agents.pop(record.actor)
        self._close_effect(node)
        node.started, node.replaced, node.attempt = False, True, 1

    def _measure(self, node: Node, event: TryMeasured) -> None:
        node.measured = event

    def _keep(self, node: Node, event: TryKept) -> None:
        node.kept, node.judge, node.model_failed = node.children[event.item], "", False

    def _go_on_as(self, node: Node, kept: Node) -> None:
        """A try has been merged, so its agent, its answer and its check are the step's."""
        assert kept.prompted
        spec, outer = kept.prompted.spec, next((n.folder for n in node.lineage() if n.folder), "")
        folder = spec.dir.replace(kept.folder, outer, 1)
        if spec.dir.startswith(kept.folder) and not outer:
            folder = folder.removeprefix("/")
        spec = evolve(spec, dir=folder, contest="")
        self.kept.add(kept.agent)
        self._assign(node, kept.agent, evolve(kept.prompted, spec=spec, step=node.path))
        node.ending, node.check, node.attempt = kept.ending, kept.check, kept.attempt
        if node.step.continues and (earlier := node.frame.find(node.step.continues)):
            earlier.agent, earlier.prompted = node.agent, node.prompted

    def _hear_model(self, record: Record, event: ModelFailed | ModelReplied) -> None:
        if node := self._agents.get(record.actor):
            node.model_failed = isinstance(event, ModelFailed)

    def _hear_agent(self, record: Record, event: AgentFinished) -> None:
        if (node := self._agents.pop(record.actor, None)) and node.open_effect:
            node.ending, node.seq, self.until = event, record.seq, self.run.settings.until
            node.model_failed &= event.status == "failed"
            self._close_effect(node)

    def _change(self, record: Record, event: FilesChanged) -> None:
        if event.cause != "effect":
            self.tree.doubt_gates(self.tree.root)
        for node in self.tree.root.active.values():
            node.wrote |= event.cause == "effect" and bool(event.changes)
        by_command = event.cause == "effect" and not event.shared and record.actor in self.flying
        if by_command and not isinstance(self.flying[record.actor].open_effect, events.StepMerging):
            self.generated.update(each.path for each in event.changes if each.before is None)
        for node in self._guards.values():
            own = event.cause == "effect" and node.ended is None
            own &= record.actor == node.path or f"{record.actor}/".startswith(f"{node.agent}/")
            for change in event.changes:
                if event.cause == "outside":
                    node.touched.pop(change.path, None)
                elif own or change.path in node.touched:
                    before = node.touched.pop(change.path, change).before
                    if (before and before.digest) != (change.after and change.after.digest):
                        node.touched[change.path] = FileChange(change.path, before, change.after)

    def _open_effect(self, node: Node, event: Event) -> None:
        node.open_effect, self.flying[node.path] = event, node
        self.consents.pop(node.path, None)

    def _close_effect(self, node: Node) -> Event | None:
        self.flying.pop(node.path, None)
        open_effect, node.open_effect = node.open_effect, None
        return open_effect

    def _enter(self, node: Node, event: events.ProgramEntered) -> None:
        if node.called:
            # Items hold the same table, so a replaced program's inputs reach them too.
            node.called.inputs.clear()
            node.called.inputs.update(event.inputs)
        else:
            caller = node if node.parent else None
            node.called = Frame(self.programs[node.step.link], dict(event.inputs), caller=caller)
        self.entered, node.outdated = True, False
        self.tree.refill(node)

    def _leave(self, node: Node, event: events.ProgramLeft) -> None:
        node.ending = event

    def _start(self, node: Node, event: events.StepStarted) -> None:
        node.started, node.attempts = True, event.attempts
        node.items, node.parallel, node.isolated = event.items, event.parallel, event.isolated
        node.contest = event.contest
        if node.contest:
            node.messages += tuple(each for each in self.messages if each not in node.messages)
        if node.rival is not None:
            self._tries[node.path] += 1
            node.edition = f"-{self._tries[node.path]}" if self._tries[node.path] > 1 else ""
        self._open(node)

    def _open(self, node: Node) -> None:
        if node.items is not None or node.steps:
            self.tree.refill(node)

    def _retry(self, node: Node, event: events.StepRetried) -> None:
        self._remember(node, event.reason)
        self.tree.clear(node)
        node.attempt = event.attempt
        self._open(node)

    def _remember(self, node: Node, reason: str) -> None:
        checked = command_fields(node.check) if node.check else {}
        own = {key: value for key, value in result_of(node).items() if key != "previous"}
        node.previous = checked | own | {"check": checked, "attempt": node.attempt}
        output = head_and_tail(checked.get("output", ""), FEEDBACK)
        node.complaint = f"{reason} Its output:\n\n{output}" if output else reason

    def _finish(self, node: Node, event: events.StepFinished) -> None:
        self._close_effect(node)
        self.consents.pop(node.path, None)
        cause = node.outcome if node.outcome and node.outcome.status == event.status else None
        if cause is None or not cause.step:
            cause = StepOutcome(event.status, event.reason, node.path, node.seq or self.run.seq)
        if event.status not in BAD:
            self._guards.pop(node.path, None)
        self.tree.end(node, cause)
        if node.path.startswith(events.FOLLOW_UP):
            self._repeat()

    def _isolate(self, node: Node, event: events.StepIsolated) -> None:
        node.folder = event.folder
        if event.error:
            node.outcome, node.active = StepOutcome("failed", event.error), {}

    def _merge(self, node: Node, event: MergeFinished) -> None:
        self._close_effect(node)
        node.merged = True
        if event.message:
            node.outcome = StepOutcome("failed", event.message)
        elif node.rival is not None:
            self._go_on_as(node.whole, node)

    def _print(self, node: Node, event: events.CommandPrinted) -> None:
        node.printed += event.text

    def _end_work(self, node: Node, event: Any) -> None:
        started, node.printed = self._close_effect(node), ""
        if isinstance(event, events.CommandFinished):
            self.secrecy.granted.update(tokens_in(event.output))
        checking = isinstance(started, events.CommandStarted) and started.purpose == "check"
        if event.status == "unknown":
            output = STEP_RESULTS[type(event)].output(event)
            node.interrupted = None if checking or node.step.idempotent else output
        elif checking:
            node.check = event
        else:
            node.ending = event

    def _report(self, node: Node, event: events.ReportFinished) -> None:
        self._close_effect(node)
        self.reports.append(event)

    def _inspect(self, node: Node, event: events.GateInspected) -> None:
        if node.inspected and node.inspected.digest != event.digest:
            node.ending = None
        node.inspected, node.stale = event, False

    def _settle(self, node: Node, event: Settlement) -> None:
        request = node.open_effect
        if not isinstance(request, RequestOpened) or request.id != event.id:
            return
        self._close_effect(node)
        if isinstance(event, RequestClosed) and event.reason == "withdrawn":
            return
        if request.kind == "permission":
            approved = isinstance(event, RequestAnswered) and event.approved
            self.consents[node.path] = request.detail if approved else None
            return
        if isinstance(event, RequestClosed):
            if event.reason == "cancelled" or request.parks:
                node.outcome = StepOutcome("aborted", "The request was closed without an answer.")
                return
        else:
            self.secrecy.hear(request, event)
        given = event if isinstance(event, RequestAnswered) else RequestAnswered(event.id)
        if request.kind == "interrupted":
            node.interrupted = None
            node.outcome = _AFTER_INTERRUPTION.get(str(given.values.get(request.questions[0].id)))
        elif request.kind == "gate":
            node.ending = event
            # An answer that was given in advance comes at once, and from nobody who saw the files.
            shown = given.approved and given.by != ANSWERS_FILE
            node.stale |= shown and self.run.has(Change.APPROVAL_IS_CHECKED)
        elif request.step:  # A question that is only asked again, for its secret, names no step.
            defaults = {question.id: question.default for question in request.questions}
            node.ending = evolve(given, values=defaults | given.values)


_AFTER_INTERRUPTION = {
    "skip": StepOutcome("skipped", "It was interrupted, and the answer was to skip it."),
    "fail": StepOutcome("failed", "It was interrupted, and the answer was to fail it."),
}
_RUN_FOLDS: dict[type, Callable[[ProgramState, Record, Any], None]] = {
    RunStarted: ProgramState._configure,
    RunConfigured: ProgramState._configure,
    RunForked: ProgramState._fork,
    RunResumed: ProgramState._resume,
    events.ProgramLoaded: ProgramState._load,
    events.ProjectDetected: ProgramState._detect,
    ProgramFinished: ProgramState._conclude,
    AgentPrompted: ProgramState._prompt,
    ModelFailed: ProgramState._hear_model,
    ModelReplied: ProgramState._hear_model,
    AgentFinished: ProgramState._hear_agent,
    AgentReplaced: ProgramState._replace,
    FilesChanged: ProgramState._change,
}
_STEP_FOLDS: dict[type, Callable[[ProgramState, Node, Any], None]] = {
    events.ProgramEntered: ProgramState._enter,
    events.ProgramLeft: ProgramState._leave,
    events.StepStarted: ProgramState._start,
    events.StepRetried: ProgramState._retry,
    events.StepFinished: ProgramState._finish,
    events.StepIsolated: ProgramState._isolate,
    events.StepMerging: ProgramState._open_effect,
    MergeFinished: ProgramState._merge,
    TryMeasured: ProgramState._measure,
    TryKept: ProgramState._keep,
    **dict.fromkeys(STEP_INTENTS, ProgramState._open_effect),
    events.CommandPrinted: ProgramState._print,
    **dict.fromkeys(STEP_RESULTS, ProgramState._end_work),
    events.ReportStarted: ProgramState._open_effect,
    events.ReportFinished: ProgramState._report,
    events.GateInspected: ProgramState._inspect,
    RequestOpened: ProgramState._open_effect,
    RequestAnswered: ProgramState._settle,
    RequestClosed: ProgramState._settle,
}
