import pytest

from playbill_events.store.opening import open_store
from tests.support.folders import repository, write
from tests.support.recording import Recording

FILES = {"a.txt": "one\n", "src/b.py": "two\n", ".gitignore": "*.log\nbuild/\n"}


@pytest.fixture
def store(tmp_path):
    with open_store(str(tmp_path / "data" / "store.db")) as opened:
        yield opened


@pytest.fixture(params=["repository", "subfolder", "no git"])
def folder(request, tmp_path):
    """The same files in each kind of workspace."""
    if request.param == "subfolder":
        repository(tmp_path / "w", {f"in/ner/{name}": text for name, text in FILES.items()})
        return tmp_path / "w/in/ner"
    return (repository if request.param == "repository" else write)(tmp_path / "w", FILES)


@pytest.fixture
def repo(tmp_path):
    return repository(tmp_path / "w", FILES)


@pytest.fixture
def record(store):
    return lambda workspace: Recording(store, workspace)
