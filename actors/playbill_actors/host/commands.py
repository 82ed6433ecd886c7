"""The one dispatcher of typed text: `/commands` and `!commands`."""

from collections.abc import Awaitable, Callable
from pathlib import Path

import trio
from attrs import evolve

from playbill_actors.commands.names import COMMANDS, command_in
from playbill_actors.commands.vetting import is_defined
from playbill_actors.config.effort import read_effort
from playbill_actors.config.preferences import update_project
from playbill_actors.models.choose import check_binding
from playbill_actors.policy.refusals import backend_refusal
from playbill_actors.processes.withheld import withheld_in
from playbill_actors.protocol.frames import Submit
from playbill_actors.protocol.port import Refused
from playbill_actors.runs.folds import RunFolds
from playbill_actors.runs.model_choice import rebind
from playbill_actors.runs.names import new_id
from playbill_actors.runtime import clock
from playbill_actors.runtime.context import RunContext
from playbill_actors.runtime.journal import Journal
from playbill_actors.triggers.keeping import Triggers
from playbill_events.agent import ModelWaiting, ModelWoke
from playbill_events.base import HOST, Event
from playbill_events.errors import Fenced, PlaybillError, StoreError
from playbill_events.run import InputReceived, RunConfigured, RunNoted
from playbill_events.settings import Binding, Rules, Settings
from playbill_events.tools import ToolFinished, ToolPrinted, ToolStarted, ToolStatus
from playbill_projections.commands import spending_lines
from playbill_projections.modes import MODES, in_mode, mode_of
from playbill_projections.run_state import RunState
from playbill_projections.text import head_and_tail, one_line, suggestion
from playbill_projections.waits import seconds_left

COMMAND_SECONDS = 600
_NO_CONVERSATION = "There is no conversation to compact yet."


def cut_waits_short(journal: Journal, by: str) -> None:
    """What `/retry` does, whether the run has a process or not. Raises Refused."""
    for path, wait in model_waits(journal.run).items():
        journal.append(path, ModelWoke(by, round(seconds_left(wait, clock.now()), 3)))


def model_waits(run: RunState) -> dict[str, ModelWaiting]:
    """Raises Refused if there are none."""
    if not run.waits.models:
        raise Refused("The run is not waiting for a model, so there is nothing to try again.")
    return dict(run.waits.models)


def compaction_request(run: RunState, source: str) -> InputReceived:
    """What `/compact` logs, whether the run has a process or not. Raises Refused."""
    if not run.usage_by_model and not run.parent:
        raise Refused(_NO_CONVERSATION)
    return InputReceived(new_id(), "/compact", "compact", source=source)


def mode_change(run: RunState, mode: str, source: str) -> RunConfigured:
    """What `/mode NAME` logs, whether the run has a process or not. Raises Refused."""
    if mode not in MODES:
        raise Refused(f'There is no mode "{one_line(mode, 40)}". {suggestion(mode, list(MODES))}')
    return RunConfigured(evolve(run.settings, rules=in_mode(run.settings.rules, mode)), source)


