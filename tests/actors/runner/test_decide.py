"""These events give this decision, for the runner. `tests/support/decisions.py` explains a row.

A row is (program, events, decisions). Each event and each decision is (path, event).
"""

from unittest.mock import ANY

from attrs import evolve

from playbill_actors.runner.decide import decide, decides
from playbill_events.agent import AgentFinished, AgentPrompted, ModelFailed
from playbill_events.files import FileChange, FilesChanged, FileVersion, MergeFinished
from playbill_events.forge import ForgeCalled, ForgeReplied
from playbill_events.program import (
    CallFinished,
    CallStarted,
    CommandFinished,
    CommandStarted,
    GateInspected,
    ProgramEntered,
    ProgramLeft,
    ProgramLoaded,
    ProgramSource,
    ProjectDetected,
    ReportFinished,
    ReportStarted,
    StepFinished,
    StepIsolated,
    StepMerging,
    StepRetried,
    StepStarted,
)
from playbill_events.requests import Question, RequestAnswered, RequestClosed, RequestOpened
from playbill_events.run import Failure, InputReceived, ProgramFinished, RunOutcome
from playbill_events.settings import AgentSpec, Rules
from tests.support.decisions import Like, Play, Saying, resumed, table

CALLED = """
inputs.who = { default = "nobody" }
outputs.said = "{{ steps.say.stdout }}"
step = [{ id = "say", run = "echo {{ inputs.who }}" }]
"""


def check(row):
    text, events, expected = row
    sources = [ProgramSource("main", "/main.toml", text, {"called": 1})]
    sources += [ProgramSource("called", "/called.toml", CALLED)] if '"called"' in text else []
    loaded = ("program", ProgramLoaded("main", tuple(sources)))
    play = Play(
        lambda folds: decide(folds.program), lambda folds, record: decides(folds.program, record)
    )
    assert expected == play.after([loaded, *events])


def step(keys, then=""):
    """A program of one step, `a`, and perhaps of a second, `b`."""
    second = then and f', {{ id = "b", {then} }}'
    return f'step = [{{ id = "a", {keys} }}{second}]\n'


def exits(path, code=0, output=""):
    return path, CommandFinished("exited", code, output)


def runs(path, command, title=""):
    return [(path, StepStarted("run", title)), (path, CommandStarted(command))]


def done(path, status="success", reason=""):
    return path, StepFinished(status, reason)


def succeeds(**fields):
    return "program", ProgramFinished(RunOutcome.SUCCESS, **fields)


def run_fails(path, words, status="failed", **fields):
    failure = Failure(path, ANY, Saying(words))
    return "program", ProgramFinished(RunOutcome(status), failure, Saying(words), **fields)


def fails(words, status="failed"):
    return [done("a", status, Saying(words)), run_fails("a", words, status)]


ENTERED = ("program", Like(ProgramEntered))
RESUMED = ("host", resumed())
ONE, TWO = step('run = "make"'), step('run = "make"', then='run = "ship"')
PASSES = [done("a"), succeeds()]
REPORT = 'report = [{ name = "r.md", text = "Ended with {{ steps.a.exit_code }}" }]\n'


