"""Runs git where it reaches a network, and so may take long enough to be cancelled."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

import trio

from playbill_actors.workspace.git import user_environ


async def network_git(
    folder: Path, *arguments: str, environ: Mapping[str, str], own_session: bool = False
) -> subprocess.CompletedProcess[bytes]:
    """With the user's own configuration. The caller words a failure. Raises OSError.

    In its `own_session`, neither git nor ssh can ask at the terminal.
    """
    return await trio.run_process(
        ["git", *arguments],
        cwd=folder,
        env=user_environ(environ),
        stdin=subprocess.DEVNULL,
        capture_stdout=True,
        capture_stderr=True,
        check=False,
        start_new_session=own_session,
    )
