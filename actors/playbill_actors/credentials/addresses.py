"""The addresses that credentials are sent to."""

from functools import lru_cache
from urllib.parse import urlsplit

from playbill_events.errors import UsageError


def check_url(url: str, source: str) -> str:
    """Raises UsageError that names `source`, and never the URL, which may hold a password."""
    url = url.strip()
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable() or " " in url:
        raise UsageError(
            f"{source} is not an HTTP address. Give one such as http://127.0.0.1:8080/v1."
        )
    if "@" in parts.netloc:
        raise UsageError(
            f"{source} holds a user name or password, and addresses are logged. Put the key in "
            "its variable instead."
        )
    return parts.geturl().rstrip("/")


@lru_cache(maxsize=64)
def origin(url: str) -> str:
    """Scheme, host and port: who receives what is sent to `url`."""
    parts = urlsplit(url)
    host = f"[{parts.hostname}]" if ":" in (parts.hostname or "") else parts.hostname
    usual = parts.port in (None, {"http": 80, "https": 443}.get(parts.scheme))
    return f"{parts.scheme}://{host}" + ("" if usual else f":{parts.port}")


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    numeric = host.startswith("127.") and host.replace(".", "").isdigit()
    return numeric or host in ("localhost", "::1", "0.0.0.0")