@table(
    {
        "a program is entered with its defaults, and its first step begins": (
            "inputs.n = { default = 2 }\n" + step('run = "make -j{{ inputs.n }}"'),
            [],
            [("program", ProgramEntered({"n": 2, "message": ""})), *runs("a", "make -j2")],
        ),
        "a missing input fails the run": (
            'inputs.n = { description = "How many" }\n' + ONE,
            [],
            [run_fails(None, "The program cannot begin")],
        ),
        "the project is detected only for a program that reads it": (
            step('run = "echo {{ project.language }}"'),
            [],
            [Like("Detect")],
        ),
        "what was detected fills the templates": (
            step('run = "echo {{ project.language }}"'),
            [("program", ProjectDetected("go"))],
            [ENTERED, *runs("a", "echo go")],
        ),
        "steps run in order": (TWO, [exits("a")], [done("a"), *runs("b", "ship")]),
        "a failed step ends the run": (
            TWO,
            [exits("a", 2, "No rule.")],
            fails("exited with 2. Its last line: No rule."),
        ),
        "a resume takes up the failed step, and no earlier one": (
            TWO,
            [exits("a"), exits("b", 1), RESUMED],
            runs("b", "ship"),
        ),
        "a step whose condition is false is skipped": (
            step('run = "make", when = "1 > 2"', then='run = "ship"'),
            [],
            [ENTERED, done("a", "skipped"), *runs("b", "ship")],
        ),
        "a faulty condition fails its step unstarted": (
            step('run = "make", when = "1 / 0"'),
            [],
            [ENTERED, *fails("zero")],
        ),
        "stop ends the run well, with no outro": (
            'outro = "Bye."\n' + step('stop = "Nothing to do."', then='run = "ship"'),
            [],
            [ENTERED, ("a", StepStarted("stop")), done("a", "stopped", "Nothing to do.")]
            + [succeeds(reason="Nothing to do.")],
        ),
        "fail ends it badly": (
            step('fail = "Too late."'),
            [],
            [ENTERED, ("a", StepStarted("fail")), *fails("Too late.")],
        ),
        "outputs and the outro are filled in at the end": (
            'outro = "Bye."\noutputs.code = "{{ steps.a.exit_code }}"\n' + ONE,
            [exits("a")],
            [done("a"), succeeds(outputs={"code": 0}, outro="Bye.")],
        ),
        "a faulty output fails the run": (
            'outputs.x = "{{ 1 / 0 }}"\n' + ONE,
            [exits("a")],
            [done("a"), run_fails(None, "zero")],
        ),
        "a report is written before the end": (
            REPORT + ONE,
            [exits("a")],
            [done("a"), ("program", ReportStarted("r.md", "Ended with 0"))],
        ),
        "the outcome names the report": (
            REPORT + ONE,
            [exits("a"), ("program", ReportFinished("/r.md"))],
            [succeeds(report_file="/r.md")],
        ),
        "a report that cannot be written fails the run": (
            REPORT + ONE,
            [exits("a"), ("program", ReportFinished("/r.md", "Disk full."))],
            [run_fails(None, "Disk full.")],
        ),
        "a failed run has its report too": (
            REPORT + ONE,
            [exits("a", 1), ("program", ReportFinished("/r.md"))],
            [run_fails("a", "exited with 1", report_file="/r.md")],
        ),
        "a faulty report does not hide why the run failed": (
            'report = [{ name = "r.md", text = "{{ 1 / 0 }}" }]\n' + ONE,
            [exits("a", 1)],
            fails("exited with 1"),
        ),
        "a called program is given its inputs": (
            step('program = "called", with = { who = "ann" }'),
            [],
            [ENTERED, ("a", StepStarted("program"))]
            + [("a", ProgramEntered({"who": "ann", "message": ""})), *runs("a/say", "echo ann")],
        ),
        "a called program gives back its outputs": (
            step('program = "called"'),
            [exits("a/say", 0, "hi")],
            [done("a/say"), ("a", ProgramLeft({"said": "hi"})), *PASSES],
        ),
    }
)
def test_a_program_from_start_to_end(row):
    check(row)


def answers(path, by="", reason="", id="req-1", **values):
    return path, RequestAnswered(id, values, by, reason=reason)


UNKNOWN = ("a", CommandFinished("unknown", output="Half"))
CALL = step('call = "lib:f", with = { n = 1 }')
WHAT_NOW = (Question("a", Saying("was interrupted"), "single", ("retry", "skip", "fail")),)


def asks_what_now(detail):
    return "a", Like(
        RequestOpened, kind="interrupted", questions=WHAT_NOW, parks=True, detail=detail
    )


