import pytest

from tests.support import postgres


@pytest.fixture(params=["sqlite", "postgres"])
def either(request, cli):
    """The command, on each kind of store."""
    if request.param == "postgres":
        cli.env["PLAYBILL_STORE"] = postgres.server().new_database()
    return cli
