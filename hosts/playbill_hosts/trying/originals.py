"""Reads a past run for what it takes to do its work again, and to score that."""

import os
from pathlib import Path

from attrs import Factory, evolve

from playbill_actors.config.home import Home
from playbill_actors.permissions import parent_folders
from playbill_actors.permissions.rules import parse_rule
from playbill_actors.programs.find import ProgramFinder
from playbill_actors.programs.load import load_program
from playbill_actors.runner.kinds.table import KINDS
from playbill_actors.runner.protecting import protected_changes
from playbill_actors.runner.scope import Scope
from playbill_actors.runs.folds import RunFolds
from playbill_actors.runs.lone import as_task
from playbill_actors.runs.options import ProgramInput
from playbill_actors.secrets.known import PLACEHOLDER
from playbill_events.agent import AgentPrompted
from playbill_events.base import Json, Record
from playbill_events.classes import define, frozen
from playbill_events.errors import UsageError
from playbill_events.landing import LandingHandedBack
from playbill_events.program import ProgramLoaded, StepStarted
from playbill_events.requests import RequestAnswered
from playbill_events.run import InputReceived, RunResumed, RunStarted
from playbill_events.settings import Settings
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_events.trials import Protection, TrialPlanned
from playbill_hosts.trying.scratch import scratch
from playbill_projections.checks import Check, ending_of, has_passed, last_words
from playbill_projections.run_state import RunState
from playbill_projections.text import one_line


@frozen
class Original:
    settings: Settings
    program: ProgramLoaded
    messages: tuple[InputReceived, ...]
    trial: TrialPlanned
    source: str
    """Where a worker on another machine can clone it, if its queue was told."""
    cost: float | None
    approvals: int
    """How many calls a person allowed just once."""


@frozen
class _Standard:
    """What the run held its work to, as of one event."""

    seq: int
    checks: tuple[Check, ...]
    protected: tuple[Protection, ...]


@define
class _Reading:
    folds: RunFolds = Factory(RunFolds)
    first_prompt: AgentPrompted | None = None
    folders: dict[str, None] = Factory(dict)
    messages: list[InputReceived] = Factory(list)
    answers: dict[str, Json] = Factory(dict)
    approvals: int = 0
    at_gate: _Standard | None = None
    """No try goes past a gate, so what came after the first one cannot score it."""
    handed_back: _Standard | None = None
    """What came after `land --fix` was about other files than a try has."""
    _guard: tuple[str, int] = ("", 0)
    """The last step that protected files, and where it began."""

    def evolve(self, record: Record) -> None:
        match event := record.event:
            case RunStarted() | RunResumed():
                self.folders[event.settings.workspace] = None
            case StepStarted("gate"):
                self.at_gate = self.at_gate or self.handed_back or self.standard()
            case LandingHandedBack():
                self.handed_back = self.handed_back or self.standard()
            case AgentPrompted(step=path):
                self.first_prompt = self.first_prompt or event
                node = self.folds.program.node_at(path)
                if node and node.step.protect and not node.follows and path != self._guard[0]:
                    self._guard = path, record.seq
            case InputReceived(mode="submit" | "inject", to="") if not self.cut_at:
                self.messages.append(evolve(event, mode="submit") if self.first_prompt else event)
            case RequestAnswered() if pending := self.folds.run.pending.get(event.id):
                request = pending.request
                self.approvals += request.kind == "permission" and event.approved
                if request.kind == "question" and request.step and not request.call_id:
                    told = {q.id: event.values.get(q.id) for q in request.questions}
                    if not any(question.sensitive for question in request.questions):
                        self.answers[request.step] = told
        self.folds.evolve(record)

    @property
    def cut_at(self) -> _Standard | None:
        return self.at_gate or self.handed_back

    def standard(self) -> _Standard:
        run, program = self.folds.run, self.folds.program
        rules = filter(None, map(parse_rule, run.settings.rules.deny))
        denied = [r.pattern for r in rules if r.names("edit_file") or r.names("write_file")]
        protected = [Protection(tuple(filter(None, denied)), 0)]
        if node := program.node_at(self._guard[0]):
            scope = Scope(program, node)
            # A later step may have changed them by right. The step itself may not have.
            seq = self._guard[1] if protected_changes(scope) else run.seq
            protected.append(Protection(scope.texts("protect", node.step.protect), seq))
        return _Standard(run.seq, run.checks.all(), tuple(p for p in protected if p.patterns))


