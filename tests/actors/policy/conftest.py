import json
import os

import pytest

from playbill import Binding, ProgramInput, run_program_sync
from playbill_actors.config.home import Home
from playbill_actors.runs.replay import replay
from playbill_events.store.opening import open_store
from tests.support.folders import repository


class Team:
    """A repository, and a policy that the variable names. Its runs are made in this process."""

    def __init__(self, root, monkeypatch):
        self.root, self.file, self._scripts = root, root / "policy.toml", 0
        self.folder = repository(root / "work", {"a": "a\n", "secrets/key": "hush\n"})
        self.home = Home.locate(os.environ)
        self.file.write_text("")
        monkeypatch.setenv("PLAYBILL_POLICY", str(self.file))

    def policy(self, text):
        self.file.write_text(text)

    def model(self, turns, name=None):
        self._scripts += 1
        path = self.root / f"{name or f'fine-{self._scripts}'}.json"
        path.write_text(json.dumps(turns))
        return f"script/{path}"

    def options(self, turns=None, **options):
        binding = Binding(self.model(turns)) if turns is not None else None
        usual = {"install_dir": self.folder, "binding": binding, "yes": True, "run_id": "r"}
        return ProgramInput(**usual | options)

    def task(self, turns=None, **options):
        return run_program_sync("task", self.options(turns, message="Go", **options))

    def program(self, text, turns=(), **options):
        (path := self.root / "program.toml").write_text(text)
        return run_program_sync(path, self.options(turns, **options))

    def resume(self, run="r", **options):
        return run_program_sync(None, ProgramInput(resume=run, **options))

    def records(self, run="r"):
        with open_store(self.home.store) as store:
            return list(store.records(store.named(run)[0]))

    def events(self, type, run="r"):
        return [record.event for record in self.records(run) if type == record.event.TYPE]

    def said(self, type, field, run="r"):
        return "\n".join(getattr(event, field) for event in self.events(type, run))

    def made(self):
        return sorted(path.name for path in self.root.rglob("made*"))


@pytest.fixture
def team(clean_environment, tmp_path, monkeypatch):
    """At the end each run is replayed, with the policy's file gone."""
    yield (team := Team(tmp_path, monkeypatch))
    if team.file.is_file():
        team.file.unlink()
    with open_store(team.home.store) as store:
        for info in store.runs():
            assert replay(store.records(info)).divergence is None
