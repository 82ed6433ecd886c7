"""Opens a run for writing: a new one, a resumed one or a fork.

Everything that can be refused is checked here, before the first event is appended. It blocks.
"""

from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from itertools import islice, tee
from pathlib import Path
from typing import TYPE_CHECKING

from attrs import Factory, evolve

from playbill_actors.commands.names import split_call
from playbill_actors.commands.vetting import is_defined
from playbill_actors.config.home import Home
from playbill_actors.config.python_tools import missing_tools
from playbill_actors.config.roots import existing_folder, loggable
from playbill_actors.config.version import VERSION
from playbill_actors.credentials.vendors import addresses_in
from playbill_actors.programs.find import ProgramFinder
from playbill_actors.programs.language.model import every_step
from playbill_actors.programs.language.parse import parse_all
from playbill_actors.programs.language.uses import reads_message
from playbill_actors.programs.load import load_program, reload_program
from playbill_actors.protocol.port import Refused
from playbill_actors.runner.kinds.table import KINDS
from playbill_actors.runs.best_of import replacing_agents, with_best_of
from playbill_actors.runs.folds import LONE_AGENT, RunFolds
from playbill_actors.runs.leases import hold
from playbill_actors.runs.model_choice import check_model
from playbill_actors.runs.names import check_name, new_id, new_name, user_name
from playbill_actors.runs.options import DEFAULT_BINDING, ProgramInput
from playbill_actors.runs.own_folder import Arrival, arrive, awaits_worktree
from playbill_actors.runs.settings import SettingsResolver, check_images, check_not_nested
from playbill_actors.runs.until import with_until
from playbill_actors.runs.variables import differences, with_variables
from playbill_events.agent import AgentPrompted
from playbill_events.base import HOST, Event, Record
from playbill_events.behaviour import BEHAVIOUR
from playbill_events.classes import define, frozen
from playbill_events.errors import UsageError, quoted
from playbill_events.program import PROGRAM, ProgramLoaded
from playbill_events.run import InputReceived, RunForked, RunNoted, RunResumed, RunStarted
from playbill_events.settings import Settings
from playbill_events.store.base import Store
from playbill_events.store.opening import find_run
from playbill_events.store.rows import RunInfo
from playbill_projections.run_state import BRANCHES

if TYPE_CHECKING:
    from playbill_actors.clouds.sign_in import SignIns
    from playbill_actors.workspace.restore import How

_TRIES_GET_TEXT = RunNoted(
    "Tries that start now get a later /command as plain text. Resume with --best-of 1 to call it.",
    "warning",
)
_NOT_TYPED = RunNoted(
    "The message goes to the model as plain text. To call its /command, add --typed.", "warning"
)
_NO_SETUP = RunNoted(
    "--setup is for a fresh worktree, clone or fork folder, so it does not run in this one.",
    "warning",
)


@frozen
class FrontendPresence:
    """What the run's frontends mean for it."""

    listening: bool = False
    attended: bool = False
    has_credentials: bool = False
    """Whether keys come from somewhere other than the environment and the home."""
    by_worker: bool = False
    """Whether a worker has taken the run from a queue, to which it can go back."""
    works_here: bool = False
    """Whether this process goes on to do the run's work, and does not only queue it."""


@define
class Opening:
    """A run whose lease is held, and the events with which it starts or goes on."""

    info: RunInfo
    creates: bool
    events: list[tuple[str, Event]] = Factory(list)
    """Empty if there is nothing to do."""
    crashed: bool = False
    files_as_logged: bool = False
    sign_ins: "SignIns" = Factory(dict)
    """Those that were tried, so that the run need not fetch their tokens again."""