class Dispatcher:
    """Quick commands are logged at once. Slow ones report when they are done."""

    def __init__(self, context: RunContext, folds: RunFolds, triggers: Triggers) -> None:
        self._context, self._folds, self._triggers = context, folds, triggers
        self._running: set[trio.CancelScope] = set()
        self.settled = trio.Event()
        """Set once the latest slow command is done; input that follows one must wait for it."""
        self.settled.set()

    def obey(self, text: str, source: str) -> None:
        """Do what `command_in` finds in typed text."""
        name = command_in(text)
        if name in COMMANDS:
            getattr(self, f"_{name[1:].replace('-', '_')}")(text.removeprefix(name).strip(), source)
        else:
            started = ToolStarted(f"user_{new_id()}", "shell", {"command": text[1:].strip()})
            self._log(started)
            # It can be cancelled from the moment that it is shown.
            self._running.add(scope := trio.CancelScope())
            self._later(lambda: self._shell(started.call_id, started.arguments["command"], scope))

    def calls_a_file(self, submit: Submit) -> bool:
        """Whether the message calls a command that a file defines. Raises Refused."""
        context = self._context
        return is_defined(
            submit.text, context.run.settings, context.home, context.environ, strict=submit.strict
        )

    def always_allow(self, rules: tuple[str, ...], by: str) -> None:
        if rules:
            settings = self._context.run.settings
            self._configure(evolve(settings, rules=settings.rules + Rules(allow=rules)), by)
            try:
                project = Path(settings.origin or settings.workspace)
                update_project(self._context.home, project, allow=rules)
            except PlaybillError as error:
                self._log(RunNoted(f"Granted for this run only. {error}", "warning"))

    def cancel_commands(self) -> None:
        for scope in self._running:
            scope.cancel()

    def _log(self, *events: Event) -> None:
        self._context.journal.append(HOST, *events)

    def _configure(self, settings: Settings, by: str) -> None:
        changed = settings.binding != self._context.run.settings.binding
        if changed and (refusal := backend_refusal(settings.policies, settings.binding.model)):
            raise Refused(refusal)
        self._log(RunConfigured(settings, by))

    def _later(self, work: Callable[[], Awaitable[None]]) -> None:
        async def report() -> None:
            try:
                await work()
            except (StoreError, Fenced):
                raise
            except PlaybillError as error:
                self._log(RunNoted(str(error), "warning"))
            finally:
                done.set()

        self.settled = done = trio.Event()
        self._context.nursery.start_soon(report)

    def _help(self, _: str, source: str) -> None:
        from playbill_actors.commands.catalogue import Catalogue

        context = self._context
        found = Catalogue.of(context.run.settings, context.home, context.environ)
        lines = [about.line(name) for name, about in found.listing().items()]
        lines += ["!COMMAND: Run it yourself; the agent sees the output", "@FILE: Attach a file"]
        lines += [
            f"{name} is built in, so {path} is not used. Rename it."
            for name, path in found.hidden.items()
        ]
        self._log(RunNoted("\n".join(lines)))

    def _model(self, arguments: str, source: str) -> None:
        settings, withheld = self._context.run.settings, withheld_in(self._context)
        if arguments:
            model, _, url = arguments.partition(" ")
            binding = rebind(settings.binding, Binding(model, url.strip() or None))
            binding = check_binding(binding, self._context.home)
            self._configure(settings := evolve(settings, binding=binding), source)
        said = f"The model is {settings.binding.model}."
        if lost := sorted((withheld_in(self._context) - withheld) & self._context.environ.keys()):
            said += f" Commands no longer get {', '.join(lost)}, but any that started before did."
        self._log(RunNoted(said))

    def _effort(self, level: str, source: str) -> None:
        settings = self._context.run.settings
        if level := read_effort(level, "/effort"):
            self._configure(settings := evolve(settings, effort=level), source)
        said = f"The effort is {settings.effort or 'default'}."
        if any(agent.spec.effort for agent in self._folds.agent_states.active.values()):
            said += " A step or a subagent that sets its own keeps that."
        self._log(RunNoted(said))

    def _mode(self, wanted: str, source: str) -> None:
        if wanted:
            self._log(mode_change(self._context.run, wanted, source))
        mode = mode_of(self._context.run.settings.rules)
        self._log(RunNoted(f"The mode is {mode}: {MODES[mode].description}."))

    def _plan(self, _: str, source: str) -> None:
        self._toggle("plan", source)

    def _accept_edits(self, _: str, source: str) -> None:
        self._toggle("accept-edits", source)

    def _toggle(self, mode: str, source: str) -> None:
        was_on = mode_of(self._context.run.settings.rules) == mode
        self._log(mode_change(self._context.run, "default" if was_on else mode, source))
        state = "off" if was_on else f"on: {MODES[mode].description}"
        self._log(RunNoted(f"{mode.capitalize()} mode is {state}."))

    def _cost(self, _: str, source: str) -> None:
        self._log(RunNoted("\n".join(spending_lines(self._context.run))))

    def _clear(self, _: str, source: str) -> None:
        active = self._folds.agent_states.active.values()
        if not (self._context.run.calls or self._context.run.parent or any(a.turn for a in active)):
            raise Refused("There is no conversation to clear yet.")
        self._log(InputReceived(new_id(), "/clear", "clear", source=source))
        if not active:
            self._log(RunNoted("The conversation will be cleared before your next message."))

    def _compact(self, _: str, source: str) -> None:
        active = self._folds.agent_states.active.values()
        if active and not any(agent.replies for agent in active):
            raise Refused(_NO_CONVERSATION)
        self._log(compaction_request(self._context.run, source))

    def _retry(self, _: str, source: str) -> None:
        agents = self._folds.agent_states.active.values()
        unanswered = any(a.owes_reply and not (a.turn or a.parent) for a in agents)
        # An editor ends the turn before it sends anything, and the wait with it.
        if unanswered and not self._context.run.waits.models:
            self._log(InputReceived(new_id(), "Try again.", "submit", source=source))
        else:
            cut_waits_short(self._context.journal, source)

    def _schedule(self, arguments: str, source: str) -> None:
        self._log(RunNoted(self._triggers.obey(arguments, source)))

    def _undo(self, _: str, source: str) -> None:
        from playbill_actors.workspace.undo import undo_live

        async def undo() -> None:
            undone = await undo_live(self._context)
            self._log(RunNoted("\n".join(undone.lines), restates=undone.restates))

        self._later(undo)

    def _fork(self, folder: str, source: str) -> None:
        from playbill_actors.runs.holding import fork_aside

        context = self._context

        async def fork() -> None:
            await context.journal.flush()
            target = context.workspace.parent / Path(folder).expanduser() if folder else None
            run = await fork_aside(context.journal.info, target, context.home, context.environ)
            where = f"Forked as {run.id}, in {run.settings.workspace}."
            advice = context.home.worded(f"`playbill resume {run.id} -m TEXT` goes on there.")
            self._log(RunNoted(f"{where} {advice}"))

        self._later(fork)

    async def _shell(self, call_id: str, command: str, scope: trio.CancelScope) -> None:
        from playbill_actors.processes.commands import run_command

        context = self._context
        await context.journal.flush()
        watch = await context.files.begin()
        status: ToolStatus = "cancelled"
        output, code = "", None
        with scope:
            await trio.lowlevel.checkpoint_if_cancelled()
            try:
                done = await run_command(
                    context,
                    command,
                    directory=context.workspace,
                    timeout=COMMAND_SECONDS,
                    on_output=lambda text: self._log(ToolPrinted(call_id, text)),
                )
                output, code = head_and_tail(done.output, 30_000), done.exit_code
                status = "timeout" if done.timed_out else "error" if code else "ok"
            except (OSError, PlaybillError) as error:
                status, output = "error", str(error)
        self._running.discard(scope)
        told = f"The user ran a command ({status}).\n$ {command}\n{output}"
        finished = ToolFinished(call_id, "shell", status, output, exit_code=code)
        note = InputReceived(new_id(), told, "note", source="!")
        await context.files.end(watch, HOST, finished, note, call_id=call_id)
