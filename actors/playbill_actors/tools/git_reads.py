"""Finds out whether git commands that only read are harmless in this repository.

A repository can name programs for git to run, and a diff can show a file that may not be read.
"""

import os
import re
import shutil
from collections.abc import Iterator, Sequence

import trio

from playbill_actors.permissions.git_reads import GitRead
from playbill_actors.permissions.judging import judge
from playbill_actors.permissions.path_names import within
from playbill_actors.processes.commands import command_environ
from playbill_actors.secrets.names import is_secret_file
from playbill_actors.tools.paths import access_to, workspace_root
from playbill_actors.tools.protocol import ToolContext
from playbill_events.behaviour import BEHAVIOUR
from playbill_events.settings import Rules

SECONDS = 5.0
"""For all the questions that are put to git about one command line."""

_RUNS_A_PROGRAM = re.compile(
    r"diff\.external|diff\..*\.(?:command|textconv)|filter\..*|lfs\.extension\..*|hook\..*"
    r"|gpg\.(?:.*\.)?program|core\.fsmonitor|extensions\.partialclone|remote\..*\.promisor"
)
"""Settings. The last two make git fetch what it lacks, by whatever program the remote names."""
_REDIRECTS_GIT = re.compile(r"GIT_(?:DIR|WORK_TREE|EXTERNAL_DIFF|CONFIG|TRACE.*)|BASH_ENV")
_SETTING = re.compile(r"(\w+)\0([^\0]*)\0([^\0\n]*)\n?([^\0]*)\0")
_CHANGED = re.compile(r"\n?(?:[RC]\d+\0([^\0]+)\0|[A-Z]+\d*\0)([^\0]+)\0")
_SUBMODULE = re.compile(r"(?:\A|(?<=\0))160000 \w+ \d\t([^\0]+)")
_NO_SUCH_REVISION = re.compile(r"unknown revision|bad revision|does not have any commits")


class _Unsure(Exception):
    """Git gave no answer that can be relied on."""


async def are_harmless(reads: Sequence[GitRead], context: ToolContext) -> bool:
    """False also if that cannot be found out in time."""
    with trio.move_on_after(SECONDS):
        try:
            return await _Inquiry(context).clears(reads)
        except (_Unsure, OSError):
            pass
    return False


