"""Whether a cloud can be called, as far as can be told without contacting anything."""

from collections.abc import Mapping

from playbill_actors.clouds.routes import address_of, for_model, url_of
from playbill_actors.clouds.sign_in import check_library
from playbill_actors.config.home import Home
from playbill_actors.credentials.addresses import is_loopback, origin
from playbill_actors.credentials.vendors import Vendor
from playbill_events.errors import UsageError

NO_REGION = "bedrock/ needs a region. Set AWS_REGION to one such as us-east-1."


def check_cloud(
    vendor: Vendor, name: str, chosen: str | None, environ: Mapping[str, str], home: Home | None
) -> None:
    """Raises UsageError if calling this model is sure to fail."""
    vendor = for_model(vendor, name, environ)
    base, login = address_of(vendor, chosen, environ, home), vendor.login(home)
    if not vendor.has_key(environ) and (login is None or origin(login.base_url) != origin(base)):
        check_library(vendor)
        check_private(base)
    elif not base:
        raise UsageError(NO_REGION)
    else:
        url_of(vendor, name, base, environ)


def check_private(base: str) -> None:
    """A cloud's token opens more than its models, so it never crosses a network in the clear."""
    if base.startswith("http:") and not is_loopback(base):
        raise UsageError(f"A cloud's sign-in is sent only over https, so not to {origin(base)}.")
