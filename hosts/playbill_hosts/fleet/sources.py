"""Where a queued run's files come from: a folder, or a git repository that a worker clones."""

import os
import re
from collections.abc import Mapping
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

from playbill_actors.config.home import Home
from playbill_actors.config.reading import read_stdin, read_text
from playbill_actors.workspace.git import Repository, ask_git
from playbill_events.classes import frozen
from playbill_events.errors import UsageError

if TYPE_CHECKING:
    from playbill_actors.forge.location import Location

_SCHEME = re.compile(r"([A-Za-z][\w+.-]*)://")
_SCHEMES = ("https", "http", "ssh", "git", "file")
_SCP = re.compile(r"\w[\w.-]*@\w[\w.-]*:.")
_USER = re.compile(r"^(https?://)[^/]*@|^(\w+://[^/:]*):[^/]*(?=@)", re.IGNORECASE)


@frozen
class Remote:
    """A git URL, with the revision and the folder in it to work on."""

    url: str
    revision: str = ""
    folder: str = ""

    @classmethod
    def parse(cls, text: str) -> "Remote":
        """From `URL[#REVISION[:FOLDER]]`. Raises UsageError."""
        url, _, rest = text.partition("#")
        revision, _, folder = rest.partition(":")
        if revision.startswith("-") or folder.startswith("/") or ".." in folder.split("/"):
            raise UsageError("After a URL's # comes a branch, tag or commit, then maybe :FOLDER.")
        return cls(url, revision, folder.rstrip("/"))

    @property
    def name(self) -> str:
        """As `git clone` would name the folder."""
        last = PurePosixPath(self.url.replace(":", "/").removesuffix("/.git")).name
        return re.sub(r"[^\w.-]", "_", last.removesuffix(".git"))[:60].strip(".") or "repository"


@frozen
class Source:
    """The workspace of a queued run, and the repository to clone where that is missing."""

    workspace: str
    """An absolute folder, or until a worker has cloned it, a URL."""
    remote: str = ""


def source_of(text: str, beside: Path) -> Source:
    """A git URL, or a folder relative to `beside`. Raises UsageError."""
    if not text.isprintable():
        raise UsageError("That is neither a folder nor a git URL: it has control characters.")
    if scheme := _SCHEME.match(text):
        if scheme[1] not in _SCHEMES:
            raise UsageError(f"A git URL starts with one of: {', '.join(_SCHEMES)}.")
        if _USER.match(text):
            raise UsageError(
                "The URL holds a login, which would be logged. Leave it out, and give the workers "
                "a git credential helper or an SSH key."
            )
    if scheme or _SCP.match(text):
        Remote.parse(text)
        return Source(text, text)
    folder = Path(os.path.realpath(beside / os.path.expanduser(text)))
    if not os.path.isdir(folder):
        raise UsageError(f"{text[:200]} is neither a folder nor a git URL.")
    return Source(str(folder), _origin(folder))


def remote_of(workspace: str) -> str:
    """Where a worker that lacks this workspace can clone it. Raises UsageError."""
    return source_of(workspace, Path()).remote


def forge_location(
    workspace: str, source: str, home: Home, environ: Mapping[str, str]
) -> "Location":
    """By the workspace's remote if that folder is here, and else by the URL to clone."""
    from playbill_actors.forge.location import locate, locate_url

    if (folder := Path(workspace)).is_absolute() and folder.is_dir():
        return locate(folder, home, environ)
    return locate_url([Remote.parse(source).url], home, environ)


def _origin(folder: Path) -> str:
    repository = Repository.around(folder)
    url = repository and ask_git(folder, "config", "remote.origin.url")
    if not (repository and url):
        return ""
    if ":" not in url:
        url = os.path.realpath(repository.top / url)
    url = _USER.sub(lambda found: found[1] or found[2], url)
    return f"{url}#{repository.head() or ''}:{repository.prefix}".rstrip(":#")


def read_sources(path: Path) -> list[Source]:
    """One a line, each once. Blank lines and comments are skipped; `-` is stdin."""
    if str(path) == "-":
        name, text, beside = "stdin", read_stdin("The list"), Path()
    else:
        name, text, beside = str(path), read_text(path), path.parent
    found: dict[Source, None] = {}
    for number, line in enumerate(text.split("\n"), 1):
        if entry := re.sub(r"(^|\s)#(\s.*|$)|^#.*", "", line.strip()).strip():
            try:
                found[source_of(entry, beside)] = None
            except UsageError as error:
                raise UsageError(f"{name}, line {number}: {error}") from None
    if not found:
        raise UsageError(f"{name} lists nothing. Write one folder or git URL a line.")
    return list(found)
