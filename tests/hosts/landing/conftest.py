import pytest

from tests.support.landing import Project


@pytest.fixture
def project(clean_environment, tmp_path):
    """It is in the workspace of `cli`."""
    return Project(tmp_path / "work")