@table(
    {
        "an exit code that is named is fine": (
            step('run = "make", ok_codes = [0, 2]'),
            [exits("a", 2)],
            PASSES,
        ),
        "a timeout fails": (ONE, [("a", CommandFinished("timeout"))], fails("timed out")),
        "a command that cannot start fails": (
            ONE,
            [("a", CommandFinished("error", output="No folder."))],
            fails("could not start: No folder"),
        ),
        "an interrupted command is not repeated unasked": (
            ONE,
            [UNKNOWN],
            [asks_what_now("make\n\nIts output so far:\nHalf")],
        ),
        "an idempotent one is": (
            step('run = "make", idempotent = true'),
            [UNKNOWN],
            [("a", CommandStarted("make"))],
        ),
        "the answer may be to retry": (
            ONE,
            [UNKNOWN, answers("a", a="retry")],
            [("a", CommandStarted("make"))],
        ),
        "the answer may be to skip": (
            ONE,
            [UNKNOWN, answers("a", a="skip")],
            [done("a", "skipped", Saying("to skip it")), succeeds()],
        ),
        "the answer may be to fail": (ONE, [UNKNOWN, answers("a", a="fail")], fails("to fail it")),
        "a function is called with its arguments": (
            CALL,
            [],
            [ENTERED, ("a", StepStarted("call")), ("a", CallStarted("lib:f", {"n": 1}))],
        ),
        "a function that returns succeeds": (CALL, [("a", CallFinished("returned", 2))], PASSES),
        "a function that raises fails": (
            CALL,
            [("a", CallFinished("error", error="KeyError"))],
            fails("KeyError"),
        ),
        "an interrupted function is not repeated unasked": (
            CALL,
            [("a", CallFinished("unknown"))],
            [asks_what_now("lib:f")],
        ),
    }
)
def test_commands_and_functions(row):
    check(row)


COMMENT = step('forge = "comment", with = { number = 1, body = "Hi" }')
COMMENTS = "a", ForgeCalled("comment", {"number": 1, "body": "Hi"})
AGAIN = step('run = "make"', 'run = "poll", again = true')


@table(
    {
        "an interrupted action on the forge is called again, unasked": (
            COMMENT,
            [("a", ForgeReplied("comment", "unknown"))],
            [COMMENTS],
        ),
        "a refusal fails the step": (
            COMMENT,
            [("a", ForgeReplied("comment", "error", error="No token"))],
            fails("No token"),
        ),
        "an argument of the wrong type reaches no forge": (
            step("""forge = "read_issue", with.number = "{{ '1/../2' }}\" """),
            [],
            [ENTERED, ("a", StepStarted("forge")), *fails('"number" must be a whole number')],
        ),
        "a resume after a success goes on from the step marked again": (
            AGAIN,
            [exits("a"), exits("b"), ("host", resumed())],
            runs("b", "poll"),
        ),
        "a resume after a failure repeats only the step that failed": (
            step('run = "poll", again = true', 'run = "make"'),
            [exits("a"), exits("b", 1), ("host", resumed())],
            runs("b", "make"),
        ),
    }
)
def test_the_forge_and_steps_that_are_done_again(row):
    check(row)


def prompted(text, path="a/agent", by="a", check=""):
    return path, AgentPrompted(text, ANY, step=by, check=check)


def agent_ends(status="success", error=""):
    return "a/agent", AgentFinished(status, "Done.", error=error)


AGENT = step('agent = "Fix it."')
CHECKED = step('agent = "Fix it.", until = "test", attempts = 2')
PROTECTED = step('agent = "Fix it.", protect = ["tests"]')
CHECK = ("a", CommandStarted("test", "check"))
MORE = ("host", InputReceived("in", "More."))


def wrote(path):
    return "a/agent", FilesChanged((FileChange(path, None, FileVersion("file", "1")),))


