"""These events give this decision, for an agent. `tests/support/decisions.py` explains a row.

A row is (events, decisions). No decisions means that the agent waits.
"""

from unittest.mock import ANY

from playbill_actors.agent.calls import Inspect
from playbill_actors.agent.decide import Brief, CheckAnswer, decides
from playbill_actors.runtime.actor import Decided
from playbill_events.agent import (
    AgentBriefed,
    AgentFinished,
    AgentPrompted,
    AgentSignalled,
    AgentTold,
    AnswerChecked,
    ContextCompacted,
    InputTaken,
    ModelCalled,
    ModelFailed,
    ModelReplied,
    TurnCancelled,
    TurnFinished,
)
from playbill_events.base import Event
from playbill_events.hooks import HookFinished, HookStarted
from playbill_events.messages import AssistantMessage, ToolCall, Usage
from playbill_events.repairs import Repair, RequestRepaired
from playbill_events.requests import Question, RequestAnswered, RequestClosed, RequestOpened
from playbill_events.run import InputReceived, RunConfigured, RunQueued
from playbill_events.settings import AgentSpec, Budget, Hook, Rules
from playbill_events.tools import (
    Access,
    PermissionDecided,
    ToolFinished,
    ToolInspected,
    ToolRefused,
    ToolStarted,
)
from playbill_events.triggers import Scheduled
from tests.support.decisions import MODEL, Like, Play, Saying, resumed, settings, table

AGENT = "agent"


def intent_of(folds):
    agent = folds.agent_states.agents.get(AGENT)
    intent = agent and folds.agent_states.decide(agent)
    return Decided(AGENT, intent) if isinstance(intent, Event) else intent


def is_checked(folds, record):
    agent = folds.agent_states.agents.get(record.actor)
    return bool(agent) and decides(agent, record.event)


def check(row):
    events, expected = row
    placed = (each if isinstance(each, tuple) else (AGENT, each) for each in events)
    made = Play(intent_of, is_checked).after(placed)
    assert expected == [each[1] if isinstance(each, tuple) else each for each in made]


BRIEFED = AgentBriefed("You work.", (), context_window=1000)


def begun(**spec):
    return [AgentPrompted("Work.", AgentSpec(**spec)), BRIEFED]


def given(**fields):
    return RunConfigured(settings(**fields), "user")


def says(text, **fields):
    return ModelReplied(AssistantMessage(text), **fields)


def calls(*made, **fields):
    return ModelReplied(AssistantMessage(calls=made), **fields)


def call(messages, purpose="turn", attempt=1, delay=0.0):
    return ModelCalled(MODEL, ANY, messages, purpose, attempt, delay)


def succeeds(text, data=None):
    return [TurnFinished("success"), AgentFinished("success", text, data)]


def ends(status, words):
    return [TurnFinished(status, Saying(words)), AgentFinished(status, ANY, error=Saying(words))]


def started(made):
    return ToolStarted(made.id, made.name, made.arguments)


def finished(made):
    return ToolFinished(made.id, made.name, "ok", "Fine.")


READ, OTHER = (ToolCall(id, "read_file", {"path": id}) for id in "ab")
SHELL = ToolCall("s", "shell", {"command": "make"})
A_READ = [ToolInspected(READ.id), finished(READ)]
CANCEL = TurnCancelled("user")
CANCELLED = [CANCEL, ModelFailed("cancelled", "Cancelled.")]
CUT = says("A long", stop="length")
SCHEMA = {"type": "object"}
MISFIT = [says("No."), AnswerChecked(problem="It is no object.")]
AGAIN = AgentPrompted("")


