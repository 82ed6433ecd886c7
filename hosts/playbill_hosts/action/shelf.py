"""Keeps a run between two jobs: its bundle, in a git ref that only writers can change."""

from pathlib import Path

from playbill_actors.forge.transfer import Behind, Transfer
from playbill_actors.workspace.git import NOBODY, ask_git, git, output_line
from playbill_events.classes import frozen
from playbill_events.errors import PlaybillError

_FILE = "run.zip"


@frozen
class Shelf:
    """The same ref here says what was taken, so that a job overwrites no other job's work."""

    transfer: Transfer
    run_id: str

    @property
    def _ref(self) -> str:
        return f"refs/playbill/runs/{self.run_id}"

    async def take(self, bundle: Path) -> bool:
        """Write the bundle, if there is one."""
        if (tip := (await self.transfer.tips(self._ref))[0].get(self._ref)) is None:
            return False
        await self.transfer.fetch({self._ref: tip})
        git(self.transfer.folder, "update-ref", self._ref, tip)
        bundle.write_bytes(git(self.transfer.folder, "cat-file", "blob", f"{tip}:{_FILE}"))
        return True

    async def put(self, bundle: Path | None) -> None:
        """With no bundle, what was taken is removed."""
        taken = ask_git(self.transfer.folder, "rev-parse", "--verify", "--quiet", self._ref)
        if not (bundle or taken):
            return
        try:
            commit = self._commit(bundle) if bundle else ""
            await self.transfer.push(commit, self._ref, replacing=taken or "")
        except Behind:
            raise PlaybillError(
                f"Another job has gone on with the run {self.run_id} meanwhile, and its log is "
                "kept. Give the workflow a `concurrency` group."
            ) from None

    def _commit(self, bundle: Path) -> str:
        def made(*arguments: str, stdin: str = "") -> str:
            done = git(self.transfer.folder, *arguments, stdin=stdin.encode(), config=NOBODY)
            return output_line(done)

        blob = made("hash-object", "-w", "--no-filters", str(bundle))
        tree = made("mktree", stdin=f"100644 blob {blob}\t{_FILE}\n")
        return made("commit-tree", "--no-gpg-sign", "-m", f"The run {self.run_id}", tree)
