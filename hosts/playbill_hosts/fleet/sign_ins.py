"""Tries the clouds' sign-ins for a person who is about to leave runs to a worker."""

from collections.abc import Iterable, Iterator, Mapping

import trio

from playbill_actors.clouds.catalog import CLOUDS
from playbill_actors.config.home import Home
from playbill_actors.credentials.vendors import backend_of
from playbill_events.errors import UsageError
from playbill_events.settings import Binding


def sign_in_warnings(
    models: Iterable[str | None], environ: Mapping[str, str], home: Home
) -> Iterator[str]:
    """It blocks. A fleet's workers have sign-ins of their own, and a run sits out an outage."""
    by_cloud = {backend_of(model): model for model in models if model and home.is_local}
    for cloud in sorted(by_cloud.keys() & CLOUDS.keys()):
        from playbill_actors.clouds.readiness import try_sign_in
        from playbill_actors.clouds.sign_in import SignIns

        try:
            trio.run(try_sign_in, Binding(by_cloud[cloud]), environ, home, SignIns())
        except UsageError as error:
            yield f"Calls to {by_cloud[cloud]} will fail. {error}"