@table(
    {
        "a new agent is briefed": ([AgentPrompted("Work.")], [Brief()]),
        "a briefed agent calls the model": (begun(), [call(1)]),
        "a reply with no call ends the work": ([*begun(), says("Done.")], succeeds("Done.")),
        "an agent with no work finishes at once": ([AGAIN], [AgentFinished("success")]),
        "other circumstances need another brief": (
            [*begun(), given(sandbox=True), calls(READ), *A_READ],
            [Brief()],
        ),
        "markers are signalled in order": (
            [*begun(), says("[STATUS] Reading\n[NOTICE] Odd")],
            [AgentSignalled("status", "Reading"), AgentSignalled("notice", "Odd"), *succeeds(ANY)],
        ),
        "the abort marker gives up": (
            [*begun(), says("[ABORT] No disk")],
            [AgentSignalled("abort", "No disk"), *ends("aborted", "No disk")],
        ),
        "a refusal fails": (
            [*begun(), says("Never.", stop="refusal")],
            ends("failed", "The model refused. Never."),
        ),
        "a reply that was cut is continued": (
            [*begun(), *[CUT] * 3],
            [AgentTold(Saying("cut at the output limit"), "length"), call(7)],
        ),
        "a fourth cut reply fails": ([*begun(), *[CUT] * 4], ends("failed", "output limit")),
        "an answer is held against the schema": (
            [*begun(schema=SCHEMA), says("{}")],
            [CheckAnswer()],
        ),
        "an answer that fits is the agent's data": (
            [*begun(schema=SCHEMA), says('{"a": 1}'), AnswerChecked({"a": 1})],
            succeeds('{"a": 1}', {"a": 1}),
        ),
        "an answer that does not fit is sent back": (
            [*begun(schema=SCHEMA), *MISFIT * 3],
            [AgentTold(Saying("It is no object."), "repair"), call(7)],
        ),
        "a fourth misfit fails": (
            [*begun(schema=SCHEMA), *MISFIT * 4],
            ends("failed", "It is no object."),
        ),
        "an agent that failed is told to go on when it is prompted again": (
            [*begun(), says("Never.", stop="refusal"), AGAIN],
            [AgentTold("The run was resumed. Go on with the task.", "resumed"), call(3)],
        ),
        "an agent that gave up is told to check again": (
            [*begun(), says("[ABORT] No disk"), AGAIN],
            [AgentTold(Saying("so check again"), "resumed"), call(3)],
        ),
    }
)
def test_a_turn(row):
    check(row)


BUSY = ModelFailed("transient", "Busy.")
OVERFLOW = ModelFailed("overflow", "Too long.")
ROLES, IMAGES = Repair("roles"), Repair("images")
REFUSED = ModelFailed("permanent", "No.", repairs=(ROLES, IMAGES))
DIED = ModelFailed("interrupted", "Stopped.")
ONE_STEP = [*begun(), calls(READ), *A_READ]
FULL = [*begun(), calls(READ, usage=Usage(900, 10)), *A_READ]
SUMMARISE = call(1, "compact")


@table(
    {
        "a passing fault is retried": ([*begun(), BUSY], [call(1, attempt=2, delay=0.5)]),
        "the next retry waits twice as long": (
            [*begun(), BUSY, BUSY],
            [call(1, attempt=3, delay=1)],
        ),
        "a bad key fails": ([*begun(), ModelFailed("auth", "Bad key.")], ends("failed", "Bad key")),
        "a permanent fault fails": (
            [*begun(), ModelFailed("permanent", "No such model.")],
            ends("failed", "No such model."),
        ),
        "a call that a crash cut short is made again": ([*begun(), DIED], [call(1, attempt=2)]),
        "a vendor CLI that a crash cut short is warned first": (
            [AgentPrompted("Work."), AgentBriefed("", (), 1000, delegated=True), DIED],
            [AgentTold(Saying("outcome unknown"), "interrupted"), call(2)],
        ),
        "a nearly full context is summarised": (FULL, [SUMMARISE]),
        "the summary replaces the conversation, but for its tail": (
            [*FULL, says("So far, a read.")],
            [ContextCompacted(Saying("So far, a read."), kept=2), call(3)],
        ),
        "an overflow is summarised": ([*ONE_STEP, OVERFLOW], [call(1, "compact", attempt=2)]),
        "after an overflow no tail is kept": (
            [*ONE_STEP, OVERFLOW, says("So far.")],
            [ContextCompacted(Saying("So far."), kept=0), call(1)],
        ),
        "an empty summary is asked for again": (
            [*FULL, says("", stop="length")],
            [RequestRepaired((Repair("new-summary"),)), SUMMARISE],
        ),
        "a refused request gets the first repair on offer": (
            [*ONE_STEP, REFUSED],
            [RequestRepaired((ROLES,)), call(3, attempt=2)],
        ),
        "a repair that does not help gives way to the next": (
            [*ONE_STEP, REFUSED, REFUSED],
            [RequestRepaired((IMAGES,)), call(3, attempt=3)],
        ),
        "a repair that works is kept": (
            [*ONE_STEP, REFUSED, says("Done.")],
            [RequestRepaired((ROLES,), kept=True), *succeeds("Done.")],
        ),
        "with no repair left the turn fails": (
            [*ONE_STEP, *[REFUSED] * 3],
            ends("failed", "2 attempts to repair"),
        ),
        "an overflow of the first message fails": (
            [*begun(), OVERFLOW],
            ends("failed", "compaction cannot shorten it"),
        ),
        "a fourth overflow fails": (
            [*ONE_STEP, *[OVERFLOW] * 4],
            ends("failed", "compaction cannot shorten it"),
        ),
    }
)
def test_faults_and_compaction(row):
    check(row)


