import pytest

from playbill_events.store.opening import open_store
from tests.support.postgres import server


@pytest.fixture(params=[pytest.param("sqlite", marks=pytest.mark.quick), "postgres"])
def location(request, cli):
    """Each kind of store in turn. The `cli` fixture uses the same one."""
    if request.param == "sqlite":
        return str(cli.home / "store.db")
    cli.env["PLAYBILL_STORE"] = server().new_database()
    return cli.env["PLAYBILL_STORE"]


@pytest.fixture
def store(location, cli):
    cli.replays = False  # These logs are made up, so no program would decide them.
    with open_store(location) as opened:
        yield opened
