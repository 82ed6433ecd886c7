"""Names for runs, for their inputs, and for the person who started them."""

import getpass
import os
import re
from contextlib import suppress
from datetime import datetime

from playbill_events.errors import UsageError, quoted


def new_id() -> str:
    return os.urandom(8).hex()


def new_name() -> str:
    return f"{datetime.now():%m%d}-{new_id()[:8]}"


def check_name(name: str, what: str = "a run id", longest: int = 100) -> str:
    if not re.fullmatch(rf"[A-Za-z0-9._-]{{1,{longest}}}", name) or name in ("last", ".", ".."):
        raise UsageError(
            f"{quoted(name)} cannot be {what}. Use up to {longest} letters, digits, dots, "
            'underscores and hyphens, and not the word "last".'
        )
    return name


def user_name() -> str:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return f"uid {os.getuid()}"
