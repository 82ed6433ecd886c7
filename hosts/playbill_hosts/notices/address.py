"""Where `playbill serve` last listened, so that a notice can link to a run's page."""

from contextlib import suppress

from playbill_actors.config.home import Home

_FILE = "served-at"


def remember_address(home: Home, url: str) -> None:
    """The URL's token is left out. A home that cannot be written only costs the links."""
    with suppress(OSError):
        (home.data / _FILE).write_text(url.partition("?")[0], encoding="utf-8")


def known_address(home: Home) -> str:
    with suppress(OSError, ValueError):
        return (home.data / _FILE).read_text(encoding="utf-8").strip()
    return ""