def parks(words):
    question = Question("budget", Saying(words), "confirm")
    return [Like(RequestOpened, kind="budget", questions=(question,), parks=True)]


SPEND = [calls(READ, usage=Usage(90, 10, cost=0.5)), *A_READ]
WITHDRAWN = RequestClosed("req-1", "withdrawn")


@table(
    {
        "within every budget the model is called": (
            [given(budget=Budget(2, 101, 0.51)), *begun(budget=Budget(2, 101, 0.51, 60)), *SPEND],
            [call(3)],
        ),
        "the run's calls are spent": (
            [given(budget=Budget(calls=1)), *begun(), *SPEND],
            parks("The run has used its budget of 1 model call"),
        ),
        "the run's tokens are spent": (
            [given(budget=Budget(tokens=100)), *begun(), *SPEND],
            parks("100 tokens"),
        ),
        "the run's money is spent": (
            [given(budget=Budget(cost=0.5)), *begun(), *SPEND],
            parks("$0.5"),
        ),
        "the step's calls are spent": (
            [*begun(budget=Budget(calls=1)), *SPEND],
            parks("The step has used its budget of 1 model call"),
        ),
        "the step's time is spent": (
            [*begun(budget=Budget(seconds=3)), *SPEND],
            parks("its 3 seconds"),
        ),
        "a subagent spends its parent's budget": (
            [("top", AgentPrompted("Lead.", AgentSpec(budget=Budget(calls=1))))]
            + [*begun(parent="top"), *SPEND],
            parks("The step has used"),
        ),
        "a retry is no further call": (
            [given(budget=Budget(calls=1)), *begun(), BUSY],
            [call(1, attempt=2, delay=0.5)],
        ),
        "a resume with the same budget parks again": (
            [*begun(budget=Budget(calls=1)), *SPEND, resumed(), WITHDRAWN],
            parks("The step has used"),
        ),
        "a resume with another budget lifts the step's own": (
            [*begun(budget=Budget(calls=1)), *SPEND, resumed(budget=Budget(calls=9)), WITHDRAWN],
            [call(3)],
        ),
    }
)
def test_budgets(row):
    check(row)


def runs(command="make", preview=None, doubt=""):
    access = Access("run", command, doubt=doubt)
    return ToolInspected(SHELL.id, "write", (access,), preview or command)


def denied(by, words):
    decision = PermissionDecided(SHELL.id, False, by, "shell(make)", Saying(words))
    return [decision, ToolRefused(SHELL.id, "shell", "denied", Saying(words)), call(3)]


def granted(by, reason=""):
    return [PermissionDecided(SHELL.id, True, by, "shell(make)", reason), started(SHELL)]


def asks(prompt, **fields):
    question = Question("allow", prompt, "confirm")
    return [Like(RequestOpened, kind="permission", questions=(question,), parks=False, **fields)]


MAKE = [*begun(), calls(SHELL), runs()]
UNANSWERED = RequestClosed("req-1", "unanswered")
UNCHECKABLE = (
    "Permission denied: nobody answered (it cannot be checked against the deny rule "
    "shell(rm *): write it out plainly)."
)
MANY = [ToolCall(f"r{number}", "read_file") for number in range(18)]


