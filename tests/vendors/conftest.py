import pytest

from tests.support.vendor_clis import VENDORS, loopback_only


@pytest.fixture(params=list(VENDORS))
def vendor(request, tmp_path):
    found = VENDORS[request.param](tmp_path)
    with loopback_only():
        yield found
