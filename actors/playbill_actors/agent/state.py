"""An agent's state, as a fold of its events."""

from copy import deepcopy

from attrs import Factory, evolve

from playbill_actors.agent.cli_conversation import CliConversation
from playbill_actors.agent.conversation import BriefMeasure, Conversation
from playbill_actors.agent.guidance import Guidance
from playbill_actors.agent.known import Known
from playbill_actors.agent.ladder import Ladder, Repairs
from playbill_actors.agent.loops import Repetition
from playbill_actors.agent.outages import ModelHealth, Outage, fallback_binding
from playbill_actors.agent.signals import MARKED_LINE
from playbill_actors.agent.trimming import Trimming
from playbill_actors.agent.turn import CallState, Turn
from playbill_actors.agent.typed_commands import message_of
from playbill_actors.agent.until import Checking
from playbill_actors.commands.names import split_call
from playbill_actors.credentials.vendors import backend_of, is_added
from playbill_actors.hooks.rounds import AgentHooks, Round
from playbill_actors.models.repairing import EDITS, edited
from playbill_actors.triggers.background import Background
from playbill_events.agent import (
    AgentBriefed,
    AgentFinished,
    AgentPrompted,
    AgentSignalled,
    AgentTold,
    AnswerChecked,
    BatchCounted,
    ContextCleared,
    ContextCompacted,
    ContextTrimmed,
    InputTaken,
    ModelCalled,
    ModelFailed,
    ModelLinked,
    ModelReplied,
    ModelSwitched,
    ModelWaiting,
    ModelWoke,
    PromptExpanded,
    TurnCancelled,
    TurnFinished,
)
from playbill_events.base import Event
from playbill_events.behaviour import Change
from playbill_events.classes import define, frozen
from playbill_events.hooks import HookFinished
from playbill_events.messages import AssistantMessage, ToolResult, Usage, UserMessage
from playbill_events.program import CommandStarted
from playbill_events.repairs import Repair, RequestRepaired
from playbill_events.requests import RequestClosed, RequestOpened, Settlement
from playbill_events.settings import AgentSpec, Binding, Budget, Rules
from playbill_events.tools import (
    FileSeen,
    PermissionDecided,
    ToolFinished,
    ToolInspected,
    ToolPrinted,
    ToolRefused,
    ToolStarted,
)
from playbill_projections.folding import folds_of
from playbill_projections.run_state import RunState


@frozen
class _Unscreened:
    """A message that hooks have yet to pass, and how things stood before it."""

    round: Round
    message: UserMessage
    is_prompt: bool
    task: str
    owed_reply: bool
    turn: Turn | None


