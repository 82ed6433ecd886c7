import pytest

from playbill_hosts.cli.entry import main


@pytest.fixture
def store(cli):
    cli.replays = False  # These logs are written by the tests, not by a run.
    with cli.store() as store:
        yield store


@pytest.fixture
def export(store, tmp_path):
    """Runs the command in this process, and returns the file that it wrote."""

    def run(format, *arguments, name="r1"):
        path = tmp_path / f"export.{format}"
        with pytest.raises(SystemExit) as stopped:
            main(arguments=["export", name, "--format", format, "-o", str(path), *arguments])
        assert stopped.value.code == 0
        return path

    return run
