"""What the screens can do to runs: start them, resume them, and send them commands."""

import asyncio
from collections.abc import Iterable, Mapping
from pathlib import Path

from attrs import evolve, field

from playbill_actors.commands.names import COMMANDS, command_in
from playbill_actors.config.home import Home
from playbill_actors.protocol.frames import Command, Inject, Reply, Submit
from playbill_actors.runs.listing import LIVE, is_a_workers, status_of
from playbill_actors.runs.options import ProgramInput
from playbill_events.classes import frozen
from playbill_events.errors import UsageError
from playbill_events.settings import Binding, Settings
from playbill_events.store.base import Store
from playbill_events.store.rows import RunInfo
from playbill_hosts.dashboard.port import DashboardPort


@frozen
class DashboardServices:
    """Its coroutines are for asyncio, and raise PlaybillError when something is refused."""

    name: str
    home: Home
    environ: Mapping[str, str] = field(repr=False)
    store: Store
    port: DashboardPort
    program: str | None = None
    """The only program that a wizard starts."""
    binding: Binding | None = None
    typed: list[str] = field(factory=list, repr=False)
    """What the up arrow recalls. It is never saved, because it has not been redacted."""
    asked: dict[str, str] = field(factory=dict, repr=False)
    """The last search and the last blame."""

    def commands(self, settings: Settings | None) -> dict[str, str]:
        """What each says of itself. With a run's settings it reads that run's files, and blocks."""
        listed = COMMANDS
        if settings:
            from playbill_actors.commands.catalogue import Catalogue

            listed = Catalogue.of(settings, self.home, self.environ).listing()
        told = {name: f"{use.arguments}  {use.description}".strip() for name, use in listed.items()}
        return told | {"/quit": "Leave"}

    def programs(self) -> dict[str, str]:
        """What can be started here, by name."""
        from playbill_actors.programs.find import ProgramFinder

        if self.program:
            return {Path(self.program).stem: self.program}
        finder = ProgramFinder(Path.cwd(), self.home, trusted=True)
        return {found.name: found.name for found in finder.all()}

    def remember(self, texts: Iterable[str]) -> None:
        self.typed[:] = dict.fromkeys([*self.typed, *texts])

    async def host(self, program: str | None, options: ProgramInput) -> RunInfo:
        """Start, resume or fork a run in this process."""
        options = evolve(options, home=self.home, environ=self.environ)
        run = await asyncio.wrap_future(self.port.start(program, options))
        return (await asyncio.to_thread(self.store.named, run.run_id))[0]

    async def raise_cap(self, info: RunInfo, cap: float) -> None:
        """Queue again the runs of this one's batch that wait for its cost."""
        from playbill_hosts.fleet.resuming import raise_cap

        await asyncio.to_thread(raise_cap, self.home, info, cap)

    async def deliver(self, info: RunInfo, command: Command | None) -> None:
        """Send a command to a run, wherever it lives. None, or a message, resumes a stopped one."""
        if info.id in self.port.answering:
            if command:
                await asyncio.wrap_future(self.port.send(info, command))
            return
        latest = await asyncio.to_thread(self.store.run, info.uid)
        status = await asyncio.to_thread(status_of, self.store, latest or info)
        # A worker opens a run that waits for the clock, to have it obey.
        sleeps = status == "queued" and (latest or info).summary.get("wakes_at")
        obeys = status == "running" or sleeps
        text = command.text if isinstance(command, Submit) and not obeys else ""
        if text[:1] == "!" or command_in(text):
            raise UsageError(
                "That command needs a run that is going on, and f5 resumes this one. "
                f"`playbill undo {info.id}` puts back its files."
            )
        if command:
            await asyncio.wrap_future(self.port.send(info, command))
            if latest and is_a_workers(latest):
                return
        wakes = command is None or isinstance(command, Submit | Inject)
        if isinstance(command, Reply) and latest and not latest.imported:
            # An agent's request names no step. Its answer is all that the agent waits for.
            wakes = any(p["id"] == command.id and not p["step"] for p in latest.summary["pending"])
        if wakes and status not in LIVE:
            await self.host(None, ProgramInput(resume=info.id))