@define
class AgentState:
    """All that `decide` knows of one agent."""

    path: str
    run: RunState
    parent: "AgentState | None" = None
    spec: AgentSpec = AgentSpec()
    finished: AgentFinished | None = None
    first_message: str = ""
    """The person's own words, if the run began with some. A program's prompts call no command."""

    brief: AgentBriefed | None = None
    briefed_for: object = None
    brief_is_old: bool = False
    """Whether the agent has been resumed, or prompted again, since it was briefed."""
    brief_digest: str = ""
    brief_tokens: int = 0
    measure: BriefMeasure = Factory(BriefMeasure)
    conversation: Conversation = Factory(Conversation)
    task: str = ""
    """The latest prompt, which is all that compaction kept under its old rule."""
    known: Known = Factory(Known)
    background: Background = Factory(Background)
    repairs: Repairs = Factory(Repairs)
    compacted: bool = False
    compacted_to: int = 1
    trimming: Trimming = Factory(Trimming)
    notes_seen: int = 0
    guidance: Guidance = Factory(Guidance)

    turn: Turn | None = None
    last_turn: TurnFinished | None = None
    owes_reply: bool = False
    calling: ModelCalled | None = None
    called: Binding = Binding()
    """Whom the last call went to, whatever the settings have become since."""
    calls: dict[str, CallState] = Factory(dict)
    signals: list[AgentSignalled] = Factory(list)
    text: str = ""
    checked: AnswerChecked | None = None
    replies: int = 0
    repetition: Repetition = Factory(Repetition)
    checking: Checking = Factory(lambda self: Checking(self.run), takes_self=True)
    files: dict[str, FileSeen] = Factory(dict)
    """Each file that it has read or written, as it last saw it."""
    hooks: AgentHooks = Factory(lambda self: AgentHooks(self.run), takes_self=True)
    _unscreened: _Unscreened | None = None
    _blocked_prompt: UserMessage | None = None
    """A step's work is not done without its prompt, so a resume puts that to the hooks again."""

    cli: CliConversation = Factory(CliConversation)
    usage: Usage = Usage()
    model_calls: int = 0
    since: float = 0.0
    budget_request: str | None = None
    stopped_under: Budget | None = None
    batch: BatchCounted | None = None
    """The count that its next model call is held to."""

    health: ModelHealth = Factory(ModelHealth)
    fallback: tuple[Binding, str] | None = None
    """The model that it was given, and the one that stands in for it."""

    @property
    def binding(self) -> Binding:
        """The model that it calls."""
        chosen, settings = self.chosen, self.run.settings
        if self.fallback and self.fallback[0] == chosen and self.fallback[1] in settings.fallbacks:
            return fallback_binding(self.fallback[1], settings.binding)
        return chosen

    @property
    def models(self) -> list[Binding]:
        """Those that it may call, in order of preference."""
        chosen, settings = self.chosen, self.run.settings
        others = (model for model in settings.fallbacks if model != chosen.model)
        return [chosen, *(fallback_binding(model, settings.binding) for model in others)]

    @property
    def waiting(self) -> ModelWaiting | None:
        """A wait for one model is over when the person chooses another."""
        outage = self.turn.outage if self.turn else None
        return outage.wait if outage and outage.wait and outage.waits_for == self.binding else None

    @property
    def chosen(self) -> Binding:
        """A model of its own follows the run to a new endpoint, unless it named one itself.

        In an imported run, only the run's present endpoint counts: the key goes with each call.
        """
        run, own, shared = self.run, self.spec.binding, self.run.settings.binding
        own = (self.turn and self.turn.binding) or own
        if own is None:
            return shared
        backend = backend_of(own.model)
        # An address that came without a model may be a project's, which no cloud or gateway takes.
        served = backend_of(shared.model) == backend if shared.model else not is_added(backend)
        if run.imported or (served and own.base_url in run.endpoints):
            return evolve(own, base_url=shared.base_url if served else None)
        return own

    @property
    def effort(self) -> str:
        effort = self.spec.effort or self.run.settings.effort
        return "" if effort == "default" else effort

    @property
    def needs_effort(self) -> bool:
        """Whether the effort was chosen for the model that it calls, and not for another."""
        meant = self.chosen if self.spec.effort else self.run.settings.binding
        return self.binding.model == meant.model

    @property
    def trial(self) -> tuple[Repair, ...]:
        """The repairs that its next call tries."""
        ladder = self.turn.ladder if self.turn else None
        return (
            ladder.trial if ladder and ladder.trial and ladder.model == self.binding.model else ()
        )

    @property
    def rules(self) -> Rules:
        return self.run.settings.rules + self.spec.rules + self.granted

    @property
    def granted(self) -> Rules:
        """What the command of the turn under way allows, also to its subagents."""
        if self.parent:
            return self.parent.granted
        return self.turn.granted if self.turn else Rules()

    @property
    def circumstances(self) -> object:
        """What a brief is made from; when it changes, the agent is briefed anew."""
        run = self.run.settings
        place = (run.workspace, run.sandbox, run.trusted, run.skills, run.rules.read_only)
        return self.binding, self.spec, place, run.until, run.python_tools, run.rules.accept_edits

    @property
    def place(self) -> str:
        # A vendor's conversation is a file on one machine, and only one run may add to it.
        return f"{self.run.uid}:{self.run.settings.workspace}"

    @property
    def vendor_conversation(self) -> str | None:
        return self.cli.name_in(self.binding, self.place)

    @property
    def working(self) -> bool:
        """Whether an effect of its own is in flight. A call that waits for an answer is not."""
        return bool(self.calling) or self.acting

    @property
    def acting(self) -> bool:
        """Whether a tool call, a check or a hook is in flight."""
        return bool(self.checking.running or self.hooks.running) or any(
            state.started and not state.result and state.inspected.mode != "agent"
            for state in self.calls.values()
            if state.inspected and (state.settlement or not state.request)
        )

    def evolve(self, event: Event) -> None:
        self.guidance.evolve(event)
        self.known.evolve(event)
        self.hooks.evolve(event)
        if (fold := _FOLDS.get(type(event))) is not None:
            fold(self, event)
        self.repetition.evolve(event)
        self.checking.evolve(event)

    def take_after(self, other: "AgentState") -> None:
        """Start with the conversation of an agent that has no call open."""
        self.conversation = other.conversation.copy()
        self.known, self.guidance = deepcopy(other.known), deepcopy(other.guidance)
        self.trimming, self.files = deepcopy(other.trimming), dict(other.files)
        self.compacted, self.compacted_to = other.compacted, other.compacted_to
        self.replies, self.notes_seen = other.replies, other.notes_seen

    def distrust(self) -> None:
        """Judge unfinished calls anew, and repeat none: their events may be a stranger's."""
        self.cli.unlink()
        if self.turn:
            self.turn.granted, self.turn.binding, self.turn.unexpanded = Rules(), None, None
        self.hooks.drop_due()
        self.hooks.expect([state.call for state in self.calls.values() if not state.started])
        for call_id, state in self.calls.items():
            if state.started:
                state.imported = True
            elif not state.result:
                self.calls[call_id] = CallState(state.call)

    def inspect_again(self) -> None:
        """The run has a folder of its own, so what its waiting calls touch may have changed."""
        for state in self.calls.values():
            if not (state.started or state.result):
                state.inspected = None
            elif state.inspected and state.inspected.parent_folder:
                state.imported = True

    def judge_again(self) -> None:
        """A policy has come since. No earlier permission stands, and no call is made again."""
        for state in self.calls.values():
            if state.started:
                state.imported = True
            elif not state.result:
                state.inspected = state.permission = None

    def _hear(self, message: UserMessage) -> None:
        self.conversation.add(message)
        self.turn = self.turn or Turn()
        self.owes_reply, self.checked, self.turn.must_nudge = True, None, False
        self.turn.blocked = ""

    def _screen(self, message: UserMessage, subject: str = "") -> None:
        """Note a person's message, or with no `subject` a prompt, that is about to be heard."""
        if self.spec.parent or self.spec.contest == "judge":
            return
        if self.hooks.reach(owed := Round("message", subject, text=message.text)):
            before = self.task, self.owes_reply, self.turn and evolve(self.turn)
            self._unscreened = _Unscreened(owed, message, not subject, *before)

    def _take_back(self, why: str) -> None:
        """No model has seen the message, and none will."""
        assert self.turn
        if (held := self._unscreened) is None:
            return
        self._unscreened, self.task, self.owes_reply = None, held.task, held.owed_reply
        self.conversation = self.conversation.changed_to(self.conversation.messages[:-1])
        del self.known.requests[-1:]
        self.turn.blocked = held.turn.blocked if held.turn else why
        self.turn.must_nudge = bool(held.turn and held.turn.must_nudge)
        self.turn.unexpanded = held.turn.unexpanded if held.turn else None
        if held.is_prompt and not self.spec.converse:
            self._blocked_prompt = held.message

    def _on_hooked(self, event: HookFinished) -> None:
        self.files |= {file.path: file for file in event.seen}
        if event.on == "message" and (held := self._unscreened):
            if held.round.blocked:
                self._take_back(held.round.blocked)
            elif not held.round.next(self.run.settings.hooks):
                self._unscreened = None
        elif event.on == "before_tool" and (state := self.calls.get(event.subject)):
            state.permission = None
            if event.arguments is not None:
                self.calls[event.subject] = CallState(evolve(state.call, arguments=event.arguments))

    def _hear_person(self, message: UserMessage) -> None:
        self._hear(message)
        assert self.turn
        self.turn.unexpanded = message if split_call(message.text) else None

    def _on_expanded(self, event: PromptExpanded) -> None:
        assert self.turn
        messages, tokens = self.conversation.messages, self.conversation.tokens
        typed, self.turn.unexpanded = self.turn.unexpanded or UserMessage(""), None
        self.conversation = Conversation.of(each for each in messages if each is not typed)
        self.conversation.tokens = tokens
        if event.error:
            self.turn.ending, self.owes_reply = TurnFinished("failed", event.error), False
            return
        self.turn.granted, self.turn.binding = Rules(event.allow), event.binding
        self.turn.expanding = event, typed
        self.calls = {call.id: CallState(call) for call in event.calls}
        self.hooks.expect(event.calls)
        if not self.calls:
            self._hear_command([])

    def _hear_command(self, results: list[ToolResult]) -> None:
        assert self.turn and self.turn.expanding
        (expanded, typed), self.turn.expanding = self.turn.expanding, None
        self._hear(message := message_of(expanded, typed, results))
        # A compaction must carry what was asked, and the command's name does not say.
        self.task = message.text
        self.known.requests[-1:] = [expanded.outline]

    def _on_cleared(self, event: ContextCleared) -> None:
        assert self.turn
        self.conversation, self.known, self.trimming = Conversation(), Known(), Trimming()
        self.guidance.guides.clear()
        self.files.clear()
        self.task, self.cli, self.compacted, self.compacted_to = "", CliConversation(), False, 1
        self.turn.must_clear, self.turn.ending = False, TurnFinished("success")
        self.hooks.cleared()

    def _on_prompted(self, event: AgentPrompted) -> None:
        unfinished = self.finished is not None and self.finished.status != "success"
        gave_up = self.last_turn is not None and self.last_turn.status == "aborted"
        if event.spec != self.spec or not self.replies:
            self.usage, self.model_calls, self.since = Usage(), 0, self.run.seconds
        if event.spec.contest != self.spec.contest:
            # A vendor's conversation belongs to the copy in which the try worked.
            self.cli.unlink()
        self.spec, self.finished, self.last_turn = event.spec, None, None
        self.brief_is_old = self.brief is not None
        given = UserMessage(event.text, event.images) if event.text or event.images else None
        prompt, self._blocked_prompt = given or self._blocked_prompt, None
        if prompt:
            if not given:
                self.known.evolve(evolve(event, text=prompt.text))
            self._screen(prompt)
            self.task = prompt.text
            own = self.run.settings.typed and not self.parent and prompt.text == self.first_message
            (self._hear_person if own else self._hear)(prompt)
        elif unfinished and self.conversation.messages:
            self.turn = Turn(must_nudge=not self.owes_reply)
        if self.turn and gave_up and self.run.has(Change.CHECK_AGAIN_AFTER_GIVING_UP):
            self.turn.must_nudge = self.turn.gave_up_before = True

    def _on_briefed(self, event: AgentBriefed) -> None:
        self.brief, self.briefed_for, self.brief_is_old = event, self.circumstances, False
        self.brief_digest, self.brief_tokens = self.measure.of(event)

    def _on_told(self, event: AgentTold) -> None:
        self.notes_seen += event.why == "note"
        if self.turn is None:
            # It leads up to a message, and that starts the turn.
            self.conversation.add(UserMessage(event.text))
            self.owes_reply = False
            return
        self._hear(UserMessage(event.text))
        self.turn.nudges += event.why in ("repair", "length")
        if event.why == "interrupted":
            self.turn.fault, self.turn.attempts = None, 0

    def _on_took(self, event: InputTaken) -> None:
        taken = self.run.inputs[event.id]
        if taken.mode == "clear":
            self.turn, self.owes_reply = Turn(must_clear=True), False
            return
        if taken.mode == "compact":
            if self.turn is None:
                self.turn, self.owes_reply = Turn(), False
            self.turn.must_compact = True
            self.hooks.asked_to_compact()
            return
        if not taken.to:
            self._screen(UserMessage(taken.text), taken.id)
        if self.turn is None:
            self.task = taken.text
        self.known.take(taken)
        typed = taken.mode == "submit" or (taken.source == "-m" and self.run.settings.typed)
        own = typed and not taken.to
        (self._hear_person if own else self._hear)(UserMessage(taken.text, taken.images))

    def _on_called(self, event: ModelCalled) -> None:
        assert self.turn
        self.calling, self.turn.attempts, self.turn.unexpanded = event, event.attempt, None
        self.spend(None, calls=event.attempt == 1)
        self.called, self.batch, self._unscreened = self.binding, None, None
        self._blocked_prompt = None
        self.turn.outage.go_on()
        self.turn.outage.spend(self.called, event.delay)

    def _on_counted(self, event: BatchCounted) -> None:
        self.batch = event

    def _on_waits(self, event: ModelWaiting) -> None:
        assert self.turn
        outage = self.turn.outage
        outage.fresh, outage.wait, outage.waits_for = False, event, self.binding
        outage.spend(self.binding, event.seconds)

    def _on_woke(self, event: ModelWoke) -> None:
        if self.turn:
            self.turn.outage.go_on()
            self.turn.outage.spend(self.binding, -event.early)
            self.turn.outage.hurried = bool(event.by)

    def _on_switched(self, event: ModelSwitched) -> None:
        assert self.turn
        self.health.left(self.binding, event)
        self.turn.outage.left(self.binding, event)
        self.fallback = None if event.model == self.chosen.model else (self.chosen, event.model)
        if self.turn.fault and self.turn.fault.kind in ("auth", "permanent"):
            self.turn.fault = None
        # A vendor CLI that stopped half way has had the last word, and no API goes on from that.
        last = self.conversation.messages[-1]
        self.turn.must_nudge |= self.owes_reply and isinstance(last, AssistantMessage)

    def spend(self, usage: Usage | None, calls: int = 0) -> None:
        if usage:
            self.usage += usage
        self.model_calls += calls
        if self.parent:
            self.parent.spend(usage, calls)

    def _on_linked(self, event: ModelLinked) -> None:
        self.cli.link(self.binding, self.place, event.conversation)
        self.cli.seen = len(self.conversation.messages)

    def _on_replied(self, event: ModelReplied) -> None:
        assert self.turn and self.calling
        self.spend(event.usage)
        message, turn, purpose = event.message, self.turn, self.calling.purpose
        self.hooks.expect(message.calls)
        if event.stop == "partial":
            self.cli.said(message.text)
            if message.calls:
                turn.outage = Outage()
            return
        turn.outage = Outage()
        self.health.replied(self.called)
        self.calling, turn.fault, turn.attempts, turn.faults = None, None, 0, 0
        if purpose == "compact":
            turn.summary = event
            return
        turn.relapses.replied(message.calls, after_summary=bool(turn.ladder.summaries))
        self._keep_repairs(turn)
        if self.vendor_conversation is None:
            # The vendor's conversation lacks this reply, so it can never be taken up again.
            self.cli.unlink()
        self._tell_vendor_story()
        self.conversation.add(message)
        if (
            used := event.usage.input_tokens
            and event.usage.input_tokens + event.usage.output_tokens
        ):
            self.conversation.tokens = max(used - self.brief_tokens, 0)
        self.cli.seen = len(self.conversation.messages)
        self.replies += 1
        self.trimming.replied(self.replies)
        self.text, self.owes_reply = message.text, bool(message.calls)
        self.calls = {call.id: CallState(call) for call in message.calls}
        if not message.calls and self.spec.contest != "judge":
            self.hooks.concluded(message.text, self.spec.name if self.spec.parent else None)
        turn.stop, turn.refusal, turn.overflows = event.stop, event.refusal, 0
        marked = MARKED_LINE.findall(message.text)
        self.signals = [AgentSignalled(mark[1:-1].lower(), text.strip()) for mark, text in marked]

    def _keep_repairs(self, turn: Turn) -> None:
        trial = turn.ladder.trial if turn.ladder.model == self.called.model else ()
        if any(repair.kind in EDITS for repair in trial):
            self.conversation = Conversation.of(edited(self.conversation.messages, trial))
        self.repairs.keep(turn.ladder.model, trial)
        turn.compactions = 0
        if turn.ladder.model:
            turn.ladder = Ladder()

    def _on_repaired(self, event: RequestRepaired) -> None:
        turn = self.turn
        assert turn
        if event.kept:
            self.repairs.untold = ()
        elif turn.fault:
            turn.ladder.climb(event, turn.fault)
            turn.fault = None
            turn.must_compact |= event.repairs[-1].kind == "summary"
            turn.outage.go_on()
        else:
            turn.summary, turn.must_compact = None, True
            turn.bad_summaries += 1

    def _tell_vendor_story(self) -> None:
        if story := self.cli.take_story():
            self.conversation.add(AssistantMessage(story))
            self.cli.seen = len(self.conversation.messages)

    def _on_failed(self, event: ModelFailed) -> None:
        assert self.turn
        self._tell_vendor_story()
        self.calling, self.turn.fault = None, event
        self.turn.faults += event.kind in ("rate-limit", "transient")
        if event.kind in ("rate-limit", "transient", "auth", "permanent"):
            self.turn.outage.failed(self.called, event)
        if event.kind == "interrupted":
            # However long the run was down, the vendor may be well again, and gets its tries.
            self.turn.outage.seconds = 0.0
        self.turn.overflows += event.kind == "overflow"
        self.repairs.refused |= event.kind in ("overflow", "permanent", "auth")
        if event.repairs and self.turn.ladder.model != self.called.model:
            self.turn.ladder = Ladder(self.called.model or "")

    def _on_compacted(self, event: ContextCompacted) -> None:
        assert self.turn
        messages = self.conversation.messages
        kept = messages[len(messages) - event.kept :]
        self.conversation = Conversation.of([UserMessage(event.summary), *kept])
        self.compacted, self.compacted_to = True, 1 + event.kept
        self.trimming = Trimming.of(kept, self.replies)
        self.turn.compactions, self.turn.bad_summaries = self.turn.compactions + 1, 0
        self.turn.summary, self.turn.must_compact = None, False
        self.hooks.compacted()
        if not self.spec.parent:
            self.hooks.reach(Round("run_start", "compact"))

    def _on_trimmed(self, event: ContextTrimmed) -> None:
        reported = self.conversation.tokens
        trimmed = self.trimming.trim(self.conversation.messages, event)
        self.conversation = self.conversation.changed_to(trimmed)
        self.conversation.tokens = max(self.conversation.tokens, reported - event.tokens)

    def _on_signalled(self, event: AgentSignalled) -> None:
        assert self.turn
        del self.signals[0]
        if event.kind == "abort":
            self.turn.abort = event.text

    def _on_checked(self, event: AnswerChecked) -> None:
        self.checked = event

    def _on_inspected(self, event: ToolInspected) -> None:
        if state := self.calls.get(event.call_id):
            state.inspected = event
            if event.parent_folder:
                # An answer given in the parent was about the parent's own folder.
                state.request = state.settlement = state.permission = None

    def _on_permitted(self, event: PermissionDecided) -> None:
        if state := self.calls.get(event.call_id):
            state.permission = event

    def _on_asked(self, event: RequestOpened) -> None:
        if event.kind == "budget":
            self.budget_request, self.stopped_under = event.id, self.run.settings.budget
        elif state := self.calls.get(event.call_id):
            state.request, state.settlement = event, None
        elif event.kind == "permission" and not event.call_id:
            self._begin_check()

    def _on_command(self, event: CommandStarted) -> None:
        self._begin_check()

    def _begin_check(self) -> None:
        """A check that is owed between turns begins one."""
        if self.turn is None:
            self.turn, self.owes_reply = Turn(), False

    def _on_settled(self, event: Settlement) -> None:
        if event.id == self.budget_request:
            self.budget_request = None
        for state in self.calls.values():
            if state.request and state.request.id == event.id:
                state.settled_in = self.run.epoch
                withdrawn = isinstance(event, RequestClosed) and event.reason == "withdrawn"
                state.request, state.settlement = (
                    (None, None) if withdrawn else (state.request, event)
                )

    def _on_started(self, event: ToolStarted) -> None:
        state = self.calls.get(event.call_id)
        if not (state and state.inspected and state.inspected.mode == "read"):
            self.checking.unsettle()
        if self.calling:
            self.cli.calls[event.call_id] = event
        else:
            self.calls[event.call_id].started = True

    def _on_printed(self, event: ToolPrinted) -> None:
        if state := self.calls.get(event.call_id):
            state.printed += event.text

    def _on_ended(self, event: ToolFinished | ToolRefused) -> None:
        self.hooks.ended(event, cancelled=bool(self.turn and self.turn.cancelled))
        if self.calling:
            began = self.cli.end_call(event)
            self.repetition.add(began.arguments if began else event.call_id, event)
            return
        if isinstance(event, ToolFinished) and event.seen:
            self.files[event.seen.path] = event.seen
        images = event.images if isinstance(event, ToolFinished) else ()
        result = ToolResult(event.call_id, event.name, event.output, event.status != "ok", images)
        self.calls[event.call_id].result = result
        made = self.calls[event.call_id].call
        self.repetition.add(made.broken or made.arguments, event)
        # Results join the conversation in the order of their calls, however they finished.
        results = [state.result for state in self.calls.values() if state.result]
        if len(results) < len(self.calls):
            return
        self.calls = {}
        if self.turn and self.turn.expanding:
            self._hear_command(results)
            return
        for result in results:
            self.conversation.add(result)
            self.trimming.add(result, self.replies)

    def _on_cancelled(self, event: TurnCancelled) -> None:
        if self.turn:
            self.turn.cancelled = True
            self._take_back("The turn was cancelled.")
            self.hooks.drop_due()

    def _on_turn_finished(self, event: TurnFinished) -> None:
        self.turn, self.last_turn = None, event

    def _on_finished(self, event: AgentFinished) -> None:
        self.finished = event


_FOLDS = folds_of(AgentState)
