"""Which policy files are in force. It imports nothing of the log, so the provider can use it."""

import os
from collections.abc import Mapping
from pathlib import Path

SYSTEM = Path("/etc/playbill/policy.toml")
VARIABLE = "PLAYBILL_POLICY"


def policy_files(environ: Mapping[str, str]) -> list[Path]:
    """The machine's comes first. A file is listed even if it cannot be read.

    This process's own variable counts too, so that a caller's `environ` cannot leave it out.
    """
    named = (each.get(VARIABLE, "") for each in (os.environ, environ))
    files = [SYSTEM] * _may_exist(SYSTEM) + [_absolute(name) for name in named if name]
    return list(dict.fromkeys(files))


def portable(environ: Mapping[str, str]) -> dict[str, str]:
    """An environment that names the same policy for a process in another folder."""
    named = environ.get(VARIABLE)
    return {**environ, VARIABLE: str(_absolute(named))} if named else dict(environ)


def _absolute(name: str) -> Path:
    return Path(os.path.expanduser(name)).absolute()


def _may_exist(path: Path) -> bool:
    """A folder that may not be entered, or a link that leads nowhere, may hide a policy."""
    try:
        path.lstat()
    except FileNotFoundError:
        return path.parent.is_symlink() and not path.parent.exists()
    except OSError:
        return True
    return True