def read_original(store: Store, info: RunInfo, setup: str | None, home: Home) -> Original:
    """Raises UsageError with why the run cannot be done again.

    It runs the checks that had passed once more, so that no money goes on tries that cannot pass.
    """
    if info.imported:
        raise UsageError("It came in a bundle, so its commands and rules carry no authority here.")
    reading = _Reading()
    for record in store.records(info, upto=info.head):
        reading.evolve(record)
    run, standard = reading.folds.run, reading.cut_at or reading.standard()
    if run.trial:
        raise UsageError("It is itself a try of an eval.")
    if run.status in ("queued", "running"):
        raise UsageError("It has not finished.")
    settings = evolve(run.settings, no_forge=True)
    settings = settings if setup is None else evolve(settings, setup=setup.strip())
    own = settings.origin or settings.workspace
    folders = (*(each for each in reading.folders if each != own and os.path.isabs(each)), own)
    checks = _checks(standard, settings, folders, gated=bool(reading.at_gate))
    if run.base is None:
        raise UsageError("Its log has no record of the files that it began with.")
    checks = _those_that_hold(store, info, standard.seq, checks, settings, home)
    trial = TrialPlanned(
        info.id,
        info.uid,
        folders,
        tuple(map(Check.as_command, checks)),
        standard.protected,
        reading.answers,
        all(check.passed for check in checks) and bool(reading.cut_at or run.status == "success"),
    )
    program, messages = reading.folds.loaded, reading.messages
    if program is None:
        assert reading.first_prompt
        given = as_task(reading.first_prompt, ProgramInput())
        finder = ProgramFinder(Path(own), home, False)
        program = load_program("task", finder, KINDS, {}, given.message, given.overlay)
        settings = evolve(settings, flags={**settings.flags, **given.flags})
        if given.images:
            pictures = InputReceived("images", "See the attached.", "inject", tuple(given.images))
            messages.insert(0, pictures)
    source, cost = run.queued.source if run.queued else "", run.usage.cost if run.calls else 0.0
    return Original(settings, program, tuple(messages), trial, source, cost, reading.approvals)


def _checks(
    standard: _Standard, settings: Settings, folders: tuple[str, ...], *, gated: bool
) -> list[Check]:
    checks: list[Check] = []
    owed = [Check(settings.until)] if settings.until else []
    for check in (*reversed(standard.checks), *owed):
        if check.command.strip() != "true" and check.as_command() not in map(
            Check.as_command, checks
        ):
            checks.insert(0, check)
    if not checks:
        raise UsageError(
            f"It ran no check{' before its gate' * gated}, so nothing can score a try. A run gets "
            'one from --until, or from a step\'s "until".'
        )
    elsewhere = RunState(parent_folders=folders)
    for check in checks:
        words, name = [check.command, check.dir, check.env], one_line(check.command, 80)
        if folder := parent_folders.in_text(elsewhere, words):
            raise UsageError(f"Its check `{name}` names {folder}, which no try may use.")
        if PLACEHOLDER.search(str(words)):
            raise UsageError(f"Its check `{name}` needs a secret, which the log does not keep.")
    return checks


def _those_that_hold(
    store: Store, info: RunInfo, seq: int, checks: list[Check], settings: Settings, home: Home
) -> list[Check]:
    """A check that passed half way, as `! pytest` does before the code is there, is left out."""
    holding = []
    with scratch(store, info, seq, home) as here:
        if failed := here.set_up(settings):
            raise UsageError(f"Its setup command {ending_of(failed)}.{last_words(failed)}")
        for check in checks:
            finished = here.run(check.as_command(), settings) if check.passed else None
            if finished is None or has_passed(finished):
                holding.append(check)
            elif check.current or (check is checks[-1] and not holding):
                raise UsageError(
                    f"In a fresh folder, its check `{one_line(check.command, 80)}` "
                    f"{ending_of(finished)} even on its own files. If it needs ignored files, make "
                    f"them with --setup.{last_words(finished)}"
                )
    return holding
