"""Runs git. Unless it is run `as_user`, it reaches no network and runs nothing that a
repository configures. A `Repository` is read, and never written to.
"""

import os
import re
import subprocess
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TypeAlias

from playbill_events.classes import frozen
from playbill_events.errors import PlaybillError
from playbill_events.files import FileMode

NOBODY = ("user.name=Playbill", "user.email=playbill@localhost")
"""Settings for a commit that is no person's."""

_SAFE = ("core.fsmonitor=", f"core.hooksPath={os.devnull}", "gc.auto=0", "maintenance.auto=false")
_INHERITED = re.compile(r"(?!GIT_)|GIT_(CONFIG_|AUTHOR_|COMMITTER_|EXEC_PATH|CEILING_)")
_ELSEWHERE = re.compile(r"GIT_(DIR|WORK_TREE|INDEX_FILE|COMMON_DIR|OBJECT_DIRECTORY)$")
_OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_AS_STORED = ":(attr:!filter !ident !working-tree-encoding)"
_UNCONVERTED = "* -text !eol !filter !ident !working-tree-encoding\n"
_MODES: dict[str, FileMode] = {"100755": "executable", "120000": "link"}
_TREE_ENTRY = re.compile(r"([^ ]+) [^ ]+ ([^\t]+)\t([^\0]*)\0")
_INDEX_ENTRY = re.compile(
    r"[0-7]{6} ([^ ]+) 0\t([^\0]*)\0"
    r" +ctime: ([^:]+):(.+)\n +mtime: ([^:]+):(.+)\n.*\n.*\n +size: ([0-9]+).*"
)


class GitError(PlaybillError):
    """Git is missing, or it refused."""

    def __init__(self, message: str, cause: str) -> None:
        super().__init__(message)
        self.cause = cause
        """For a caller that words its own message. It is the first line of git's."""


def user_environ(environ: Mapping[str, str] = os.environ) -> dict[str, str]:
    """For git as the user has set it up, credential helpers included, but never asking."""
    kept = {name: value for name, value in environ.items() if not _ELSEWHERE.match(name)}
    return kept | {"GIT_TERMINAL_PROMPT": "0"}