@table(
    {
        "an agent is prompted with its step's rules": (
            step('agent = "Fix it.", allow = ["shell(make)"]'),
            [],
            [ENTERED, ("a", StepStarted("agent"))]
            + [
                (
                    "a/agent",
                    AgentPrompted("Fix it.", AgentSpec(rules=Rules(("shell(make)",))), step="a"),
                )
            ],
        ),
        "an empty prompt fails": (
            step('agent = "{{ inputs.message }}"'),
            [],
            [ENTERED, ("a", StepStarted("agent")), *fails("The prompt is empty.")],
        ),
        "the step ends as its agent does": (AGENT, [agent_ends()], PASSES),
        "a failed agent fails the step": (
            AGENT,
            [agent_ends("failed", "No key.")],
            fails("No key"),
        ),
        "an agent that gives up aborts the run": (
            AGENT,
            [agent_ends("aborted", "No disk")],
            fails("No disk", "aborted"),
        ),
        "a known reason to give up gets the program's advice": (
            'abort = [{ match = "no disk", message = "Buy one." }]\n' + AGENT,
            [agent_ends("aborted", "There is No  Disk")],
            fails("Buy one.", "aborted"),
        ),
        "after a fault of the model, a resume does not repeat the prompt": (
            AGENT,
            [("a/agent", ModelFailed("auth", "No key.")), agent_ends("failed", "No key."), RESUMED],
            [("a", StepStarted("agent")), prompted("")],
        ),
        "a step may continue an earlier step's conversation": (
            step('agent = "Fix it."', then='agent = "Explain.", continue = "a"'),
            [agent_ends()],
            [done("a"), ("b", StepStarted("agent")), prompted("Explain.", by="b")],
        ),
        "a change to a protected file fails": (
            PROTECTED,
            [wrote("tests/t.py"), agent_ends()],
            fails("Protected files were changed: tests/t.py"),
        ),
        "a change to another file does not": (PROTECTED, [wrote("app.py"), agent_ends()], PASSES),
        "the check follows the work": (CHECKED, [agent_ends()], [CHECK]),
        "failed work is not checked": (CHECKED, [agent_ends("failed", "No key.")], fails("No key")),
        "a check that passes ends the step": (CHECKED, [agent_ends(), exits("a")], PASSES),
        "a check that fails goes back to the agent": (
            CHECKED,
            [agent_ends(), exits("a", 1, "1 failed")],
            [
                ("a", StepRetried(2, "The check `test` exited with 1.")),
                prompted(Saying("1 failed"), check="test"),
            ],
        ),
        "a prompt that reads the previous attempt is filled in again": (
            step('agent = "Fix {{ previous.output }}!", until = "test"'),
            [agent_ends(), exits("a", 1, "one fault")],
            [("a", Like(StepRetried)), prompted("Fix one fault!", check="test")],
        ),
        "the last attempt gives up": (
            CHECKED,
            [agent_ends(), exits("a", 1)] * 2,
            fails("Gave up after 2 attempts."),
        ),
        "a check that cannot start is not retried": (
            CHECKED,
            [agent_ends(), ("a", CommandFinished("error", output="No folder."))],
            fails("could not start"),
        ),
        "an interrupted check is run again": (CHECKED, [agent_ends(), UNKNOWN], [CHECK]),
        "a condition that does not hold repeats the step": (
            step('run = "poll", until_expr = "steps.a.stdout == \'up\'"'),
            [exits("a", 0, "down")],
            [("a", StepRetried(2, Saying("does not hold"))), ("a", CommandStarted("poll"))],
        ),
        "a condition that holds ends it": (
            step('run = "poll", until_expr = "steps.a.stdout == \'up\'"'),
            [exits("a", 0, "up")],
            PASSES,
        ),
        "a message after the end is a follow-up for the last agent": (
            AGENT,
            [MORE, agent_ends()],
            [done("a"), ("follow-up.1", StepStarted("agent", "Follow-up"))]
            + [prompted("", by="follow-up.1")],
        ),
        "with no agent so far, a follow-up gets its own": (
            ONE,
            [MORE, exits("a")],
            [done("a"), ("follow-up.1", StepStarted("agent", "Follow-up"))]
            + [prompted("", "follow-up.1/agent", by="follow-up.1")],
        ),
        "a follow-up that wrote is held to the step's check": (
            CHECKED,
            [MORE, agent_ends(), exits("a"), wrote("app.py"), agent_ends()],
            [("follow-up.1", CommandStarted("test", "check"))],
        ),
        "one that only talked is not": (
            CHECKED,
            [MORE, agent_ends(), exits("a"), agent_ends()],
            [done("follow-up.1"), succeeds()],
        ),
    }
)
def test_agents_and_checks(row):
    check(row)


