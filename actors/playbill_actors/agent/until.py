"""`--until`: a turn of the run's own agent is done only when a command passes.

Every text here reaches the model or the log, so changing one changes behaviour: see `Change`.
"""

from playbill_actors.permissions import parent_folders
from playbill_events.agent import AgentTold, ModelCalled, TurnFinished
from playbill_events.base import Event
from playbill_events.classes import define
from playbill_events.program import CommandFinished, CommandPrinted, CommandStarted
from playbill_events.requests import Question, RequestAnswered, RequestClosed, RequestOpened
from playbill_events.settings import AgentSpec
from playbill_projections.checks import AGAIN, FEEDBACK, ending_of, has_passed, last_words
from playbill_projections.run_state import RunState
from playbill_projections.text import count, head_and_tail, one_line

ATTEMPTS = 3

_FOLDED = {
    *(ModelCalled, AgentTold, TurnFinished),
    *(CommandStarted, CommandPrinted, CommandFinished),
    *(RequestOpened, RequestAnswered, RequestClosed),
}


@define
class Checking:
    """How one agent stands with the run's check."""

    run: RunState
    running: CommandStarted | None = None
    printed: str = ""
    request: RequestOpened | None = None
    """In a fork, the open request to run a check that names the parent's folder."""
    _consent: tuple[str, str, bool] | None = None
    """The run that asked, the command, and the answer."""
    _settled: str = ""
    """The command that has passed, if the agent has only read and talked since."""
    _failed: tuple[str, CommandFinished] | None = None
    _untold: bool = False
    """Whether the model has yet to see that failure."""
    _fresh: bool = False
    """Whether it failed after the model's latest reply."""
    _failures: int = 0
    """In the latest turn that did any work."""
    _turn_over: bool = False

    def command(self, spec: AgentSpec) -> str:
        return "" if spec.parent or spec.contest == "judge" else self.run.settings.until

    def unsettle(self) -> None:
        """The agent has started a call that may change something."""
        self._settled = ""

    def evolve(self, event: Event) -> None:
        if type(event) not in _FOLDED:
            return
        match event:
            case ModelCalled(purpose="turn"):
                self._failures = 0 if self._turn_over else self._failures
                self._fresh = self._turn_over = False
            case CommandStarted():
                self._failures = 0 if self._turn_over else self._failures
                self.running, self.printed, self._turn_over = event, "", False
            case CommandPrinted():
                self.printed += event.text
            case CommandFinished() if self.running:
                command, self.running, self.printed = self.running.command, None, ""
                self._settled = command if has_passed(event) else ""
                self._untold = self._fresh = not self._settled and event.status != "unknown"
                self._failed = (command, event) if self._untold else None
                self._failures += self._untold
            case AgentTold(why="check"):
                self._untold = False
            case RequestOpened(kind="permission", call_id=""):
                self.request = event
            case RequestAnswered() if self.request and self.request.id == event.id:
                self._consent = self.run.uid, self.request.detail, event.approved
                self.request = None
            case RequestClosed() if self.request and self.request.id == event.id:
                self.request = None
            case TurnFinished():
                self._turn_over = True
                if self._consent and not self._consent[2]:
                    self._consent = None
                if self.run.settings.rules.read_only:
                    self._settled = self.run.settings.until

    def is_owed(self, spec: AgentSpec) -> bool:
        """Between turns: whether the check is new, or was put off for background work."""
        command = self.command(spec)
        return command not in ("", self._settled) and not self.run.settings.rules.read_only

    def feedback(self, spec: AgentSpec) -> AgentTold | None:
        """The failure that the model has not seen. One that ended a turn opens the next."""
        if not (self._untold and self._failed and self._failed[0] == self.command(spec)):
            return None
        output = head_and_tail(self._failed[1].output, FEEDBACK)
        shown = f" Its output:\n\n{output}" if output else ""
        return AgentTold(f"{_reason(*self._failed)}{shown}\n\n{AGAIN}", "check")

    def conclude(self, spec: AgentSpec) -> Event:
        """The agent thinks that it is done."""
        command, run = self.command(spec), self.run
        if not command or run.settings.rules.read_only:
            return TurnFinished("success")
        if self._fresh and self._failed and self._failed[0] == command:
            finished, reason = self._failed[1], _reason(*self._failed)
            if finished.status == "error":
                return TurnFinished("failed", reason)
            if self._failures < ATTEMPTS and (told := self.feedback(spec)):
                return told
            gave_up = f"Gave up after {count(self._failures, 'attempt')}."
            return TurnFinished("failed", f"{gave_up} {reason}{last_words(finished)}")
        if self._settled == command and run.checks.vouch_for(command):
            return TurnFinished("success")
        return self.start(spec)

    def start(self, spec: AgentSpec) -> Event:
        """The check, or in a fork what must come first if it names the parent's folder."""
        command, run = self.command(spec), self.run
        folder = run.parent_folders and (
            parent_folders.in_text(run, [command])
            or parent_folders.in_paths(
                run, list(parent_folders.words_in([command])), run.settings.workspace
            )
        )
        if not folder or self._consent == (run.uid, command, True):
            return CommandStarted(command, "check", spec.dir, spec.env, sandbox=spec.sandbox)
        why = parent_folders.objection(run, folder)
        if self._consent == (run.uid, command, False):
            return TurnFinished("failed", f"Permission was denied for the check: {why}.")
        question = Question("allow", f"Allow the check? ({why})", "confirm")
        return RequestOpened(run.next_request_id, "permission", (question,), True, detail=command)


def _reason(command: str, finished: CommandFinished) -> str:
    return f"The check `{one_line(command, 200)}` {ending_of(finished)}."
