"""Finds the forge from a git remote. Only github.com and the user's own choice are accepted."""

import re
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path
from urllib.parse import urlsplit

from playbill_actors.config.home import Home
from playbill_actors.config.preferences import read_preferences
from playbill_actors.credentials.addresses import check_url, origin
from playbill_actors.workspace.git import ask_git
from playbill_events.classes import frozen
from playbill_events.errors import PlaybillError
from playbill_projections.text import one_line

GITHUB = "https://github.com"
VARIABLE = "PLAYBILL_FORGE_URL"

_GITHUB_HOSTS = ("github.com", "www.github.com", "ssh.github.com")
_SCP = re.compile(r"(?:[^@/]+@)?([^:/]+):(?!//)(.*)")
_REPOSITORY = re.compile(r"(?!\.\.?/)[\w.-]+/(?!\.\.?$)[\w.-]+", re.ASCII)


class ForgeError(PlaybillError):
    """The forge cannot be used, or it refused. `status` is HTTP's, if there is one."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Passing(ForgeError):
    """A fault that may be gone in a moment. What was asked for may or may not have been done."""


@frozen
class Location:
    """A repository on a forge that may be given a token."""

    site: str
    repository: str
    """`OWNER/NAME`."""

    @property
    def git_url(self) -> str:
        return f"{self.site}/{self.repository}.git"

    def run_name(self, issue: int) -> str:
        """The same on every machine, so the forge's branches tell which issues have had a run."""
        return f"issue-{issue}-{sha256(self.repository.lower().encode()).hexdigest()[:6]}"


def remote_name(folder: Path) -> str:
    """The name of the remote to use: `origin`, or the only one."""
    names = (ask_git(folder, "remote") or "").split()
    if "origin" not in names and len(names) != 1:
        raise ForgeError(
            f"{folder} has no git remote named origin, so its forge is not known. "
            "Add one with `git remote add origin URL`."
        )
    return "origin" if "origin" in names else names[0]


def locate(folder: Path, home: Home, environ: Mapping[str, str]) -> Location:
    name = remote_name(folder)
    # As it is written, and as `url.*.insteadOf` spells it out.
    urls = (
        ask_git(folder, "config", f"remote.{name}.url"),
        ask_git(folder, "remote", "get-url", name),
    )
    return locate_url([*filter(None, urls)], home, environ)


def locate_url(urls: list[str], home: Home, environ: Mapping[str, str]) -> Location:
    site = _named_site(home, environ)
    for url in urls:
        if found := match_remote(url, site):
            return found
    shown = one_line(re.sub(r"(?<=://)[^/]*@", "", urls[-1] if urls else ""), 200)
    where = f"neither github.com nor {site}" if site else "no forge that you have named"
    raise ForgeError(
        f"The remote {shown} is a repository on {where}, so no token is sent there. If it is your "
        f"forge, give its web address as {VARIABLE}, or as forge_url in "
        f"{home.config / 'settings.toml'}."
    )


def _named_site(home: Home, environ: Mapping[str, str]) -> str:
    settings = home.config / "settings.toml"
    if url := environ.get(VARIABLE, "").strip():
        url = check_url(url, VARIABLE)
    elif url := read_preferences(settings).forge_url:
        url = check_url(url, f"forge_url in {settings}")
    is_github = urlsplit(url).hostname in (*_GITHUB_HOSTS, "api.github.com")
    return "" if is_github else re.sub(r"/api/v[13]$", "", url)


def match_remote(url: str, site: str) -> Location | None:
    """Where a remote's URL leads, if that is `site` or github.com."""
    if scp := _SCP.fullmatch(url):
        url = f"ssh://{scp[1]}/{scp[2]}"
    try:
        parts, own = urlsplit(url), urlsplit(site)
        by_http = parts.scheme in ("http", "https")
        is_ours = origin(url) == origin(site) if by_http else parts.hostname == own.hostname
    except ValueError:
        return None
    path = parts.path.strip("/").removesuffix(".git")
    if parts.hostname in _GITHUB_HOSTS:
        site = GITHUB
    elif not (site and is_ours):
        return None
    elif by_http and (below := own.path.strip("/")):
        path = path[len(below) + 1 :] if path.startswith(f"{below}/") else ""
    return Location(site, path) if _REPOSITORY.fullmatch(path) else None