def git(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    config: Iterable[str] = (),
    timeout: float | None = None,
    as_user: bool = False,
    objects: Iterable[Path] = (),
    index: Path | None = None,
    accept: Collection[int] = (0,),
) -> bytes:
    """`objects` are the object folders of other repositories, to read as if they were its own.

    `index` stands in for its index file, and `accept` has the exit codes that are no failure.
    """
    # GIT_DIR and its kin, as a hook inherits them, would point at some other repository.
    environ = {name: value for name, value in os.environ.items() if _INHERITED.match(name)}
    environ |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "LC_ALL": "C"}
    environ["GIT_ALLOW_PROTOCOL"] = "file" if arguments[0] == "clone" else "none"
    quoted = (re.sub(r'["\\]', r"\\\g<0>", str(folder)) for folder in objects)
    environ["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = os.pathsep.join(f'"{each}"' for each in quoted)
    environ |= {"GIT_INDEX_FILE": str(index)} if index else {}
    options = [word for setting in (*_SAFE, *config) for word in ("-c", setting)]
    try:
        done = subprocess.run(
            ["git", *(() if as_user else options), *arguments],
            cwd=folder,
            env=user_environ() if as_user else environ,
            input=stdin,
            capture_output=True,
            start_new_session=not as_user,  # ssh may ask the user for a passphrase.
            timeout=timeout,
        )
    except subprocess.TimeoutExpired:
        raise GitError(
            f"git {arguments[0]} took too long in {folder}.", "git took too long"
        ) from None
    except OSError as error:
        raise GitError(cannot_run_git(folder, error), str(error)) from None
    if done.returncode not in accept:
        said = done.stderr.decode(errors="replace").strip()
        message = f"git {arguments[0]} failed in {folder}: {' '.join(said.split())}"
        raise GitError(message, said.partition("\n")[0])
    return done.stdout


def cannot_run_git(folder: Path, error: OSError) -> str:
    return (
        f"Cannot run git in {folder}: {error.strerror}. Check that git is installed, and that "
        "the folder exists."
    )


def ask_git(folder: Path, *arguments: str) -> str | None:
    """Git's answer without the final newline, or None if it has none."""
    try:
        return os.fsdecode(git(folder, *arguments)).removesuffix("\n")
    except GitError:
        return None


def nul_ended(lines: Iterable[str]) -> bytes:
    """The input for a command that is given `-z`."""
    return os.fsencode("".join(f"{line}\0" for line in lines))


def git_names(
    folder: Path,
    *arguments: str,
    stdin: bytes = b"",
    config: Iterable[str] = (),
    timeout: float | None = None,
    accept: Collection[int] = (0,),
) -> list[str]:
    """The output of a command that is given `-z`."""
    output = git(folder, *arguments, stdin=stdin, config=config, timeout=timeout, accept=accept)
    return os.fsdecode(output).split("\0")[:-1]


def output_line(output: bytes) -> str:
    return os.fsdecode(output).strip()


def is_ancestor(folder: Path, older: str, newer: str) -> bool:
    """False too if either is no commit here."""
    return ask_git(folder, "merge-base", "--is-ancestor", "--", older, newer) is not None


def stand_in_committer(folder: Path) -> tuple[str, ...]:
    """The settings with which git can commit for a person who has set no name."""
    return NOBODY if ask_git(folder, "var", "GIT_COMMITTER_IDENT") is None else ()


def listed_files(folder: Path, timeout: float | None = None) -> list[str] | None:
    """What git tracks or would track under `folder`, or None if git cannot say."""
    try:
        return git_names(folder, "ls-files", "-zco", "--exclude-standard", timeout=timeout)
    except GitError:
        return None


TreeEntry: TypeAlias = tuple[FileMode, str]
"""Mode and object id."""

Indexed: TypeAlias = tuple[str, int, int, int]
"""What git last saw of a file in the work tree: object id, ctime, mtime and size."""


@frozen
class Repository:
    """A repository as seen from `folder`; every path is relative to that."""

    folder: Path
    top: Path
    prefix: str
    index_file: Path
    exclude_file: Path
    object_folder: Path
    borrowed: tuple[Path, ...] = ()
    """The object folders of its submodules, which outlast their work trees."""

    @classmethod
    def around(cls, folder: Path) -> "Repository | None":
        """None if there is no git, no repository, or one that ignores the whole folder."""
        if not any((parent / ".git").exists() for parent in (folder, *folder.parents)):
            return None
        paths = ("--git-path", "index", "--git-path", "info/exclude", "--git-path", "objects")
        answer = ask_git(folder, "rev-parse", "--show-toplevel", "--show-prefix", *paths)
        if answer is None or answer.count("\n") != 4:
            return None
        top, prefix, *locations = answer.split("\n")
        if prefix and ask_git(Path(top), "check-ignore", "--", f"./{prefix[:-1]}") is not None:
            return None
        index, exclude, objects = (Path(os.path.abspath(folder / each)) for each in locations)
        return cls(folder, Path(top), prefix, index, exclude, objects)

    @classmethod
    def at(cls, folder: Path) -> "Repository | None":
        """The repository whose top this is, such as a submodule that is checked out."""
        found = cls.around(folder) if os.path.lexists(folder / ".git") else None
        return found if found and not found.prefix else None

    def branch(self) -> str:
        return ask_git(self.folder, "symbolic-ref", "--quiet", "--short", "HEAD") or ""

    def head_files(self, branch: str) -> list[str]:
        """Files of which one is written whenever HEAD moves."""
        own, common = self.index_file.parent, self.object_folder.parent
        names = (own / "HEAD", own / "reftable/tables.list", common / "reftable/tables.list")
        return [*map(str, names), f"{common}/packed-refs", f"{common}/refs/heads/{branch}"]

    def head(self) -> str | None:
        return ask_git(self.folder, "rev-parse", "--verify", "--quiet", "HEAD^{commit}")

    def has(self, revision: str) -> bool:
        """`revision` may come from a stranger's log, so nothing but an object id reaches git."""
        return b" commit " in self._batch("--batch-check", [revision])

    def tree(
        self, revision: str, *, whole: bool = False
    ) -> tuple[dict[str, TreeEntry], dict[str, str]]:
        """A revision's files under `folder`, or all if `whole`; and its submodules' commits."""
        entries = self._entries("-rz", revision, whole)
        files = {path: (_MODES.get(mode, "file"), digest) for mode, digest, path in entries}
        submodules = {path: digest for mode, digest, path in entries if mode == "160000"}
        for path in submodules:
            del files[path]
        return files, submodules

    def submodules(self, revision: str, *, whole: bool = False) -> dict[str, str]:
        """The second half of `tree`, which git finds without listing the files."""
        entries = self._entries("-rdz", revision, whole)
        return {path: digest for mode, digest, path in entries if mode == "160000"}

    def _entries(self, options: str, revision: str, whole: bool) -> list[tuple[str, str, str]]:
        asked = ("ls-tree", options, *["--full-tree"] * whole, revision)
        return _TREE_ENTRY.findall(os.fsdecode(git(self.folder, *asked, objects=self.borrowed)))

    def index(self) -> dict[str, Indexed]:
        """The tracked files that git stores as they are, line ends aside.

        `git status` would run the repository's filters.
        """
        listing = ask_git(self.folder, "ls-files", "--stage", "--debug", "-z", _AS_STORED)
        return {
            path: (digest, int(cs) * 10**9 + int(cn), int(ms) * 10**9 + int(mn), int(size))
            for digest, path, cs, cn, ms, mn, size in _INDEX_ENTRY.findall(listing or "")
        }

    def sizes(self, digests: Iterable[str]) -> dict[str, int]:
        words = self._batch("--batch-check=%(objectname) %(objectsize)", digests).decode().split()
        pairs = zip(words[::2], words[1::2], strict=True)
        return {digest: int(size) for digest, size in pairs if size.isdigit()}

    def _batch(self, option: str, digests: Iterable[str]) -> bytes:
        wanted = "\n".join(filter(_OBJECT_ID.fullmatch, dict.fromkeys(digests)))
        with suppress(GitError):
            if wanted:
                asked = ("cat-file", option, "--buffer")
                return git(self.folder, *asked, stdin=f"{wanted}\n".encode(), objects=self.borrowed)
        return b""

    def contents(self, digests: Iterable[str]) -> dict[str, bytes]:
        """Those of the blobs that the repository has."""
        output = self._batch("--batch", digests)
        found, position = {}, 0
        while position < len(output):
            end = output.index(b"\n", position)
            digest, *details = output[position:end].decode().split()
            position = end + 1
            if len(details) == 2:
                found[digest] = output[position : position + int(details[1])]
                position += int(details[1]) + 1
        return found

    def ignore_files(self) -> list[tuple[Path, str]]:
        """The ignore files above `folder`, weakest first, each with the way from it to here."""
        config_home = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        personal = ask_git(self.folder, "config", "--path", "core.excludesFile")
        files = [(self.top / (personal or f"{config_home}/git/ignore"), self.prefix)]
        files.append((self.exclude_file, self.prefix))
        parts = self.prefix.split("/")
        for depth in range(len(parts) - 1):
            files.append((self.top.joinpath(*parts[:depth], ".gitignore"), "/".join(parts[depth:])))
        return files

    def clone(
        self, revision: str, target: Path, *, borrow: bool = False, raw: bool = False
    ) -> None:
        """Check a revision out in a new repository, with none of this one's hooks or filters.

        One that borrows this one's objects is quicker to make, and must not outlive it.
        In a `raw` one, each file has the very bytes that git holds.
        """
        sharing = ["--shared"] if borrow else []
        git(self.top, "clone", "--quiet", "-n", "--origin=origin", *sharing, "--", ".", str(target))
        # A push from the copy goes where the original's would, and not into the original.
        git(target, "remote", "remove", "origin")
        if (url := ask_git(self.top, "config", "remote.origin.url")) is not None:
            git(target, "remote", "add", "--", "origin", url)
        for key in ("user.name", "user.email", "core.autocrlf", "core.eol"):
            if (value := ask_git(self.top, "config", "--local", key)) is not None:
                git(target, "config", "--", key, value)
        (info := target / ".git/info").mkdir(exist_ok=True)
        if raw:
            (info / "attributes").write_text(_UNCONVERTED)
        git(target, "reset", "--quiet", "--hard", revision)
        if raw:
            (info / "attributes").unlink()
        with suppress(OSError):
            (info / "exclude").write_bytes(self.exclude_file.read_bytes())

    def fill_submodules(
        self, revision: str, target: Path, wanted: Mapping[str, str], *, borrow: bool = False
    ) -> list[str]:
        """Clone our submodules into a checkout of `revision`. Returns those that we do not have.

        Each is at the commit that `wanted` has for its path, or else at the one in the revision.
        """
        missing = []
        for path, commit in self.submodules(revision).items():
            commit, inner = wanted.get(path, commit), Repository.at(self.folder / path)
            inside = (target / path).resolve().is_relative_to(target.resolve())
            if inner is None or not inner.has(commit) or not inside:
                missing.append(path)
                continue
            inner.clone(commit, target / path, borrow=borrow)
            below = {
                name.removeprefix(f"{path}/"): each
                for name, each in wanted.items()
                if name.startswith(f"{path}/")
            }
            deeper = inner.fill_submodules(commit, target / path, below, borrow=borrow)
            missing += [f"{path}/{name}" for name in deeper]
        return missing