def fans_out(*items, **fields):
    return [ENTERED, ("a", StepStarted("run", items=items, **fields))]


def item(index, name):
    return runs(f"a[{index}]", f"do {name}", name)


EACH = 'run = "do {{ item }}", for_each = ["x", "y", "z"]'
COPIED = step('run = "do {{ item }}", for_each = ["x"], worktree = true')
ISOLATED = ("a[0]", StepIsolated("/copy"))
IN_COPY = [ISOLATED, exits("a[0]")]


def over(expression):
    return step(f'run = "do {{{{ item }}}}", for_each = "{expression}"')


@table(
    {
        "items run one at a time": (step(EACH), [], [*fans_out("x", "y", "z"), *item(0, "x")]),
        "or as many at once as is allowed": (
            step(f"{EACH}, parallel = 2"),
            [],
            [*fans_out("x", "y", "z", parallel=2), *item(0, "x"), *item(1, "y")],
        ),
        "an item that ends makes room for the next": (
            step(f"{EACH}, parallel = 2"),
            [exits("a[1]")],
            [done("a[1]"), *item(2, "z")],
        ),
        "a failed item stops the rest": (
            step(EACH),
            [exits("a[0]", 1)],
            [done("a[0]", "failed", ANY), done("a", "failed", ANY), run_fails("a[0]", "with 1")],
        ),
        "unless the step keeps going": (
            step(f"{EACH}, keep_going = true"),
            [exits("a[0]", 1)],
            [done("a[0]", "failed", ANY), *item(1, "y")],
        ),
        "a resume takes up the same items where they failed": (
            step(EACH),
            [exits("a[0]"), exits("a[1]", 1), RESUMED],
            [("a", StepStarted("run", items=("x", "y", "z"))), *item(1, "y")],
        ),
        "a condition that reads the item is asked of each": (
            step(f"{EACH}, when = \"item != 'x'\""),
            [],
            [*fans_out("x", "y", "z"), done("a[0]", "skipped"), *item(1, "y")],
        ),
        "any other condition is asked once": (
            step(f'{EACH}, when = "false"'),
            [],
            [ENTERED, done("a", "skipped"), succeeds()],
        ),
        "no items is a success": (over("[]"), [], [*fans_out(), *PASSES]),
        "what is no list is refused": (over("7"), [], [ENTERED, *fails("must give a list, not 7")]),
        "too many items are refused": (
            step('run = "list"', then='run = "do", for_each = "steps.a.lines"'),
            [exits("a", 0, "x\n" * 100_001)],
            [done("a"), done("b", "failed", ANY), run_fails("b", "more than the limit")],
        ),
        "an item gets its copy before it works": (
            COPIED,
            [],
            [*fans_out("x", isolated=True), ("a[0]", StepStarted("run", "x")), Like("Isolate")],
        ),
        "an agent is told when its item is tried again in a fresh copy": (
            step('agent = "Fix it.", for_each = ["x"], worktree = true'),
            [ISOLATED, ("a[0]/agent", AgentFinished("failed")), RESUMED, ISOLATED],
            [prompted(Saying("This is a fresh copy"), "a[0]/agent", by="a[0]")],
        ),
        "an item that is done is merged": (COPIED, IN_COPY, [("a[0]", StepMerging())]),
        "a clean merge ends the item": (
            COPIED,
            [*IN_COPY, ("a[0]", MergeFinished("a[0]"))],
            [done("a[0]"), *PASSES],
        ),
        "a conflict fails it": (
            COPIED,
            [*IN_COPY, ("a[0]", MergeFinished("a[0]", conflicts=("f",), message="Conflict."))],
            [done("a[0]", "failed", "Conflict."), done("a", "failed", ANY)]
            + [run_fails("a[0]", "Conflict.")],
        ),
        "an item with no copy fails": (
            COPIED,
            [("a[0]", StepIsolated(error="Disk full."))],
            [done("a[0]", "failed", "Disk full."), done("a", "failed", ANY)]
            + [run_fails("a[0]", "Disk full.")],
        ),
        "a group ends with its last step": (
            step('steps = [{ id = "in", run = "make" }]'),
            [exits("a/in")],
            [done("a/in"), *PASSES],
        ),
    }
)
def test_fan_outs_and_groups(row):
    check(row)


