"""`submit --label`: a run for each open issue that someone with write access has labelled."""

from collections.abc import Callable, Mapping
from pathlib import Path

import trio
from attrs import evolve

from playbill_actors.config.home import Home
from playbill_actors.forge.access import open_forge
from playbill_actors.forge.client import Forge
from playbill_actors.forge.location import ForgeError, Location
from playbill_actors.forge.reading import new_comments
from playbill_actors.forge.transfer import Transfer
from playbill_actors.programs.language.parse import parse
from playbill_actors.runner.kinds.table import KINDS
from playbill_actors.runs.listing import fold_run
from playbill_actors.runs.options import ProgramInput
from playbill_actors.workspace.git import Repository
from playbill_events.classes import frozen
from playbill_events.errors import RunHeld, UsageError
from playbill_events.store.rows import RunInfo
from playbill_hosts.background.handover import Handover, hand_over
from playbill_hosts.fleet.plans import Plan
from playbill_hosts.fleet.queue import Queue
from playbill_hosts.fleet.sources import Remote, forge_location
from playbill_hosts.fleet.submitting import resubmit, submit
from playbill_projections.run_state import BRANCHES


@frozen
class Round:
    """One look at the forge, for a plan with a label. It blocks, and raises PlaybillError."""

    queue: Queue
    home: Home
    plan: Plan
    handover: Handover
    environ: Mapping[str, str]
    say: Callable[[str], object]

    def check(self) -> None:
        """For a schedule: refuse now a forge or a token that would fail each round."""

        async def look() -> None:
            async with open_forge(self._location(), self.environ) as forge:
                await forge.labelled(self.plan.label)

        trio.run(look)

    def go(self, batch: str) -> list[str]:
        """Queue the new issues, and again the runs whose pull requests have new comments."""
        fresh, reviewed, waiting = trio.run(self._look)
        if waiting:
            # The worker that looked for their replies may be gone, and the token with it.
            hand_over(self.home, waiting, self.handover, first=False)
        queued = []
        for name, plan in fresh.items():
            try:
                submit(self.queue, self.home, [plan], [name], batch, self.handover)
            except UsageError:
                # Another worker may be just ahead of us.
                if not self.queue.store.is_taken(name):
                    raise
            else:
                queued.append(name)
        for info in reviewed:
            try:
                resubmit(self.queue, self.home, info, ProgramInput(environ=self.environ))
            except RunHeld:
                continue
            queued.append(info.id)
        return queued

    @property
    def _checkout(self) -> Path | None:
        folder = Path(self.plan.settings.workspace)
        return folder if folder.is_absolute() and folder.is_dir() else None

    def _location(self) -> Location:
        workspace, source = self.plan.settings.workspace, self.plan.queued.source
        return forge_location(workspace, source, self.home, self.environ)

    async def _look(self) -> tuple[dict[str, Plan], list[RunInfo], list[str]]:
        store, label, location = self.queue.store, self.plan.label, self._location()
        wanted, reviewed, waiting = dict[str, int](), [], []
        async with open_forge(location, self.environ) as forge:
            for number in await forge.labelled(label):
                if runs := store.named(name := location.run_name(number)):
                    waiting += [runs[0].uid] * (runs[0].summary.get("status") == "waiting")
                    reviewed += [runs[0]] if await self._is_reviewed(forge, runs[0]) else []
                elif await forge.may_write(user := await forge.labeller(number, label)):
                    wanted[name] = number
                else:
                    who = f"{user}, who has no write access" if user else "nobody who is known"
                    self.say(f"#{number} is left out: its label was put on by {who}.")
            return await self._plans(forge, wanted) if wanted else {}, reviewed, waiting

    async def _is_reviewed(self, forge: Forge, info: RunInfo) -> bool:
        """A failed status alone starts no round, for a fix that fails again would have no end."""
        if info.summary.get("status") != "success" or info.imported:
            return False
        run = fold_run(self.queue.store, info)
        if not (run.forge.pull and run.forge.rereads) or run.landing.state:
            return False
        try:
            is_open = (await forge.pull(run.forge.pull)).state == "open"
        except ForgeError as error:
            if error.status not in (404, 410):
                raise
            self.say(f"{info.id} is left out: its pull request is gone. {error}")
            return False
        return is_open and bool(await new_comments(forge, run.forge))

    async def _plans(self, forge: Forge, wanted: dict[str, int]) -> dict[str, Plan]:
        """Each starts from the forge's own head, which the checkout may lag behind."""
        plan, source = self.plan, Remote.parse(self.plan.queued.source)
        base = str(plan.program.inputs.get("base") or ("" if self._checkout else source.revision))
        transfer = Transfer(forge.session, self._checkout or Path("/"), self.environ)
        ref = f"refs/heads/{base}" if base else "HEAD"
        tips, default = await transfer.tips(ref, f"refs/heads/{BRANCHES}issue-*")
        if ref not in tips:
            raise ForgeError(f"{forge.location.repository} has no branch {base or 'yet'}.")
        if self._checkout and Repository.around(self._checkout):
            await transfer.fetch({ref: tips[ref]})
        there = f"{source.url}#{tips[ref]}:{source.folder}".rstrip(":") if source.url else ""
        queued = evolve(plan.queued, source=there, branch_from=tips[ref])
        declared = parse(plan.program.sources[0], plan.program.overlay, KINDS).inputs
        inputs = plan.program.inputs | ({"base": base or default} if "base" in declared else {})
        program = evolve(plan.program, forge=plan.program.forge or "talks")
        return {
            name: evolve(plan, queued=queued, program=evolve(program, inputs=inputs | {"issue": n}))
            for name, n in wanted.items()
            if f"refs/heads/{BRANCHES}{name}" not in tips
        }