class _Inquiry:
    """Asks the git that the commands would run, with the settings that they would have."""

    def __init__(self, context: ToolContext) -> None:
        self._context, self._root = context, workspace_root(context)
        self._here = os.path.realpath(context.directory)
        self._environ = command_environ(context.run_context, context.spec.env) | {"LC_ALL": "C"}

    async def clears(self, reads: Sequence[GitRead]) -> bool:
        if not self._is_the_users_git():
            return False
        top = await self._top_of(self._here)
        if within(top, self._here) is None or await self._runs_programs(top):
            return False
        for read in reads:
            named = [os.path.join(self._here, word) for word in (*read.operands, *read.paths)]
            # Given a path outside the repository, `git diff` compares any two files.
            paths = [
                spell(path) for path in named for spell in (os.path.normpath, os.path.realpath)
            ]
            if not all(within(top, path) for path in paths):
                return False
            if read.shows_content or read.verb == "show":
                shown = named if read.verb == "blame" else await self._shown(read, top)
                if not await trio.to_thread.run_sync(all, map(self._may_be_read, set(shown))):
                    return False
        return True

    def _is_the_users_git(self) -> bool:
        folders = self._environ.get("PATH", "").split(os.pathsep)
        path = os.pathsep.join(os.path.join(self._here, folder) for folder in folders)
        found = shutil.which("git", path=path)
        ours = not found or within(self._root, os.path.realpath(os.path.dirname(found)))
        return not ours and not any(map(_REDIRECTS_GIT.fullmatch, self._environ))

    async def _top_of(self, folder: str) -> str:
        return (await self._git(folder, "rev-parse", "--show-toplevel")).removesuffix("\n")

    async def _runs_programs(self, top: str) -> bool:
        """The user's own settings may name programs, such as git-lfs. The repository's may not."""
        settings = await self._git(top, "config", "--list", "-z", "--show-scope", "--show-origin")
        for scope, origin, key, value in _SETTING.findall(settings):
            if not _RUNS_A_PROGRAM.fullmatch(key):
                continue
            file = os.path.realpath(os.path.join(top, origin.removeprefix("file:")))
            if key == "core.fsmonitor":
                # Even in the user's settings, this is usually a path inside each repository.
                if value not in ("", "true", "false"):
                    return True
            elif scope not in ("system", "global") or within(top, file):
                return True
        # `git status` and `git diff` refresh the index.
        hook = await self._git(top, "rev-parse", "--git-path", "hooks/post-index-change")
        if os.path.lexists(os.path.join(top, hook.removesuffix("\n"))):
            return True
        for name in _SUBMODULE.findall(await self._git(top, "ls-files", "--stage", "-z")):
            inner = os.path.join(top, name)
            if os.path.lexists(os.path.join(inner, ".git")) and (
                await self._top_of(inner) != inner or await self._runs_programs(inner)
            ):
                return True
        return False

    async def _shown(self, read: GitRead, top: str) -> list[str]:
        """The files of which a diff, a log or `show` would print some content."""
        # Whatever its options, `git show` prints a file that it is given as `REVISION:PATH`.
        whole = [word for word in read.operands if read.verb == "show" and ":" in word]
        operands = [word for word in read.operands if word not in whole]
        files = list(self._files_named(whole, top))
        if whole and not operands:
            return files
        if operands:
            # A file or a folder that is named by its id has no path to judge.
            ids = await self._git(self._here, "rev-parse", "--revs-only", *operands)
            wanted = "".join(f"{each.lstrip('^')}^{{}}\n" for each in ids.split())
            kinds = await self._git(top, "cat-file", "--batch-check=%(objecttype)", stdin=wanted)
            if set(kinds.split()) - {"commit"}:
                raise _Unsure
        if not read.shows_content:
            return files
        names_only = ("--name-status", "-z", "--format=", "--no-relative", "--no-show-signature")
        command = (read.verb, *names_only, *read.selection, *operands)
        listing = await self._git(self._here, *command, *(("--", *read.paths) * bool(read.paths)))
        if _CHANGED.sub("", listing).strip("\0\n"):
            raise _Unsure
        names = [name for pair in _CHANGED.findall(listing) for name in pair if name]
        return files + [os.path.join(top, name) for name in names]

    def _files_named(self, objects: list[str], top: str) -> Iterator[str]:
        for word in objects:
            if not (plain := re.fullmatch(r"[\w./~^@-]*:([^:/][^:*?\[]*)", word)):
                raise _Unsure
            yield os.path.join(self._here if plain[1].startswith(("./", "../")) else top, plain[1])

    def _may_be_read(self, path: str) -> bool:
        """Only today's secrets are known and hidden, so a file for them is not shown freely."""
        context, named = self._context, os.path.normpath(path)
        if is_secret_file(named) or (re.search(r"[*?]", named) and not os.path.lexists(named)):
            return False
        if os.path.lexists(os.path.join(named, ".git")):
            return False
        access = access_to(context, "read_file", "read", os.path.realpath(path), named)
        rules = Rules(context.rules.allow, context.rules.deny)
        return judge("read_file", [access], rules, BEHAVIOUR).outcome in ("free", "allow")

    async def _git(self, folder: str, *arguments: str, stdin: str = "") -> str:
        done = await trio.run_process(
            ["git", *arguments],
            stdin=stdin.encode(),
            cwd=folder,
            env=self._environ | {"GIT_OPTIONAL_LOCKS": "0"},
            capture_stdout=True,
            capture_stderr=True,
            check=False,
        )
        # The command will fail in the same way, which tells the model more than a denial would.
        if done.returncode and not _NO_SUCH_REVISION.search(os.fsdecode(done.stderr)):
            raise _Unsure
        return os.fsdecode(done.stdout)
