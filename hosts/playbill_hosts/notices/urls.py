"""Where a run's notices go. A URL is a secret, so no message here shows one."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import TypeAlias
from urllib.parse import quote

from playbill_actors.config.home import Home
from playbill_actors.config.preferences import read_preferences, read_project
from playbill_actors.config.repository_rules import SETTINGS_FILE
from playbill_actors.runs.holding import surroundings
from playbill_actors.runs.options import ProgramInput, check_types
from playbill_actors.secrets.names import NOTIFY
from playbill_events.errors import UsageError, way_to_extra
from playbill_events.settings import Settings

Urls: TypeAlias = dict[str, str]
"""Each URL, and words for it that give nothing away, such as "URL 2 of --notify"."""


def with_urls(environ: Mapping[str, str], urls: Iterable[str]) -> dict[str, str]:
    """An environment that also carries these URLs, for a run in another process."""
    every = dict.fromkeys(filter(None, _singly([*environ.get(NOTIFY, "").split(), *urls])))
    return {**environ, NOTIFY: " ".join(every)} if every else dict(environ)


def _singly(texts: Iterable[str]) -> list[str]:
    """Each URL as one word. Apprise's users write several in one text, with commas between."""
    urls = (url for text in texts for url in re.split(r"[\s,](?=\w+://)", text.strip()))
    return [re.sub(r"\s", lambda space: quote(space[0]), url.rstrip(", \t\r\n")) for url in urls]


def urls_of(options: ProgramInput, settings: Settings | None = None) -> Urls:
    """From the options, the environment and the settings files. Raises UsageError.

    Without the `settings` of an open run, the options say what its workspace will be.
    """
    check_types(options)
    home, environ = surroundings(options)
    sources = {"--notify": options.notify, NOTIFY: environ.get(NOTIFY, "").split()}
    files = [home.config / "settings.toml"]
    if settings:
        # An agent may write in its worktree, and must not choose where notices go.
        folder, trusted = Path(settings.origin or settings.workspace), settings.trusted
        files += [folder / SETTINGS_FILE] * trusted
    elif options.resume is None:
        # Opening the run explains what is wrong with its folder.
        with suppress(OSError):
            folder = Path(options.install_dir or ".").expanduser().resolve()
            trusted = options.trust or read_project(home, folder).trusted
            files += [folder / SETTINGS_FILE] * trusted
    sources |= {f'"notify" in {path}': read_preferences(path).notify for path in files}
    urls: Urls = {}
    for source, texts in sources.items():
        for number, url in enumerate(given := _singly(texts), 1):
            urls.setdefault(
                url, f"URL {number} of {source}" if given[1:] else f"the URL of {source}"
            )
    return urls


def fingerprint(url: str) -> str:
    """Enough to tell a person's few URLs apart, and too little to find one from."""
    return sha256(url.encode(errors="replace")).hexdigest()[:4]


def check_urls(urls: Urls, home: Home, environ: Mapping[str, str], *, afresh: bool = False) -> None:
    """Raise UsageError unless Apprise is installed and can read each URL. Nothing is sent.

    Loading Apprise takes half a second, so the home remembers the URLs that have passed.
    """
    if urls and not find_spec("apprise"):
        raise UsageError(
            f"Sending notices to {next(iter(urls.values()))} needs the notify extra. "
            f"{way_to_extra('notify')}"
        )
    passed = home.data / "checked-urls"
    if new := [url for url in urls if afresh or not (passed / fingerprint(url)).exists()]:
        from playbill_hosts.notices.courier import unreadable

        for url in unreadable(new, environ):
            raise UsageError(
                f"Apprise cannot read {urls[url]}. Write it as SERVICE://…, such as "
                "ntfys://HOST/TOPIC or json://HOST/PATH; `apprise --details` lists each service's."
            )
        with suppress(OSError):
            home.data.mkdir(mode=0o700, parents=True, exist_ok=True)
            passed.mkdir(mode=0o700, exist_ok=True)
            for url in new:
                (passed / fingerprint(url)).touch()
