"""Tells whether a file is as an agent last saw it, so that it overwrites nobody's later change.

What it saw is logged, and a digest lets a reader of the log test a guess at the parts of the file
that the log lacks. So a file with such parts is known by its stamp: its inode and its time. A
copy in another folder has another stamp, and must be read again.
"""

import os
from hashlib import sha256

from playbill_actors.secrets.names import is_secret_file
from playbill_actors.tools.document import Document
from playbill_actors.tools.paths import Place
from playbill_actors.tools.protocol import ToolContext
from playbill_events.tools import FileSeen


def digest(content: bytes) -> str:
    return sha256(content).hexdigest()[:32]


def stamp(place: Place) -> str:
    status = os.stat(place.path)
    # The size would give away a secret's length.
    return f"{status.st_ino}:{status.st_mtime_ns}"


def public_digest(place: Place, content: bytes, context: ToolContext) -> str:
    """A digest of the content less its secrets, or none for a file that is meant for secrets."""
    public = _public(place, content, context)
    return "" if public is None else digest(public)


def _public(place: Place, content: bytes, context: ToolContext) -> bytes | None:
    if is_secret_file(str(place.path)):
        return None
    text, secrets = Document.decode(content).text, context.run_context.secrets
    return secrets.redact(text).encode() if secrets.found_in(text) else content


def exact_digest(place: Place, content: bytes, context: ToolContext) -> str:
    """The content's digest, or none if it holds a secret."""
    return digest(content) if _public(place, content, context) == content else ""


def last_seen(place: Place, context: ToolContext) -> FileSeen | None:
    return context.seen.get(context.run_context.secrets.redact(place.shown))


def is_stale(place: Place, content: bytes | None, context: ToolContext) -> bool:
    """Whether the file, which holds `content`, may have changed since the agent saw it."""
    if (then := last_seen(place, context)) is None or content is None:
        return False
    return then.digest != digest(content) if then.digest else then.stamp != stamp(place)
