"""Runs a program given as text, in this process, with a scripted model."""

import pytest

from playbill.testing import Rehearsal
from tests.support.folders import write


class Bench(Rehearsal):
    def __init__(self, root):
        super().__init__(write(root / "work", {}))
        self.search = root / "programs"

    def put(self, text, name="main"):
        return write(self.search, {f"{name}.toml": text}) / f"{name}.toml"

    def play(self, text, turns=(), **options):
        self.script(turns)
        return self.run(self.put(text), **options)

    def write(self, files):
        write(self.workspace, files)

    def read(self, name):
        return (self.workspace / name).read_text()


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path) as made:
        yield made


def data_of(take, type, actor=None):
    return [e.data for e in take.events if e.type == type and actor in (None, e.actor)]