@table(
    {
        "a call is inspected first": ([*begun(), calls(READ)], [Inspect(READ)]),
        "a read needs no permission": (
            [*begun(), calls(READ), ToolInspected(READ.id)],
            [started(READ)],
        ),
        "a result goes to the model": (ONE_STEP, [call(3)]),
        "an invalid call is refused": (
            [*begun(), calls(READ), ToolInspected(READ.id, error="No path.")],
            [ToolRefused(READ.id, READ.name, "invalid", "No path."), call(3)],
        ),
        "reads run side by side": (
            [*begun(), calls(READ, OTHER), ToolInspected(READ.id), ToolInspected(OTHER.id)],
            [started(OTHER)],
        ),
        "no more than sixteen run at once": (
            [*begun(), calls(*MANY), *(ToolInspected(each.id) for each in MANY[:16])],
            [started(MANY[15])],
        ),
        "a write waits for the reads before it": (
            [*begun(), calls(READ, SHELL), ToolInspected(READ.id), runs()],
            [],
        ),
        "nothing starts beside a write": (
            [given(rules=Rules(yes=True)), *begun(), calls(SHELL, READ), runs()],
            granted("--yes"),
        ),
        "the next call follows the write": (
            [given(rules=Rules(yes=True)), *begun(), calls(SHELL, READ), runs(), finished(SHELL)],
            [Inspect(READ)],
        ),
        "a cancelled turn refuses the calls that have not started": (
            [*MAKE, CANCEL],
            [
                ToolRefused(SHELL.id, "shell", "cancelled", "The user cancelled the turn."),
                TurnFinished("cancelled"),
                AgentFinished("aborted", error="The turn was cancelled."),
            ],
        ),
        "an allow rule grants": (
            [given(rules=Rules(allow=("shell(make)",))), *MAKE],
            granted("rule", "shell(make)"),
        ),
        "a deny rule beats yes": (
            [given(rules=Rules(deny=("shell(make)",), yes=True)), *MAKE],
            denied("rule", "the deny rule shell(make)"),
        ),
        "read-only mode denies": (
            [given(rules=Rules(read_only=True)), *MAKE],
            denied("read-only", "read-only mode"),
        ),
        "with no rule a person is asked": (
            MAKE,
            asks("Allow shell(make)?", call_id=SHELL.id, detail="make", always=("shell(make)",)),
        ),
        "the request quotes the command line": (
            [*begun(), calls(SHELL), runs(preview="make  2>&1")],
            asks("Allow shell(make  2>&1)?"),
        ),
        "a script of several lines is not quoted": (
            [*begun(), calls(SHELL), runs(preview="# Build\nmake")],
            asks("Allow shell(make)?", detail="# Build\nmake"),
        ),
        "a long line is not quoted": (
            [*begun(), calls(SHELL), runs(preview="make" + " " * 400)],
            asks("Allow shell(make)?"),
        ),
        "the request says why no rule can vouch": (
            [*begun(), calls(SHELL), runs(doubt="it substitutes")],
            asks("Allow shell(make)? (it substitutes)", always=()),
        ),
        "an approval grants": (
            [*MAKE, RequestAnswered("req-1", {"allow": True}, "ann")],
            granted("ann"),
        ),
        "a refusal denies, with its reason": (
            [*MAKE, RequestAnswered("req-1", {"allow": False}, "ann", reason="Not now.")],
            denied("ann", "The user denied permission. Not now."),
        ),
        "a deny rule that came meanwhile beats an approval": (
            [*MAKE, given(rules=Rules(deny=("shell",))), RequestAnswered("req-1", {"allow": True})],
            denied("rule", "the deny rule shell"),
        ),
        "silence denies, and names the ways out": (
            [*MAKE, UNANSWERED],
            denied("nobody", "--allow 'shell(make)' or --yes would allow it."),
        ),
        "silence names the commands that are allowed": (
            [given(rules=Rules(allow=("shell(ls)",))), *MAKE, UNANSWERED],
            denied("nobody", "no redirection or substitution: shell(ls)"),
        ),
        "silence names no way out where a deny rule might hold": (
            [given(rules=Rules(deny=("shell(rm *)",))), *begun(), calls(SHELL)]
            + [runs("r$REST", doubt="it substitutes"), UNANSWERED],
            [Like(PermissionDecided, by="nobody", reason=UNCHECKABLE), Like(ToolRefused), call(3)],
        ),
        "a request that was withdrawn is made again": (
            [*MAKE, WITHDRAWN],
            asks("Allow shell(make)?", id="req-2"),
        ),
    }
)
def test_tool_calls_and_permission(row):
    check(row)


def typed(mode="submit", to=""):
    return InputReceived("in", "More.", mode, to=to)


TAKEN = InputTaken("in")
NOTE = InputReceived("note", "A file changed.", "note")
TOLD = AgentTold("A file changed.", "note")
CHATTING = [given(listening=True), *begun(converse=True)]
TIMER = Scheduled("t", "Look.", "2026-01-02T00:00:00Z", to=AGENT)


