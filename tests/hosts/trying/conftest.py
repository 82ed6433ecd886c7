import pytest

from tests.support.postgres import server


@pytest.fixture(params=["sqlite", "postgres"])
def either_store(cli, request):
    if request.param == "postgres":
        cli.env["PLAYBILL_STORE"] = server().new_database()
