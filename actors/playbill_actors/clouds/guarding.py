"""Which secrets of the clouds and gateways are redacted, and which are kept from commands."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

from playbill_actors.clouds.catalog import CLOUDS, added_vendors
from playbill_actors.clouds.headers import secret_variables, written_secrets
from playbill_actors.config.home import Home
from playbill_actors.credentials.vendors import Vendor

if TYPE_CHECKING:
    from playbill_actors.secrets.known import Secrets


def learn_environment(secrets: "Secrets", environ: Mapping[str, str], home: Home) -> None:
    """Learn the secrets of an environment, and those of every vendor, whatever their names.

    Raises UsageError if the person's settings are wrong.
    """
    secrets.learn(environ)
    for vendor in added_vendors(home).values():
        learn_vendor(secrets, environ, vendor)


def learn_vendor(secrets: "Secrets", environ: Mapping[str, str], vendor: Vendor) -> None:
    for name in (*vendor.key_variables, *secret_variables(vendor, environ)):
        if value := environ.get(name, "").strip():
            secrets.withhold(name, value)
    for header, value in written_secrets(vendor):
        secrets.withhold(f"{vendor.account}.{header}", value)


def variables_to_withhold(vendor: Vendor, environ: Mapping[str, str]) -> set[str]:
    """With a key, a cloud's sign-in is not the model's, and is left to commands."""
    cloud = None if vendor.has_key(environ) else CLOUDS.get(vendor.account)
    identities = cloud.identities if cloud else ()
    return {*vendor.key_variables, *secret_variables(vendor, environ), *identities}
