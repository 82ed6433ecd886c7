"""The Action's two steps: start or resume the run that an event is about, and keep it."""

import json
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from playbill_actors.config.home import Home
from playbill_actors.forge.access import open_forge
from playbill_actors.forge.actions import PATIENCE
from playbill_actors.forge.client import Forge, login
from playbill_actors.forge.location import locate
from playbill_actors.forge.transfer import Transfer
from playbill_actors.programs.find import ProgramFinder
from playbill_actors.programs.language.parse import parse
from playbill_actors.programs.load import read_program
from playbill_actors.runner.kinds.table import KINDS
from playbill_actors.runs.listing import fold_run
from playbill_actors.runs.names import check_name
from playbill_actors.secrets.names import ACTION_TOKEN, FORGE_TOKENS
from playbill_actors.workspace.git import git
from playbill_events.classes import frozen
from playbill_events.errors import PlaybillError, UsageError
from playbill_events.program import ProgramLoaded
from playbill_events.store.opening import open_store
from playbill_hosts.action.shelf import Shelf
from playbill_hosts.action.triggers import Trigger, trigger_of
from playbill_projections.run_state import BRANCHES, RunState

WAITING = 3
_INPUTS = "PLAYBILL_INPUT_"


@frozen
class Job:
    """`inputs` are the Action's. They are taken out of the environment that a run gets."""

    inputs: dict[str, str]
    environ: dict[str, str]
    home: Home

    @classmethod
    def here(cls) -> "Job":
        environ = {**os.environ}
        names = [name for name in environ if name.startswith(_INPUTS)]
        inputs = {name.removeprefix(_INPUTS).lower(): environ.pop(name).strip() for name in names}
        environ[ACTION_TOKEN] = inputs["token"]
        environ.setdefault("PLAYBILL_FORGE_URL", environ["GITHUB_SERVER_URL"])
        environ.setdefault("PLAYBILL_HOME", f"{environ['RUNNER_TEMP']}/playbill-home")
        return cls(inputs, environ, Home.locate(environ))

    async def work(self) -> int:
        event = json.loads(Path(self.environ["GITHUB_EVENT_PATH"]).read_bytes())
        trigger = trigger_of(self.environ["GITHUB_EVENT_NAME"], event, self.inputs["label"])
        if trigger is None:
            return _idle("This event asks nothing of Playbill.")
        async with self._forge() as (forge, transfer):
            if trigger.number and not await forge.may_write(trigger.sender):
                return _idle(f"{trigger.sender} has no write access, so nothing is done.")
            command = await self._command(forge, transfer, trigger)
        if not command:
            return _idle("There is no run for this event to start or to wake.")
        self._output(run=command[-1])
        run = self._run(command[-1])
        uses_forge = run.forge.in_use if run else bool(self._program().forge)
        waits = ["--when-asked", "wait"] * bool(trigger.number)
        environ = self._with_token() if uses_forge or self._reviews(trigger) else self.environ
        code = _playbill(environ, *command, "--ci", *waits, *self._args)
        return 0 if code == WAITING else code

    async def _command(self, forge: Forge, transfer: Transfer, trigger: Trigger) -> list[str]:
        """The arguments of `playbill`, of which the run's id is the last; or none."""
        start = ["run", self.inputs["program"]]
        start += [f"--message={self.inputs['message']}"] * bool(self.inputs["message"])
        if self._reviews(trigger):
            if not (trigger.is_pull and trigger.starts):
                return []
            await transfer.deepen()
            name = f"review-{trigger.number}-{self.environ['GITHUB_RUN_ID']}"
            return [*start, "--set", f"pr={trigger.number}", "--run-id", name]
        if not (name := await self._name(forge, trigger)):
            return []
        if await Shelf(transfer, name).take(self._scratch("run.zip")):
            return await self._resume(forge, transfer, trigger, name)
        if self.inputs["approve"]:
            raise UsageError(f"No earlier job has left the run {name} waiting for an approval.")
        if not trigger.number:
            return [*start, "--run-id", name]
        if trigger.is_pull or not trigger.starts:
            return []
        await transfer.deepen()
        git(Path(), "switch", "--quiet", "--force-create", BRANCHES + name)
        return [*start, "--set", f"issue={trigger.number}", "--run-id", name]

    def _reviews(self, trigger: Trigger) -> bool:
        """Whether the program is one for a pull request, which each event starts anew."""
        if not trigger.number:
            return False
        return "pr" in parse(self._program().sources[0], {}, KINDS).inputs

    async def _name(self, forge: Forge, trigger: Trigger) -> str:
        if not trigger.number:
            return f"ci-{self.environ['GITHUB_RUN_ID']}"
        if not trigger.is_pull:
            return forge.location.run_name(trigger.number)
        branch = (await forge.pull(trigger.number)).branch
        is_ours = branch.startswith(f"{BRANCHES}issue-")
        return check_name(branch.removeprefix(BRANCHES)) if is_ours else ""

    async def _resume(
        self, forge: Forge, transfer: Transfer, trigger: Trigger, name: str
    ) -> list[str]:
        pinned = []
        if self.environ.get("PLAYBILL_SIGNING_KEY"):
            self._scratch("signer.pub").write_bytes(self._must("key"))
            pinned = ["--key", str(self._scratch("signer.pub"))]
        self._must("import", str(self._scratch("run.zip")), *pinned)
        if (run := self._run(name)) is None:
            raise PlaybillError(f"The bundle that is kept for {name} holds another run.")
        if not (trigger.starts or trigger.is_pull or run.status == "waiting"):
            return []
        if trigger.number or run.branch:
            await transfer.deepen()
            began = (run.base and run.base.revision) or "HEAD"
            git(Path(), "switch", "--quiet", "--force-create", BRANCHES + name, "--", began)
        if gate := self.inputs["approve"]:
            job = f"/actions/runs/{self.environ['GITHUB_RUN_ID']}"
            reviews = await forge.session.call("GET", f"{job}/approvals")
            if not (by := [login(each["user"]) for each in reviews if each["state"] == "approved"]):
                raise PlaybillError(
                    "Nobody has approved this job. Give it an `environment` that needs a review."
                )
            link = f"{forge.location.site}/{forge.location.repository}{job}"
            self._must("answer", name, f"{gate}=true", f"--by={by[0]}", f"--evidence={link}")
        return ["resume", "-C", ".", *["--restore"] * bool(run.base), name]

    async def keep(self) -> int:
        """After the run has stopped, however it did."""
        if (run := self._run(self.inputs["run"])) is None:
            return 0
        self._output(status=run.status, **{"pull-request": run.forge.pull_url})
        with open(self.environ["GITHUB_STEP_SUMMARY"], "ab") as summary:
            summary.write(self._must("export", run.id, "--format", "md"))
        bundle = None
        if run.status == "waiting" or (run.forge.thread and not run.id.startswith("review-")):
            (bundle := self._scratch("run.zip")).unlink(missing_ok=True)
            self._must("export", run.id, "--format", "bundle", "-o", str(bundle))
        async with self._forge() as (_, transfer):
            await Shelf(transfer, run.id).put(bundle)
        return 0

    @property
    def _args(self) -> list[str]:
        try:
            return shlex.split(self.inputs["args"])
        except ValueError as error:
            raise UsageError(f"The input `args` cannot be read: {error}.") from None

    def _program(self) -> ProgramLoaded:
        finder = ProgramFinder.of(Path.cwd(), self.home, "--trust" in self._args)
        return read_program(self.inputs["program"], finder, {}, KINDS)

    def _with_token(self) -> dict[str, str]:
        others = {name: value for name, value in self.environ.items() if name not in FORGE_TOKENS}
        return others | {"GITHUB_TOKEN": self.inputs["token"]}

    @asynccontextmanager
    async def _forge(self) -> AsyncIterator[tuple[Forge, Transfer]]:
        environ = self._with_token()
        location = locate(Path.cwd(), self.home, environ)
        async with open_forge(location, environ, print, PATIENCE) as forge:
            yield forge, Transfer(forge.session, Path.cwd(), environ)

    def _run(self, name: str) -> RunState | None:
        with open_store(self.home.store) as store:
            return next((fold_run(store, info) for info in store.named(name)), None)

    def _scratch(self, name: str) -> Path:
        return Path(self.environ["RUNNER_TEMP"], f"playbill-{name}")

    def _output(self, **values: str) -> None:
        with open(self.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as file:
            file.writelines(f"{name}={''.join(text.split())}\n" for name, text in values.items())

    def _must(self, *arguments: str) -> bytes:
        done = subprocess.run([*_PLAYBILL, *arguments], env=self.environ, stdout=subprocess.PIPE)
        if done.returncode:
            raise PlaybillError(f"`playbill {arguments[0]}` failed, as it says above.")
        return done.stdout


# With -P, a folder `playbill` in the checkout is not taken for ours.
_PLAYBILL = (sys.executable, "-P", "-m", "playbill")


def _idle(why: str) -> int:
    print(why)
    return 0


def _playbill(environ: dict[str, str], *arguments: str) -> int:
    """A job that is cancelled tells only this process, and the run must have time to stop."""
    # The runner takes a line that starts with `::` for an order, and a model may write one.
    word = os.urandom(16).hex()
    print(f"::stop-commands::{word}", flush=True)
    with subprocess.Popen([*_PLAYBILL, *arguments], env=environ, stdin=subprocess.DEVNULL) as child:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda number, frame: child.send_signal(number))
    print(f"::{word}::", flush=True)
    return child.returncode
