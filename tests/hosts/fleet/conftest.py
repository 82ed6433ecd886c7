from contextlib import closing

import pytest

from tests.support.fleet import Fleet
from tests.support.postgres import server


@pytest.fixture
def fleet(cli):
    with closing(Fleet(cli, server().new_database())) as made:
        yield made