def opens(path, kind, question, parks, **fields):
    return path, Like(RequestOpened, kind=kind, questions=(question,), parks=parks, **fields)


GATE, REQUIRED = step('gate = "Ship?"'), step('gate = "Ship?", required = true')
SEEN = ("a", GateInspected("digest", "2 files"))
SHIP = Question("a", "Ship?", "confirm")
NOBODY = ("a", RequestClosed("req-1", "unanswered"))
SECRET = Question("key", "Key?", sensitive=True)
KEY = 'ask = [{ id = "key", prompt = "Key?", sensitive = true }]'


def asking(keys=""):
    ask = f'ask = [{{ id = "name", prompt = "Name?"{keys} }}]'
    return step(ask, then='run = "echo {{ steps.a.answers.name }}"')


@table(
    {
        "a question with no default parks the run": (
            asking(),
            [],
            [
                ENTERED,
                ("a", StepStarted("ask")),
                opens("a", "question", Question("name", "Name?"), True),
            ],
        ),
        "the answer reaches later steps": (
            asking(),
            [answers("a", name="ann")],
            [done("a"), *runs("b", "echo ann")],
        ),
        "with nobody there, the default is the answer": (
            asking(', default = "bob"'),
            [NOBODY],
            [done("a"), *runs("b", "echo bob")],
        ),
        "a default for several choices is a list of texts": (
            asking(', kind = "multi", options = ["1", "2"], default = "{{ 1 }}"'),
            [NOBODY],
            [done("a"), *runs("b", "echo 1")],
        ),
        "a question that is cancelled aborts the run": (
            asking(),
            [("a", RequestClosed("req-1", "cancelled"))],
            fails("without an answer", "aborted"),
        ),
        "a choice with no options fails": (
            asking(', kind = "single", options = "{{ [] }}"'),
            [],
            [ENTERED, ("a", StepStarted("ask")), *fails("no options")],
        ),
        "a sensitive answer is asked for again after a resume": (
            step(KEY, then='run = "login {{ steps.a.answers.key }}"'),
            [answers("a", key="[REDACTED:key]"), exits("b", 1), RESUMED],
            [("b", StepStarted("run")), opens("b", "question", SECRET, True)],
        ),
        "a gate first finds what it would approve": (
            GATE,
            [],
            [ENTERED, ("a", StepStarted("gate")), Like("InspectGate")],
        ),
        "a gate shows the changes": (
            GATE,
            [SEEN],
            [opens("a", "gate", SHIP, False, detail="2 files")],
        ),
        "a required gate parks the run": (REQUIRED, [SEEN], [opens("a", "gate", SHIP, True)]),
        "an approval is checked": (GATE, [SEEN, answers("a", a=True)], [Like("InspectGate")]),
        "an approval passes": (GATE, [SEEN, answers("a", a=True), SEEN], PASSES),
        "one given in advance passes at once": (
            GATE,
            [SEEN, answers("a", "answers file", a=True)],
            PASSES,
        ),
        "a refusal aborts": (
            GATE,
            [SEEN, answers("a", "ann", "Too soon.", a=False)],
            fails("The gate was declined by ann. Too soon.", "aborted"),
        ),
        "a refusal that a later step tests does not": (
            step('gate = "Ship?"', then='run = "undo", when = "not steps.a.approved"'),
            [SEEN, answers("a", a=False)],
            [done("a"), *runs("b", "undo")],
        ),
        "with nobody there, a gate that is not required is skipped": (
            GATE,
            [SEEN, NOBODY],
            [done("a", "skipped", "Nobody was there to confirm it."), succeeds()],
        ),
        "a resume looks at a waiting gate again": (
            REQUIRED,
            [SEEN, RESUMED],
            [Like("InspectGate")],
        ),
        "an approval holds if nothing has changed": (
            REQUIRED,
            [SEEN, RESUMED, answers("a", a=True), SEEN],
            PASSES,
        ),
        "an approval of something else is asked for again": (
            REQUIRED,
            [SEEN, RESUMED, answers("a", a=True), ("a", GateInspected("other"))],
            [opens("a", "gate", SHIP, True, id="req-2")],
        ),
    }
)
def test_questions_and_gates(row):
    check(row)


