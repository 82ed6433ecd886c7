"""The systemd user unit for a worker, filled in for this install."""

import json
import sys
from collections.abc import Mapping
from importlib.resources import files

from playbill_actors.config.home import Home
from playbill_actors.policy.locating import portable

_PASSED_ON = ("PATH", "PLAYBILL_HOME", "PLAYBILL_POLICY", "XDG_DATA_HOME", "XDG_CONFIG_HOME")


def unit(home: Home, environ: Mapping[str, str]) -> str:
    template = files(__package__).joinpath("playbill-worker.service").read_text()
    kept = (f"{name}={portable(environ)[name]}" for name in _PASSED_ON if name in environ)
    return template.format(
        command=f"{_quoted(sys.executable)} -P -m playbill",
        environment=" ".join(map(_quoted, kept)),
        file=str(home.config / "worker.env").replace("%", "%%"),
    )


def _quoted(text: str) -> str:
    """systemd reads the escapes of a JSON string, and has its own use for `%`."""
    return json.dumps(text, ensure_ascii=False).replace("%", "%%")
