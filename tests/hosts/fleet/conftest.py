from contextlib import closing

import pytest

from tests.support.fleet import Fleet, LocalFleet
from tests.support.notices import phone  # noqa: F401
from tests.support.postgres import server


@pytest.fixture(params=["postgres", "sqlite"])
def fleet(cli, request):
    made = LocalFleet(cli) if request.param == "sqlite" else Fleet(cli, server().new_database())
    with closing(made):
        yield made
