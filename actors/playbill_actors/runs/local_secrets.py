"""The secrets at hand, for code that handles a run's text or files while no host has the run."""

import os
from pathlib import Path

from playbill_actors.clouds.guarding import learn_environment
from playbill_actors.config.home import Home
from playbill_actors.secrets.env_files import learn_env_files
from playbill_actors.secrets.known import Secrets


def local_secrets(home: Home, workspace: str, *folders: str | Path) -> Secrets:
    """Those of this process, and of the `.env` files in the folders that are named."""
    secrets = Secrets()
    secrets.workspace = workspace
    learn_environment(secrets, os.environ, home)
    for folder in filter(None, folders):
        learn_env_files(secrets, Path(folder))
    return secrets
