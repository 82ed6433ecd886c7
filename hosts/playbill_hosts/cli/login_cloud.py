"""What `login` and `doctor` do for a cloud, whose sign-in is kept by the cloud's own tools."""

import os
from typing import Literal

import trio

from playbill_actors.clouds.catalog import CLOUDS
from playbill_actors.clouds.readiness import NO_REGION
from playbill_actors.clouds.routes import address_of, for_model
from playbill_actors.clouds.sign_in import SignIn, check_library
from playbill_actors.credentials.vendors import Vendor
from playbill_actors.secrets.known import Secrets
from playbill_events.errors import UsageError


def check_sign_in(vendor: Vendor) -> str:
    """Fetch a token as a run would, and say what was found. Raises PlaybillError."""
    secrets = Secrets()
    secrets.learn(os.environ)
    vendor = for_model(vendor, "", os.environ)
    grant = trio.run(SignIn(vendor, dict(os.environ), secrets).grant)
    where = f", in the project {grant.project}" if grant.project else ""
    return f"You are signed in to {CLOUDS[vendor.account].title}{where}. Nothing needs saving."


def key_address(vendor: Vendor) -> str:
    """The address that a saved key is for. Raises UsageError."""
    if not (address := address_of(vendor, None, os.environ, None)):
        raise UsageError(NO_REGION)
    return address


def library_state(vendor: Vendor) -> tuple[Literal["ok", "absent"], str]:
    try:
        check_library(vendor)
    except UsageError as error:
        return "absent", str(error)
    return "ok", f"The extra is installed. `playbill login {vendor.account}` checks the sign-in."
