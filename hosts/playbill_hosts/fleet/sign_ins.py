"""Tries the clouds' sign-ins for a person who is about to leave runs to a worker."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

import trio

from playbill_actors.clouds.catalog import CLOUDS, vendor_of
from playbill_actors.config.home import Home
from playbill_actors.secrets.known import Secrets
from playbill_events.errors import PlaybillError, UsageError


def sign_in_warnings(
    models: Iterable[str | None], environ: Mapping[str, str], home: Home
) -> Iterator[str]:
    """It blocks. A fleet's workers have sign-ins of their own, and a run sits out an outage."""
    by_cloud = {model.partition("/")[0]: model for model in models if model and home.is_local}
    for cloud in sorted(by_cloud.keys() & CLOUDS.keys()):
        from playbill_actors.clouds.routes import for_model
        from playbill_actors.clouds.sign_in import SignIn

        model, row = by_cloud[cloud], vendor_of(cloud, home)
        assert row
        vendor = for_model(row, model.partition("/")[2], environ)
        if vendor.has_key(environ) or vendor.login(home):
            continue
        (secrets := Secrets()).learn(environ)
        with suppress(PlaybillError):
            try:
                trio.run(SignIn(vendor, dict(environ), secrets).grant)
            except UsageError as error:
                yield f"Calls to {model} will fail. {error}"
