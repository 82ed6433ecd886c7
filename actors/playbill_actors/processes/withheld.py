"""What commands must not see. Each vendor's part follows from the row that describes it."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path

from playbill_actors.clouds.catalog import vendor_of
from playbill_actors.clouds.guarding import variables_to_withhold
from playbill_actors.credentials.vendors import VENDORS, backend_of, is_added
from playbill_actors.runtime.context import RunContext
from playbill_actors.secrets.names import ACTION_TOKEN, NOTIFY
from playbill_actors.vendor_clis.catalog import CLIS

_HOME_PATHS = (
    ".aws .azure .cargo/credentials .cargo/credentials.toml .config/gcloud .config/gh "
    ".config/git/credentials .config/playbill .docker .git-credentials .gnupg .kube "
    ".local/share/keyrings .local/share/playbill .netrc .npmrc .password-store .pgpass .pypirc "
    ".ssh .terraform.d .vault-token"
)


def withheld_variables() -> set[str]:
    """What is left out of every command's environment."""
    keys = {name for row in VENDORS.values() for name in row.key_variables}
    keys |= {name for cli in CLIS.values() for name in cli.key_variables}
    return keys | {"PLAYBILL_SIGNING_KEY", "PLAYBILL_STORE", NOTIFY, ACTION_TOKEN}


def withheld_in(context: RunContext) -> set[str]:
    """With the keys of each cloud and gateway that the run has used, or is set to use."""
    known = context.vendor_variables
    for model in filter(is_added, (*context.models_ahead(), *context.run.models)):
        backend = backend_of(model)
        if backend not in known and (vendor := vendor_of(model, context.home)):
            known[backend] = variables_to_withhold(vendor, context.environ)
    return withheld_variables().union(*known.values())


def hidden_paths(environ: Mapping[str, str]) -> Iterator[str | Path]:
    """The credentials on disk that a sandboxed command cannot see. They need not exist."""
    names = [*_HOME_PATHS.split(), *(name for cli in CLIS.values() for name in cli.home_paths)]
    for home in {environ.get("HOME"), os.path.expanduser("~")}:
        yield from (Path(home, name) for name in names if home)
    key_files = (name for cli in CLIS.values() for name in cli.key_file_variables)
    for name in ("PLAYBILL_SIGNING_KEY", "SSH_AUTH_SOCK", *key_files):
        yield environ.get(name, "")
