"""Test your own programs with a scripted model. All else is real: tools, commands and the log.

def test_it_mends_the_typo(tmp_path):
    (tmp_path / "README.md").write_text("Helo")
    edit = tool_call("edit_file", path="README.md", old="Helo", new="Hello")
    with Rehearsal(tmp_path, {"fix": [edit, "Done."]}) as rehearsal:
        take = rehearsal.run("spelling.toml")
    assert take.outcome == "success"
"""

import json
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from playbill_actors.runner.models import ONE_MODEL
from playbill_actors.runs.options import ProgramInput
from playbill_actors.runs.replay import replay
from playbill_events.agent import AgentPrompted
from playbill_events.base import Json, Record
from playbill_events.classes import frozen
from playbill_events.run import Failure, RunOutcome
from playbill_events.settings import Binding
from playbill_events.store.opening import find_run, open_store
from playbill_hosts.api.results import EventRecord, ProgramOutcome, event_record
from playbill_hosts.api.running import run_program_sync
from playbill_projections.steps import StepTree

__all__ = ["Rehearsal", "Take", "tool_call"]


def tool_call(name: str, /, **arguments: Json) -> dict[str, Json]:
    """A turn in which the model calls one tool."""
    return {"calls": [{"name": name, "arguments": arguments}]}


@frozen
class Take:
    """A run as it stood when it stopped."""

    result: ProgramOutcome
    """What `run_program` returned."""
    steps: Mapping[str, str]
    """By path: `success`, `failed`, `aborted`, `skipped`, `stopped`, `waiting` or `pending`."""
    prompts: Mapping[str, Sequence[str]]
    """By path: what each agent step said to its agent, attempt by attempt."""
    events: Sequence[EventRecord]
    """The whole log, from before any resume too."""

    @property
    def outcome(self) -> RunOutcome:
        return self.result.outcome

    @property
    def outputs(self) -> Mapping[str, Json]:
        return self.result.outputs

    @property
    def failure(self) -> Failure | None:
        return self.result.failure


class Rehearsal:
    """A workspace, a scripted model, and a home that lasts until the `with` block ends.

    `turns` is what the model says: one list for every agent, or lists by step path, in which `*`
    is wild. A turn is text, a `tool_call`, or anything else that a script file may hold. Steps
    that name a model of their own get the script too. Each run is replayed when it stops, and
    AssertionError is raised if it diverges.
    """

    def __init__(
        self,
        workspace: str | os.PathLike[str],
        turns: Sequence[Json] | Mapping[str, Sequence[Json]] = (),
    ) -> None:
        self.workspace = Path(workspace)
        self.home = Path(tempfile.mkdtemp(prefix="playbill-rehearsal-"))
        self._last: str | None = None
        self.script(turns)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        shutil.rmtree(self.home, ignore_errors=True)

    def script(self, turns: Sequence[Json] | Mapping[str, Sequence[Json]]) -> None:
        """Replace the turns. An agent's next one is the one after those that it has had."""
        by_path = turns if isinstance(turns, Mapping) else {"*": turns}
        agents = [{"path": path, "turns": list(said)} for path, said in by_path.items()]
        (self.home / "script.json").write_text(json.dumps({"agents": agents, "turns": []}))

    def run(self, program: str | os.PathLike[str], **options: Any) -> Take:
        """Start a run. `options` are fields of ProgramInput, such as `values` and `answers`."""
        return self._perform(program, options)

    def resume(self, program: str | os.PathLike[str] | None = None, **options: Any) -> Take:
        """Go on with the last run, with an edited program if one is given."""
        if self._last is None:
            raise RuntimeError("There is no run to resume. Call `run` first.")
        return self._perform(program, {"resume": self._last} | options)

    def _perform(self, program: str | os.PathLike[str] | None, options: dict[str, Any]) -> Take:
        # The developer's own store and settings must not take part in a test.
        environ = {name: v for name, v in os.environ.items() if not name.startswith("PLAYBILL_")}
        usual: dict[str, Any] = {
            "install_dir": self.workspace,
            "binding": Binding(f"script/{self.home / 'script.json'}"),
            "environ": environ,
        }
        fields: dict[str, Any] = usual | options | {"home": self.home}
        fields["flags"] = {**options.get("flags", {}), ONE_MODEL: True}
        result = run_program_sync(program, ProgramInput(**fields))
        self._last = result.run_id
        with open_store(str(self.home / "store.db")) as store:
            info = find_run(store, result.run_id, self.workspace, anywhere=True)
            records = list(store.records(info))
        if parted := replay(records).divergence:
            raise AssertionError(f"The replay diverged at event {parted.seq}:\n{parted.diff}")
        return _take(result, records)


def _take(result: ProgramOutcome, records: list[Record]) -> Take:
    tree, prompts = StepTree(), dict[str, list[str]]()
    for record in records:
        tree.evolve(record)
        if isinstance(record.event, AgentPrompted) and record.event.step:
            prompts.setdefault(record.event.step, []).append(record.event.text)
    steps = {step.path: step.status for _, step in tree.walk()}
    return Take(result, steps, prompts, tuple(map(event_record, records)))