@frozen
class RunOpener:
    """Works out the events with which a run starts or goes on, and folds the log before them."""

    store: Store
    home: Home
    environ: Mapping[str, str]
    options: ProgramInput
    presence: FrontendPresence
    folds: RunFolds
    leases: ExitStack

    def open(self, program: str | AgentPrompted | None) -> Opening:
        """`program` is a name or a path, the prompt of a lone agent, or None to keep the run's."""
        resolver = SettingsResolver(self.options, self.home, self.environ)
        if self.options.resume is None:
            if self.options.fork_at is not None or self.options.restore:
                raise UsageError("`fork_at` and `restore` need `resume`, the run to go on from.")
            return self._start(program or "task", resolver)
        assert not isinstance(program, AgentPrompted)
        if self.options.worktree:
            raise UsageError("--worktree is for a new run. To go on elsewhere, fork with -C DIR.")
        if self.options.images and not self.options.message:
            raise UsageError("An image needs a message to go with. Give one with -m.")
        here = Path(self.options.install_dir or ".").expanduser().resolve()
        forks = self.options.fork_at is not None
        # A resume works in the folder that it is given, so that must not be part of a workspace.
        folder, above = Path.cwd() if forks else here, forks or not self.options.install_dir
        info = find_run(self.store, self.options.resume, folder, anywhere=forks, above=above)
        return (
            self._fork(info, program, resolver) if forks else self._resume(info, program, resolver)
        )

    def _start(self, program: str | AgentPrompted, resolver: SettingsResolver) -> Opening:
        options = self.options
        workspace = existing_folder(Path(options.install_dir or "."))
        settings = resolver.fresh(workspace, program)
        work = program if isinstance(program, AgentPrompted) else self._load(program, settings)
        loaded = work if isinstance(work, ProgramLoaded) else None
        settings = with_until(settings, options, loaded, resolver.notes)
        settings = with_best_of(settings, options, loaded)
        if isinstance(work, AgentPrompted):
            check_images(settings, work.images)
        if loaded is None or loaded.needs_model:
            check_not_nested(settings, self.environ)
        own_keys = not self.presence.has_credentials
        resolver.model.sign_ins = {} if self.presence.works_here else None
        settings = resolver.model.with_model_for(settings, loaded, check_key=own_keys)
        if loaded and options.message and not reads_message(parse_all(loaded, KINDS)[0]):
            text = f"{loaded.name} never reads the input `message`, so -m has no effect."
            resolver.notes.append(RunNoted(text, "warning"))
        if self._calls_a_file(settings, resolver.notes) and loaded:
            resolver.notes += _unexpanded(loaded)
        settings, info = self._ready(settings, loaded), self._claim_name(workspace)
        apart = options.worktree or _lacks_branch(loaded, workspace, info.id)
        if apart:
            from playbill_actors.workspace.worktrees import open_worktree

            worktree, notes = open_worktree(workspace, info.id, self.home)
            resolver.notes += [RunNoted(note, "warning") for note in notes]
            settings = evolve(settings, workspace=str(worktree), origin=str(workspace))
        elif options.setup:
            resolver.notes.append(_NO_SETUP)
        name, tags = (loaded.name, loaded.tags) if loaded else ("", ())
        tags = tuple(dict.fromkeys((*tags, *options.tags)))
        started = RunStarted(
            info.id,
            info.uid,
            name,
            settings,
            BEHAVIOUR,
            1,
            VERSION,
            user_name(),
            tags,
            apart,
        )
        events: list[tuple[str, Event]] = [(HOST, started)]
        events += [(HOST, note) for note in resolver.notes]
        if options.images:
            images = tuple(options.images)
            events.append((HOST, InputReceived(new_id(), "See the attached.", "inject", images)))
        events.append((PROGRAM if loaded else LONE_AGENT, work))
        return Opening(info, True, events, sign_ins=resolver.model.sign_ins or {})

    def _calls_a_file(self, settings: Settings, notes: list[RunNoted]) -> bool:
        """Whether the message calls a command that a file defines. Raises Refused."""
        given = self.options.message or "", settings, self.home, self.environ
        if settings.typed:
            return is_defined(*given)
        with suppress(Refused):
            if is_defined(*given):
                notes.append(_NOT_TYPED)
        return False

    def _load(self, program: str, settings: Settings) -> ProgramLoaded:
        finder = ProgramFinder(Path(settings.workspace), self.home, settings.trusted)
        given = self.options
        return load_program(program, finder, KINDS, given.values, given.message, given.overlay)

    def _ready(self, settings: Settings, loaded: ProgramLoaded | None) -> Settings:
        if settings.sandbox:
            from playbill_actors.processes.sandbox import check_sandbox

            check_sandbox(settings.policies)
        workspace = Path(settings.workspace)
        if (self.home.config / "mcp.json").exists() or (workspace / ".mcp.json").exists():
            from playbill_actors.tools.mcp_config import read_servers

            read_servers(workspace, self.home, self.environ, trusted=settings.trusted)
        presence = self.presence
        addresses = settings.addresses | addresses_in(self.environ)
        settings = evolve(
            settings, listening=presence.listening, attended=presence.attended, addresses=addresses
        )
        if presence.by_worker:
            return settings
        return with_variables(settings, loaded, self.environ, self.home)

    def _claim_name(self, workspace: Path) -> RunInfo:
        name = new_name() if self.options.run_id is None else check_name(self.options.run_id)
        if self.store.is_taken(name):
            raise UsageError(
                f"The run id {quoted(name)} is taken. Choose another, or `playbill resume {name}`."
            )
        return hold(self.store, RunInfo(new_id(), name, str(workspace), "", 0, {}), self.leases)

    def _resume(self, info: RunInfo, program: str | None, resolver: SettingsResolver) -> Opening:
        options, folds = self.options, self.folds
        if options.run_id not in (None, info.id):
            raise UsageError(
                "A resumed run keeps its id. `playbill fork` makes a run with another."
            )
        info = hold(self.store, info, self.leases)
        run = self._fold(self.store.records(info, upto=info.head)).run
        converses = self.presence.listening and folds.loaded and folds.loaded.converses
        wanted = options.message or options.restore or program or run.inputs or converses
        wanted = wanted or (folds.loaded and folds.loaded.repeats)
        wanted = wanted or options.until not in (None, run.settings.until)
        if run.status == "success" and not wanted and not self.store.inbox(info.uid):
            return Opening(info, False)
        imported = run.configured_at <= info.imported
        folder = Path(options.install_dir or ("." if imported else run.settings.workspace))
        ours = folder.is_dir() and str(folder) == run.settings.workspace
        if run.trial and not (ours or imported or self.presence.by_worker):
            raise UsageError(
                f"Run {info.id} is a try of an eval, and works only in a folder of its own. "
                f"`playbill submit --resume {info.id}` goes on with it there."
            )
        made = not imported and awaits_worktree(run, folder.expanduser().resolve(), self.home)
        if not (folder.expanduser().exists() or options.install_dir or options.restore or made):
            raise UsageError(
                f"The workspace of run {info.id}, {folder}, is gone. If it moved, name it with -C; "
                "to rebuild its files in another clone, add --restore."
            )
        may_lack = options.restore or made
        workspace = folder.expanduser().resolve() if may_lack else existing_folder(folder)
        if options.restore and imported and not options.install_dir:
            raise UsageError(
                "Name the folder in which to restore an imported run's files, with -C."
            )
        arrival = (
            Arrival(workspace) if imported else arrive(self.store, info, run, workspace, self.home)
        )
        restores = options.restore and not made
        if restores and (
            imported or str(workspace) not in (run.settings.workspace, run.settings.origin)
        ):
            arrival = evolve(arrival, fresh=True)
        events = self._going_on(arrival, program, resolver, imported)
        if restores:
            self._restore(events, info, info.head, workspace, "merge")
        # A run with no baseline has started no command, and looking for orphans takes time.
        untouched = run.status == "queued" and run.base is None
        return Opening(info, False, events, run.status != "success" and not untouched)

    def _fork(self, parent: RunInfo, program: str | None, resolver: SettingsResolver) -> Opening:
        from playbill_actors.runs.forking import MOVED, fork_point, standing_prompt

        assert self.options.fork_at is not None
        # The log is read once, since a baseline may hold 50,000 files.
        for_point, for_folds, for_files = tee(self.store.records(parent), 3)
        seq = fork_point(for_point, parent, self.options.fork_at, resolver.notes)
        run = self._fold(islice(for_folds, seq)).run
        if not program:
            resolver.notes += standing_prompt(self.options, self.folds.loaded)
        info = self._claim_name(Path())
        # A fork of this fork may start among the events that came from a bundle.
        imported = min(parent.imported, seq)
        info = evolve(info, parent_uid=parent.uid, parent_seq=seq, head=seq, imported=imported)
        folder = self.options.install_dir or self.home.data / "forks" / info.id
        workspace = Path(folder).expanduser().resolve()
        forked = RunForked(info.id, info.uid, parent.id, parent.uid, seq, run.hash, counts_on=True)
        arrival = Arrival(workspace, fresh=True)
        events = self._going_on(arrival, program, resolver, run.configured_at <= imported)
        exact = self._restore(events, parent, seq, workspace, "fork", for_files)
        if (before := run.settings.workspace) != str(workspace):
            moved = MOVED.format(own=workspace, before=before)
            events.insert(1, (HOST, InputReceived(new_id(), moved, "note", source="fork")))
        return Opening(info, True, [(HOST, forked), *events], files_as_logged=exact)

    def _fold(self, records: Iterable[Record]) -> RunFolds:
        from playbill_actors.runs.replay import check_behaviour

        self.folds.fold(records)
        check_behaviour(self.folds)
        return self.folds

    def _going_on(
        self, arrival: Arrival, program: str | None, resolver: SettingsResolver, imported: bool
    ) -> list[tuple[str, Event]]:
        options, run, loaded = self.options, self.folds.run, self.folds.loaded
        folder, by_worker = loggable(arrival.folder), self.presence.by_worker
        settings = resolver.continued(run.settings, folder, imported=imported, by_worker=by_worker)
        settings = arrival.settle(settings, run, self.home)
        resolver.notes += map(RunNoted, arrival.notes)
        if options.setup and not (arrival.fresh or run.setup.applies_to(settings.workspace)):
            resolver.notes.append(_NO_SETUP)
        if options.fallback and not self.presence.has_credentials:
            resolver.model.check_fallback_keys(settings)
        rebound = options.binding not in (None, DEFAULT_BINDING) or options.fallback
        if rebound or options.max_cost is not None or not settings.binding.model:
            settings = resolver.model.with_model(settings, needed=False)
        reloaded = self._reload(program, settings) if program or options.values else None
        if (going := reloaded or loaded) is None or going.needs_model:
            check_model(settings)
            if options.fork_at is not None:
                check_not_nested(settings, self.environ)
        keys = not self.presence.has_credentials
        other = differences(settings, self.environ, self.home, keys=keys)
        if other and not self.presence.by_worker:
            resolver.notes.append(RunNoted(other, "warning"))
        settings = with_until(settings, options, reloaded or loaded, resolver.notes)
        settings = with_best_of(settings, options, reloaded or loaded)
        settings = self._ready(settings, reloaded or loaded)
        if lost := missing_tools(run.settings.python_tools, settings.python_tools):
            resolver.notes.append(RunNoted(lost, "warning"))
        self._calls_a_file(settings, resolver.notes)
        resumed = RunResumed(
            settings,
            BEHAVIOUR,
            run.epoch + 1,
            VERSION,
            user_name(),
            imported,
            tuple(options.tags),
            arrival.fresh,
            by_worker=self.presence.by_worker,
        )
        events: list[tuple[str, Event]] = [(HOST, resumed), *((HOST, n) for n in resolver.notes)]
        if imported and not settings.binding.base_url and self._had_endpoint():
            text = "An imported run's endpoints are not used. Name one with --base-url if need be."
            events.append((HOST, RunNoted(text, "warning")))
        events += replacing_agents(self.folds, options)
        if reloaded:
            events.append((PROGRAM, reloaded))
        texts = [entry.as_typed for entry in run.inputs.values()]
        texts += [options.message] if options.message and settings.typed else []
        if settings.best_of > 1 and any(map(split_call, texts)):
            events.append((HOST, _TRIES_GET_TEXT))
        if options.message:
            given = InputReceived(new_id(), options.message, "inject", tuple(options.images), "-m")
            events.append((HOST, given))
        return events

    def _reload(self, program: str | None, settings: Settings) -> ProgramLoaded:
        if (loaded := self.folds.loaded) is None:
            run_id = self.folds.run.id
            raise UsageError(f"Run {run_id} is a lone agent, so it has no program or inputs.")
        finder = ProgramFinder(Path(settings.workspace), self.home, settings.trusted)
        return reload_program(program, loaded, finder, KINDS, self.options.values)

    def _had_endpoint(self) -> bool:
        sources = self.folds.loaded.sources if self.folds.loaded else ()
        return any(self.folds.run.endpoints) or any("base_url" in each.text for each in sources)

    def _restore(
        self,
        events: list[tuple[str, Event]],
        info: RunInfo,
        upto: int,
        folder: Path,
        how: "How",
        records: Iterable[Record] | None = None,
    ) -> bool:
        """It comes after all that can be refused, and amends the events of `_going_on`.

        Returns whether the files are known to be just as the log has them.
        """
        from playbill_actors.workspace.restore import restore

        restored = restore(self.store, info, upto, folder, self.home, how, records)
        resumed = events[0][1]
        assert isinstance(resumed, RunResumed)
        notes = [(HOST, RunNoted(note)) for note in restored.notes]
        events[:1] = [(HOST, evolve(resumed, merged_onto=restored.merged_onto)), *notes]
        return restored.exact


def _unexpanded(loaded: ProgramLoaded) -> list[RunNoted]:
    """A message calls its command only where it is the whole of a prompt."""
    steps = every_step(parse_all(loaded, KINDS)[0].steps)
    if any("".join(step.body.split()) == "{{inputs.message}}" for step in steps):
        return []
    text = f"{loaded.name} takes the command in -m as plain text. Run it with task or chat."
    return [RunNoted(text, "warning")]


def _lacks_branch(loaded: ProgramLoaded | None, workspace: Path, run_id: str) -> bool:
    """Whether the program opens a pull request, and the workspace is not on the run's branch."""
    if not (loaded and loaded.forge == "pushes"):
        return False
    from playbill_actors.workspace.git import Repository

    if (repository := Repository.around(workspace)) is None or repository.head() is None:
        raise UsageError(
            f"{loaded.name} opens a pull request, so it needs a clone of the repository, and "
            f"{workspace} is none. Name one with -C."
        )
    return repository.branch() != BRANCHES + run_id
