"""Whether a cloud can be called, as far as can be told without calling a model."""

from collections.abc import Mapping

import trio

from playbill_actors.clouds.catalog import vendor_of
from playbill_actors.clouds.routes import address_of, for_model, url_of
from playbill_actors.clouds.sign_in import SignIn, SignIns, check_library, scope_of
from playbill_actors.config.home import Home
from playbill_actors.credentials.addresses import is_loopback, origin
from playbill_actors.credentials.vendors import Vendor
from playbill_actors.secrets.known import Secrets
from playbill_events.errors import PlaybillError, UsageError
from playbill_events.settings import Binding

NO_REGION = "bedrock/ needs a region. Set AWS_REGION to one such as us-east-1."
PATIENCE = 20.0
"""Seconds for which a sign-in may hold up a run's start."""


def check_cloud(
    vendor: Vendor, name: str, chosen: str | None, environ: Mapping[str, str], home: Home | None
) -> None:
    """Raises UsageError if calling this model is sure to fail. It contacts nothing."""
    vendor = for_model(vendor, name, environ)
    base = address_of(vendor, chosen, environ, home)
    if _lacks_key(vendor, base, environ, home):
        check_library(vendor)
        check_private(base)
    elif not base:
        raise UsageError(NO_REGION)
    else:
        url_of(vendor, name, base, environ)


async def try_sign_in(
    binding: Binding, environ: Mapping[str, str], home: Home, sign_ins: SignIns
) -> None:
    """Raises UsageError if a cloud's model needs a sign-in, and that is missing or refused.

    One that works is kept in `sign_ins`. An outage raises nothing, because a run sits that out.
    """
    cloud, _, name = (binding.model or "").partition("/")
    row = vendor_of(cloud, home)
    assert row
    vendor = for_model(row, name, environ)
    if _lacks_key(vendor, address_of(vendor, binding.base_url, environ, home), environ, home):
        (secrets := Secrets()).learn(environ)
        new = SignIn(vendor, dict(environ), secrets)
        with trio.move_on_after(PATIENCE):
            try:
                await sign_ins.setdefault((vendor.account, scope_of(vendor)), new).grant()
            except PlaybillError as error:
                if isinstance(error, UsageError):
                    raise


def _lacks_key(vendor: Vendor, base: str, environ: Mapping[str, str], home: Home | None) -> bool:
    login = vendor.login(home)
    return not vendor.has_key(environ) and (login is None or origin(login.base_url) != origin(base))


def check_private(base: str) -> None:
    """A cloud's token opens more than its models, so it never crosses a network in the clear."""
    if base.startswith("http:") and not is_loopback(base):
        raise UsageError(f"A cloud's sign-in is sent only over https, so not to {origin(base)}.")
