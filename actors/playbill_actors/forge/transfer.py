"""Fetches and pushes over the forge's own HTTP address. No hook runs, and nothing is forced."""

import os
import re
from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path

import trio

from playbill_actors.config.git_settings import with_git_settings
from playbill_actors.forge.location import ForgeError, Passing
from playbill_actors.forge.session import Session
from playbill_actors.secrets.names import ACTION_TOKEN, FORGE_TOKENS
from playbill_actors.workspace.git import ask_git, cannot_run_git
from playbill_actors.workspace.network_git import network_git
from playbill_events.classes import frozen
from playbill_projections.text import one_line

_DROPPED = re.compile(r"GIT_(TRACE.*|CURL_VERBOSE)|.*_ASKPASS")
_QUIETLY = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
_PROTECTED = re.compile(r"protected|GH006|GH013|rule violations", re.IGNORECASE)
_BEHIND = re.compile(r"\((fetch first|non-fast-forward|stale info)\)")
_DENIED = re.compile(r"Authentication failed|could not read Username|error: 40[13]|denied", re.I)
_PASSING = re.compile(r"error: 5\d\d|HTTP 5\d\d|connect|timed out|reset|Empty reply|hung up|lock")


class Behind(ForgeError):
    """The forge's ref has commits that ours lacks."""


@frozen
class Transfer:
    """Between the forge and the repository at `folder`. Its methods raise ForgeError."""

    session: Session
    folder: Path
    environ: Mapping[str, str]

    async def tips(self, *refs: str) -> tuple[dict[str, str], str]:
        """The commits of those refs that the forge has, and the name of its default branch."""
        listing = await self._git("ls-remote", "--symref", "--", self._url, "HEAD", *refs)
        rows = [line.split("\t") for line in listing.splitlines()]
        default = next((a for a, name in rows if name == "HEAD" and a.startswith("ref: ")), "")
        tips = {name: commit for commit, name in rows if not commit.startswith("ref: ")}
        return tips, default.removeprefix("ref: refs/heads/")

    async def fetch(self, tips: Mapping[str, str]) -> None:
        """Get the commits of these refs. No ref moves here."""
        if not (lacking := await trio.to_thread.run_sync(self._lacking, tips)):
            return
        await self._git("fetch", *_QUIETLY, "--", self._url, *lacking)
        for ref in await trio.to_thread.run_sync(self._lacking, tips):
            raise Passing(f"{ref} was rewritten while it was fetched. Try again.")

    async def deepen(self) -> None:
        """Give a shallow clone the history of all the forge's branches."""
        if ask_git(self.folder, "rev-parse", "--is-shallow-repository") == "true":
            branches = "+refs/heads/*:refs/remotes/origin/*"
            await self._git("fetch", *_QUIETLY, "--unshallow", "--", self._url, branches)

    def _lacking(self, tips: Mapping[str, str]) -> list[str]:
        whole = ("rev-list", "--quiet", "--objects", "--max-count=1", "--end-of-options")
        return [ref for ref, tip in tips.items() if ask_git(self.folder, *whole, tip) is None]

    async def push(self, commit: str, ref: str, *, replacing: str | None = None) -> None:
        """An empty `commit` deletes the ref. `replacing` is a commit of ours that may be lost."""
        lease = [] if replacing is None else [f"--force-with-lease={ref}:{replacing}"]
        plain = ("--no-follow-tags", "--no-signed", "--recurse-submodules=no")
        await self._git("push", *plain, *lease, "--", self._url, f"{commit}:{ref}", ref=ref)

    @property
    def _url(self) -> str:
        return self.session.location.git_url

    async def _git(self, *arguments: str, ref: str = "") -> str:
        try:
            done = await network_git(self.folder, *arguments, environ=self._environment())
        except OSError as error:
            raise ForgeError(cannot_run_git(self.folder, error)) from None
        if done.returncode:
            raise self._refusal(arguments[0], ref, done.stderr.decode(errors="replace"))
        return os.fsdecode(done.stdout)

    def _environment(self) -> dict[str, str]:
        """The token is given as a setting in the environment, where `ps` does not show it."""
        environ = {
            name: value
            for name, value in self.environ.items()
            if name not in (*FORGE_TOKENS, ACTION_TOKEN) and not _DROPPED.fullmatch(name)
        }
        login = b64encode(f"x-access-token:{self.session.token}".encode()).decode()
        settings = [
            # An empty value drops the headers that were set before, as by actions/checkout.
            (f"http.{self._url}.extraHeader", ""),
            (f"http.{self._url}.extraHeader", f"Authorization: Basic {login}"),
            (f"http.{self._url}.followRedirects", "false"),
            *[("http.lowSpeedLimit", "1"), ("http.lowSpeedTime", "300")],
            *[("credential.helper", ""), ("core.askPass", ""), ("core.fsmonitor", "")],
            *[("core.hooksPath", os.devnull), ("gc.auto", "0"), ("maintenance.auto", "false")],
        ]
        return with_git_settings(environ, settings) | {"LC_ALL": "C"}

    def _refusal(self, command: str, ref: str, stderr: str) -> ForgeError:
        lines = (line.removeprefix("remote:").strip() for line in stderr.splitlines())
        telling = [line for line in lines if line and not line.startswith(("hint:", "To "))]
        said, name = (
            f"Git said: {one_line(' '.join(telling), 400)}",
            ref.removeprefix("refs/heads/"),
        )
        site, repository = self.session.location.site, self.session.location.repository
        cause = stderr.replace(self._url, "").replace(name, "")
        if _BEHIND.search(cause):
            return Behind(f"{name} in {repository} has commits that are not here.")
        if _PROTECTED.search(cause):
            return ForgeError(
                f"{name} is protected in {repository}, so it was not pushed. Let the owner of the "
                f"token push to it. {said}"
            )
        if _DENIED.search(cause):
            return ForgeError(
                f"{site} does not let the token in {self.session.variable} "
                f"{'push to' if ref else 'read'} {repository}. Set it to one that may. {said}"
            )
        kind = Passing if _PASSING.search(cause) else ForgeError
        return kind(f"git {command} failed for {repository}. {said}")