@table(
    {
        "an injected message joins the turn": (
            [*begun(), typed("inject"), calls(READ), *A_READ],
            [TAKEN, call(4)],
        ),
        "a submitted message does not": ([*begun(), typed(), calls(READ), *A_READ], [call(3)]),
        "a submitted message starts the next turn": (
            [*begun(), typed(), says("Done.")],
            [TurnFinished("success"), TAKEN, call(3)],
        ),
        "a message for another agent is left": (
            [*begun(), typed(to="other"), says("Done.")],
            succeeds("Done."),
        ),
        "a subagent leaves a message for anyone": (
            [*begun(parent="top"), typed(), says("Done.")],
            succeeds("Done."),
        ),
        "a subagent takes its own": (
            [*begun(parent="top"), typed(to=AGENT), says("Done.")],
            [TurnFinished("success"), TAKEN, call(3)],
        ),
        "a note comes before the next call": (
            [*begun(), NOTE, calls(READ), *A_READ],
            [TOLD, call(4)],
        ),
        "a note starts no turn": ([*begun(), NOTE, says("Done.")], succeeds("Done.")),
        "a note comes before the next message": (
            [*CHATTING, says("Hi."), NOTE, typed()],
            [TOLD, TAKEN, call(4)],
        ),
        "a resumed conversation is briefed again before the next message": (
            [*CHATTING, says("Hi."), resumed(listening=True), typed()],
            [Brief()],
        ),
        "a conversation that is prompted again is briefed again too": (
            [*CHATTING, says("Hi."), AgentPrompted("", AgentSpec(converse=True)), typed()],
            [Brief()],
        ),
        "one new brief is enough": (
            [*CHATTING, says("Hi."), resumed(listening=True), typed(), BRIEFED],
            [TAKEN, call(3)],
        ),
        "a conversation waits while the run listens": (
            [*CHATTING, says("Hi.")],
            [TurnFinished("success")],
        ),
        "a conversation ends when the run stops listening": (
            [*CHATTING, says("Hi."), given(listening=False)],
            [AgentFinished("success", "Hi.")],
        ),
        "a conversation outlives a failed turn": (
            [*CHATTING, ModelFailed("auth", "Bad key.")],
            [TurnFinished("failed", "Bad key.")],
        ),
        "a conversation whose last turn was cancelled ends well": (
            [*CHATTING, *CANCELLED, given(listening=False)],
            [AgentFinished("success")],
        ),
        "a failed task takes no message": (
            [*begun(), typed(), ModelFailed("auth", "Bad key.")],
            ends("failed", "Bad key."),
        ),
        "a conversation is summarised on request": (
            [*CHATTING, says("Hi."), typed("compact")],
            [TAKEN, SUMMARISE],
        ),
        "a cancelled task waits for the person who steers": (
            [given(listening=True, attended=True), *begun(), *CANCELLED],
            [TurnFinished("cancelled")],
        ),
        "the model hears of the cancelled turn before the next message": (
            [*CHATTING, *CANCELLED, typed()],
            [AgentTold(Saying("interrupted your last turn"), "interrupted"), TAKEN, call(3)],
        ),
        "a cancelled subagent does not wait": (
            [given(listening=True, attended=True), *begun(parent="top"), *CANCELLED],
            [TurnFinished("cancelled"), AgentFinished("aborted", error="The turn was cancelled.")],
        ),
        "an agent waits for its timer": (
            [*begun(), TIMER, says("Later.")],
            [TurnFinished("success")],
        ),
    }
)
def test_input_and_waiting(row):
    check(row)


AS_TASK = ("host", RunQueued(branch_from="c0ffee"))


@table(
    {
        "a task may run its check": (
            [given(until="make"), AS_TASK, *MAKE],
            granted("rule", "the --until command of a task"),
        ),
        "but no other command": ([given(until="make test"), AS_TASK, *MAKE], asks(ANY)),
        "nor one that a rule denies": (
            [given(until="make", rules=Rules(deny=("shell(make)",))), AS_TASK, *MAKE],
            denied("rule", "the deny rule"),
        ),
        "any other run asks": ([given(until="make"), *MAKE], asks(ANY)),
    }
)
def test_the_check_of_a_task(row):
    check(row)


GUARDED = [given(hooks=(Hook("before_tool", "guard"),)), *MAKE]
GUARDING = HookStarted("before_tool", "guard", 0, SHELL.id)


def guarded(**answer):
    return [*GUARDED, HookFinished("before_tool", "guard", SHELL.id, "exited", **answer)]


@table(
    {
        "a guard runs before anybody is asked": (GUARDED, [GUARDING]),
        "one with nothing to say leaves it to the rules": (guarded(), asks(ANY)),
        "it may allow": (guarded(verdict="allow"), granted("hook", "guard")),
        "or refuse": (guarded(verdict="block", reason="No."), denied("hook", "the call: No.")),
        "what it rewrites is inspected again": (
            guarded(arguments={"command": "ls"}),
            [Inspect(ToolCall(SHELL.id, "shell", {"command": "ls"}))],
        ),
        "the last word waits for the hooks of a turn's end": (
            [given(hooks=(Hook("turn_end", "tests"),)), *begun(), says("Done.")],
            [HookStarted("turn_end", "tests", 0)],
        ),
    }
)
def test_hooks(row):
    check(row)
