"""Keeps the commands of a run with `no_forge` from pushing, and from using a forge's own CLI.

It stops the usual ways. It is no sandbox: a command that sets out to get round it can.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from playbill_actors.config.home import Home
from playbill_actors.config.writing import replacing

NOWHERE = "pushing-is-refused-in-this-run://"
"""Git finds no helper for this scheme, and names it in its error."""

_CLIS = ("gh", "glab", "hub", "tea")
_TOKENS = {
    *("GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN"),
    *("GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN", "GITEA_TOKEN"),
}
_REFUSAL = b'#!/bin/sh\necho "${0##*/}: this run may not call a forge." >&2\nexit 1\n'


def without_forge(environ: Mapping[str, str], home: Home) -> dict[str, str]:
    """Raises OSError if the stand-ins for the CLIs cannot be written."""
    given = environ.get("GIT_CONFIG_COUNT", "")
    at = int(given) if given.isdecimal() else 0
    return {name: value for name, value in environ.items() if name not in _TOKENS} | {
        "PATH": f"{_stand_ins(home)}{os.pathsep}{environ.get('PATH', os.defpath)}",
        "GIT_CONFIG_COUNT": str(at + 1),
        f"GIT_CONFIG_KEY_{at}": f"url.{NOWHERE}.pushInsteadOf",
        # Every URL starts with the empty text.
        f"GIT_CONFIG_VALUE_{at}": "",
    }


def _stand_ins(home: Home) -> Path:
    folder = home.data.resolve() / "no-forge"
    for path in (folder / name for name in _CLIS if not (folder / name).exists()):
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(path, folder / f".{os.urandom(4).hex()}", 0o755) as file:
            file.write(_REFUSAL)
    return folder
