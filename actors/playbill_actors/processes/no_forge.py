"""Keeps the commands of a run with `no_forge` from pushing, and from using a forge's own CLI.

It stops the usual ways. It is no sandbox: a command that sets out to get round it can.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from playbill_actors.config.git_settings import with_git_settings
from playbill_actors.config.home import Home
from playbill_actors.config.writing import replacing
from playbill_actors.secrets.names import FORGE_TOKENS

NOWHERE = "pushing-is-refused-in-this-run://"
"""Git finds no helper for this scheme, and names it in its error."""

_CLIS = ("gh", "glab", "hub", "tea")
_TOKENS = {
    *FORGE_TOKENS,
    *("GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN"),
}
_REFUSAL = b'#!/bin/sh\necho "${0##*/}: this run may not call a forge." >&2\nexit 1\n'


def without_forge(environ: Mapping[str, str], home: Home) -> dict[str, str]:
    """Raises OSError if the stand-ins for the CLIs cannot be written."""
    kept = {name: value for name, value in environ.items() if name not in _TOKENS}
    kept["PATH"] = f"{_stand_ins(home)}{os.pathsep}{environ.get('PATH', os.defpath)}"
    # Every URL starts with the empty text.
    return with_git_settings(kept, [(f"url.{NOWHERE}.pushInsteadOf", "")])


def _stand_ins(home: Home) -> Path:
    folder = home.data.resolve() / "no-forge"
    for path in (folder / name for name in _CLIS if not (folder / name).exists()):
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(path, folder / f".{os.urandom(4).hex()}", 0o755) as file:
            file.write(_REFUSAL)
    return folder