MERGED = ("host", evolve(resumed(), merged_onto="c0ffee"))
TESTED = 'run = "make", until = "test"'
THEN_GATE = step(TESTED, then='gate = "Ship?", required = true')
AT_GATE = [exits("a"), exits("a"), ("b", GateInspected("old"))]


def checks(path):
    return path, CommandStarted("test", "check")


@table(
    {
        "a check that passed runs again, and its work does not": (
            THEN_GATE,
            [*AT_GATE, MERGED],
            [checks("a")],
        ),
        "then the gate that was open is shown anew": (
            THEN_GATE,
            [*AT_GATE, MERGED, exits("a"), ("b", GateInspected("new"))],
            [("b", Like(RequestOpened, id="req-2", kind="gate"))],
        ),
        "an answer to the old gate does not count": (
            THEN_GATE,
            [*AT_GATE, MERGED, answers("b", b=True), exits("a"), ("b", GateInspected("new"))],
            [("b", Like(RequestOpened, id="req-2", kind="gate"))],
        ),
        "a check that now fails gives its step another attempt": (
            THEN_GATE,
            [*AT_GATE, MERGED, exits("a", 1)],
            [("a", Like(StepRetried, attempt=2)), ("a", CommandStarted("make"))],
        ),
        "the steps after it stay done": (
            step(TESTED, then='run = "ship"'),
            [exits("a"), exits("a"), exits("b"), MERGED, exits("a")],
            PASSES,
        ),
        "a later step that had failed waits for the check": (
            step(TESTED, then='run = "ship"'),
            [exits("a"), exits("a"), exits("b", 1), MERGED, exits("a")],
            [done("a"), *runs("b", "ship")],
        ),
        "each item of a fan-out is checked again": (
            step(f'{TESTED}, for_each = ["x", "y"]'),
            [*[exits("a[0]")] * 2, *[exits("a[1]")] * 2, MERGED, exits("a[0]")],
            [done("a[0]"), checks("a[1]")],
        ),
        "a called program is not entered again": (
            step('program = "called", until = "test"'),
            [exits("a/say"), exits("a"), MERGED],
            [checks("a")],
        ),
        "a plain resume checks nothing": (THEN_GATE, [*AT_GATE, RESUMED], [Like("InspectGate")]),
    }
)
def test_after_a_merge_with_a_new_head(row):
    check(row)
